/* Time by some key, such as a function, with how unevenly it fell on ranks and threads. */
#pragma once

#include "analysis/work.h"
#include "base/array.h"
#include "base/map.h"
#include "table/table.h"

/* A thread, or a process standing in for time that no sample placed. */
struct actor {
    int32_t rank;
    uint32_t process;
    int32_t tid;
    uint32_t working_threads; /* of its process; 0 if it is not one of them */
};

struct imbalance {
    double seconds, percent;
};

struct breakdown_row {
    uint32_t key;
    double seconds, ranked_seconds;
    double most_on_a_rank;
    int32_t slowest_rank;
    /* In the process where it is worst. */
    bool threaded;
    double threaded_seconds;
    struct imbalance threads;
    int32_t slowest_thread;
    struct work work; /* if it was counted exactly */
};

struct breakdown {
    ARRAY(struct breakdown_row) rows; /* by key */
    struct map pending;               /* nanoseconds by key and actor, for the current node */
};

/* max - mean, and that as a share of the most that it could be. */
struct imbalance imbalance_of(double largest, double sum, size_t count);

void breakdown_add(struct breakdown *breakdown, uint32_t key, uint32_t actor, double seconds);
struct breakdown_row *breakdown_row(struct breakdown *breakdown, uint32_t key);
/* The actors must be in order of rank, then process. */
void breakdown_end_node(struct breakdown *breakdown, const struct actor *actors);
/* Drops the keys that got neither time nor work, and puts the largest first. */
void breakdown_sort(struct breakdown *breakdown);
void breakdown_free(struct breakdown *breakdown);
