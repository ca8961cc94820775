/* The run's GPU work, added up in each way that the report shows it. */
#pragma once

#include "analysis/gpu_work/work.h"
#include "analysis/run.h"

#define GPU_TIMELINE_TABLE "gpu_flops_timeline"
#define GPU_PRECISIONS 6

extern const char *const gpu_precisions[GPU_PRECISIONS];

struct work_row {
    const char *name; /* the kernel or the host */
    const char *uuid;
    /* The GPU's index, the rank, or the graph's kernels a launch. NaN if there is none. */
    double number;
    double busy_seconds, peaks[ARITHMETIC_KINDS];
    uint32_t clock_mhz;
    struct gpu_work work;
};

struct work_rows {
    ARRAY(struct work_row *) rows;
    struct map by_key;
};

struct gpu_totals {
    struct work_metrics metrics;
    struct gpu_work job;
    struct copy_total copies[COPY_KINDS];
    struct work_rows kernels, graphs, gpus, ranks;
    struct table *timeline;
    size_t clients;
    double measuring_seconds;
    bool saw_other_vendor;
    struct error failure;
};

/* The job's peak, a second, over the GPUs that it used. */
double totals_peak(const struct gpu_totals *totals, int kind);
void gpu_work_report_metrics(const struct gpu_totals *totals, const struct run *run,
                             struct report *report);
void gpu_work_report_tables(struct gpu_totals *totals, const struct run *run,
                            struct report *report);
