/* A node's raw counts. */
#pragma once

#include "base/array.h"
#include "metric/count.h"

#include <stdbool.h>

struct launch_counts {
    struct reading *readings; /* NULL if the launch has none */
    double time;
    bool last;
};

/* What one launch counted between two readings. */
struct count_interval {
    uint32_t launch;
    double end, seconds;
    size_t first_reading;
};

struct node_counters {
    const char *hardware, *definitions, *selection; /* NULL if the node counted nothing */
    ARRAY(struct count_column) columns;
    bool user_mode_only, includes_default;
    ARRAY(struct launch_counts) launches; /* by index in the node */
    struct launch_counts sum;             /* the last file's */
    /* Kept only for a timeline. */
    ARRAY(struct count_interval) intervals;
    ARRAY(struct reading) interval_readings;
};

void node_counters_free(struct node_counters *counters);
