/* Which counters to open, and in which groups, to measure some metrics. */
#pragma once

#include "metric/count.h"
#include "metric/engine.h"
#include "metric/event_code.h"

/* One event to open. A group's slots are adjacent, with its leader first. */
struct slot {
    const char *counter;
    const char *pmu; /* NULL on a GPU, where a group is a pass and the name says it all */
    uint32_t group;
    struct event_code code;
    /* On a hybrid CPU, the pinned slot whose running time is the time spent on this kind of core.
     * It may be this slot itself. Otherwise -1. */
    int anchor;
};

/* The last columns of every plan, in this order. Whoever measures supplies them, in seconds. */
enum { TIME_ELAPSED, TIME_USER, TIME_SYSTEM, TIME_COLUMNS };

struct plan {
    ARRAY(struct slot) slots;
    /* One for each slot, then the times. */
    ARRAY(struct count_column) columns;
    uint32_t group_count;
    /* The most groups that take turns on one PMU, or the passes of a GPU. */
    uint32_t turns;
    /* What was left out or split, and why. */
    struct pool notes;
    struct pool strings;
};

/* Metrics that the hardware cannot give are left out, so a plan may have no slots. The same
 * metrics on the same machine give the same plan. It keeps no pointer to its arguments. */
struct plan *plan_new(struct engine *engine, const struct selection *metrics);
void plan_free(struct plan *plan);

/* Appends a line for each group and each note. */
void plan_describe(const struct plan *plan, struct text *text);
