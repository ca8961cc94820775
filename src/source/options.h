/* What the user asked to have measured. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum sampler_choice { SAMPLER_AUTO, SAMPLER_PERF, SAMPLER_TIMER, SAMPLER_OFF };

struct amd_setup;
struct counter_setup;

struct source_options {
    int64_t interval_ns; /* 0: lengthens as the job goes on */
    double rate_hz;      /* 0: slows as the job goes on */
    enum sampler_choice sampler;
    const struct counter_setup *counters;
    const struct amd_setup *amd; /* NULL on a machine with no AMD GPU */
    bool pmu_is_full;            /* sampling cycles would make the counters take turns */
    const char *gpus;            /* NULL: those that the job can see */
    const char *gpu_counters;    /* the part of --counters that is for NVIDIA GPUs */
    bool exact_cpu;              /* count every CPU operation */
    bool exact_gpu;              /* measure every GPU launch that is safe to measure */
    bool no_io;
};
