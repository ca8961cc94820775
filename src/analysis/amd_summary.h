/* The report's part on AMD GPUs' counters, whether they come from a run or from fp64_monitor. */
#pragma once

#include "analysis/amd_model.h"
#include "table/report.h"

/* GPUs of one chip that counted the same things, so that their counts can be added. */
struct amd_kind {
    struct amd_model model;
    struct count *totals;
};

struct amd_row {
    const char *host, *label;
    uint32_t gpu, samples, active_samples;
    size_t kind;
    struct value *values;
};

enum amd_memory { MEMORY_RESIDENT, MEMORY_VRAM, MEMORY_GTT, MEMORY_KINDS };

struct amd_summary {
    ARRAY(struct amd_kind) kinds;
    ARRAY(struct amd_row) rows;
    ARRAY(double) peaks[MEMORY_KINDS]; /* in bytes, of each rank or GPU */
    const char *source;
    /* Why the totals may fall short, or be inexact; else NULL. */
    const char *doubt;
    /* Why there are no totals, though there may be rows; else NULL. */
    const char *gap, *fix;
    /* A GPU was used but not counted, so another vendor's totals are not the whole job's. */
    bool missed_work;
    struct error failure;
};

/* `counts` has one for each of the device's columns. */
void amd_summary_add(struct amd_summary *summary, const struct device_counts *device,
                     const char *also_defined, const struct count *counts, const char *host,
                     uint32_t gpu);
void amd_summary_add_peak(struct amd_summary *summary, enum amd_memory memory, double bytes);
void amd_summary_report(const struct amd_summary *summary, double seconds, struct report *report);
void amd_summary_free(struct amd_summary *summary);
