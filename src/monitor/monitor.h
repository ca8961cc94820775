/* Measures the whole machine, interval by interval. */
#pragma once

#include "monitor/sheet.h"

struct monitor_request {
    bool hidden[SCOPES];
    const char *cpus; /* a list of those to show; NULL for all */
    const char *gpus; /* as for `run`; NULL for all */
    bool pcm_columns_only, in_cpuset;
    int64_t interval; /* expected; 0 if not known */
};

struct monitor;

/* Starts the first interval. The request must outlive the monitor. */
int monitor_open(const struct monitor_request *request, struct monitor **made, struct error *error);
void monitor_close(struct monitor *monitor);

/* Its values are those of the last tick. GPUs join it at the first. */
const struct snapshot *monitor_snapshot(const struct monitor *monitor);
int64_t monitor_interval_start(const struct monitor *monitor);
/* Ends an interval and starts the next. */
void monitor_tick(struct monitor *monitor);

/* Within a longer interval, call this so often that no energy meter wraps unseen. */
#define MONITOR_KEEP_UP_SECONDS 30
void monitor_keep_up(struct monitor *monitor);
