/* Reads fp64_monitor's CSV files. */
#pragma once

#include "analysis/amd_summary.h"

#define FP64_MONITOR_COLUMN_LIMIT 40

/* What one file says of one GPU. What it does not say is NaN. */
struct monitored_gpu {
    const char *path, *host, *set; /* pooled; without a host, each file is taken for its own */
    const char *process;           /* pooled: the same in the files of one rank */
    double rank, gpu, seconds, coverage;
    uint32_t samples, active_samples;
    double counts[FP64_MONITOR_COLUMN_LIMIT]; /* by fp64_monitor_columns */
    double peaks[MEMORY_KINDS];
    ARRAY(double) totals; /* each row's count of all instructions */
    bool cut_short;
};

struct monitored_gpus {
    ARRAY(struct monitored_gpu) gpus;
    struct pool strings;
};

/* Gives -ENOMSG for a file of another kind. */
int fp64_monitor_read(const char *path, struct monitored_gpus *all, struct error *error);
void monitored_gpus_free(struct monitored_gpus *all);
