/* Watches GPUs from a thread, since a driver's calls take longer than a short interval. */
#pragma once

#include "monitor/sheet.h"
#include "source/gpu_series.h"

struct gpu_watch;

/* `list` is as for `run`; NULL means all. Gives NULL if no driver is installed. */
struct gpu_watch *gpu_watch_start(const char *list, int64_t interval);
void gpu_watch_stop(struct gpu_watch *watch);

/* Waits for the driver to start, and adds a row for each GPU. Gives what went wrong, or "". */
const char *gpu_watch_list(struct gpu_watch *watch, struct sheet *sheet);
/* The mean of the readings since the last call, or the last one if there is no newer; NaN where
 * there is none. When `probing`, 1 for whatever the GPU will give. */
void gpu_watch_take(struct gpu_watch *watch, size_t row, bool probing, double values[GPU_COLUMNS]);
