/* The raw counts of a node's AMD GPUs. */
#pragma once

#include "base/array.h"
#include "metric/count.h"

#include <stdbool.h>

/* One GPU's counters, for as long as one ledger kept them. Strings are the run's. */
struct device_counts {
    const char *uuid, *chip, *definitions, *selection, *label;
    int64_t ledger;
    uint32_t gpu, launch;
    ARRAY(struct count_column) columns;
    struct reading *totals;
    int32_t pid;
    bool has_reading, cut_short, handed_over;

    /* The last sample, and what it counted since the one before. */
    struct reading *sample, *interval;
    double sample_time, interval_seconds;
    uint32_t samples, active_samples;
};

typedef ARRAY(struct device_counts) node_devices;
void node_devices_free(node_devices *devices);
