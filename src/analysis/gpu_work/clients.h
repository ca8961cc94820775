/* What a node's GPU agents traced and counted. */
#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

#define COPY_KINDS 4

struct client_counter {
    const char *name;
    uint32_t gate; /* from 1 */
    bool repeats;
};

/* One counter's samples of one shape. A sample weighs as many launches as came since the last. */
struct sample_tally {
    double count, sum, squares, least, most;
    double weights, squared_weights, weighted_sum;
};

struct runs {
    double launches, timed, seconds;
    double likely_seconds; /* of one launch, for when none was timed */
};

struct client_shape {
    const char *kernel; /* NULL if its record was lost */
    uint64_t geometry, arguments;
    uint32_t graph;
    bool is_graph;
    struct runs runs;
    /* As they stood soon after the latest sample. */
    struct runs sampled_runs;
    double last_sampled_launch;
    struct sample_tally *tallies; /* by counter; NULL without samples */
};

struct copy_total {
    double count, bytes, seconds;
};

struct client_interval {
    double time, busy_seconds;
    size_t step_count;
};

struct client_step {
    uint32_t shape;
    double launches;
};

struct gpu_client {
    uint64_t id;
    uint32_t process;
    const char *uuid, *model, *chip, *selection;
    uint32_t multiprocessors, clock_mhz;
    ARRAY(struct client_counter) counters;
    ARRAY(struct client_shape) shapes;
    double busy_seconds, measuring_seconds;
    struct copy_total copies[COPY_KINDS];
    /* Only if the timeline is wanted. Each interval has the next so many steps. */
    ARRAY(struct client_interval) intervals;
    ARRAY(struct client_step) steps;
};

typedef ARRAY(struct gpu_client) gpu_clients;

void gpu_clients_free(gpu_clients *clients);

/* Launches that could not be timed are taken to be like the others. */
static inline double runs_seconds(struct runs runs)
{
    return runs.launches * (runs.timed > 0 ? runs.seconds / runs.timed : runs.likely_seconds);
}
