/* Which of an NVIDIA GPU's counters some metrics need, and which of them share a pass. */
#pragma once

#include "metric/engine.h"

/* What every run counts. */
#define GPU_DEFAULT_SET "default"

struct gpu_pass_counter {
    const char *name;
    uint32_t pass;
    int gate; /* the index of the counter without which this one is zero, or -1 */
    bool repeats, stands_in;
};

typedef ARRAY(struct gpu_pass_counter) gpu_pass_counters;

/* CUPTI's own names, such as sm__cycles_active.sum. */
bool gpu_is_raw_counter(const char *name);
/* Makes an engine for the chip, and selects the default set and then `list`, which may be NULL. */
int gpu_engine_new(const char *chip, const char *list, struct engine **engine,
                   struct selection *selection, struct error *error);
/* In order of pass, which is the catalog's order. Each raw counter has a pass of its own. The names
 * last as long as the engine. */
void gpu_list_passes(struct engine *engine, const struct selection *selection,
                     gpu_pass_counters *counters);
