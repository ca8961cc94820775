/* CUPTI's range profiler, for one pass at a time and with no replay.
 *
 * Every call but counters_find_chip waits for all the work in the context, so make it only when
 * there is none. */
#pragma once

#include "agent/cuda/api.h"
#include "agent/cuda/sampling/policy.h"

struct counters {
    const char *chip;
    CUpti_Profiler_Host_Object *evaluator;
    struct image {
        uint8_t *bytes;
        size_t size;
    } configurations[GPU_PASS_LIMIT], data;

    /* While a pass is on. */
    CUpti_RangeProfiler_Object *profiler;
    CUcontext context;
    const struct image *configuration;
    const char *names[GPU_COUNTER_LIMIT];
    size_t name_count, range_limit, ranges;
    bool started, in_range;
};

CUptiResult counters_find_chip(uint32_t ordinal, const char **chip);
/* Gives CUPTI_ERROR_INVALID_METRIC_NAME for counters that the chip lacks or one pass cannot hold.
 */
CUptiResult counters_prepare(struct counters *counters, const struct policy *policy, int pass);
CUptiResult counters_open(struct counters *counters, CUcontext context, const struct policy *policy,
                          int pass, size_t range_limit);
/* Frees the GPU's counters for others. */
void counters_close(struct counters *counters);

CUptiResult counters_begin_range(struct counters *counters);
CUptiResult counters_end_range(struct counters *counters);
/* Makes the ranges since the last call readable. */
CUptiResult counters_collect(struct counters *counters);
CUptiResult counters_read(struct counters *counters, size_t range, double *values);
