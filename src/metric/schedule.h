/* Packs events into the fewest groups that the hardware can count at once. It knows nothing of
 * names: a group is a perf_event group of one PMU, or one pass over a GPU's blocks. */
#pragma once

#include "metric/graph.h"

#define ANY_COUNTER UINT32_MAX

struct schedule_item {
    uint32_t block;
    uint32_t counters; /* a bit for each general counter that can take it, or ANY_COUNTER */
    int fixed;         /* a counter below 64 that can take it instead, or -1 */
    bool paired;       /* it takes two general counters */
    bool alone;
    uint32_t mode; /* items of different modes, other than 0, cannot share a group */
};

struct schedule {
    ARRAY(struct schedule_item) items;
    ARRAY(int) block_counters; /* general counters of each block */
    int group_limit;           /* items in a group, or 0 for no limit */
    /* Items that hold a counter at all times, such as the NMI watchdog's. */
    struct node_list residents;
    /* Each is to be in one group; an item may be in several. Every bundle must fit by itself. */
    ARRAY(struct node_list) bundles;

    ARRAY(struct node_list) groups;
};

/* Whether the items can count at once, beside the residents. */
bool schedule_fits(const struct schedule *schedule, const struct node_list *items);
/* Copies the list. */
void schedule_add_bundle(struct schedule *schedule, const struct node_list *items);
/* Fills in the groups. The search for fewer is exhaustive for small cases and bounded for all. */
void schedule_solve(struct schedule *schedule);
void schedule_free(struct schedule *schedule);

/* Appends the item unless the list has it. */
void node_list_include(struct node_list *list, uint32_t item);
