#include "metric/schedule.h"

#include <string.h>

/* Items looked at in the search for fewer groups: about a millisecond's worth. */
#define SEARCH_BUDGET 100000
#define SEARCH_BUNDLE_LIMIT 256

static void free_lists(struct node_list *lists, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ARRAY_FREE(lists[i]);
}

void schedule_free(struct schedule *schedule)
{
    free_lists(schedule->bundles.items, schedule->bundles.count);
    free_lists(schedule->groups.items, schedule->groups.count);
    ARRAY_FREE(schedule->items);
    ARRAY_FREE(schedule->block_counters);
    ARRAY_FREE(schedule->residents);
    ARRAY_FREE(schedule->bundles);
    ARRAY_FREE(schedule->groups);
}

void node_list_include(struct node_list *list, uint32_t item)
{
    ARRAY_FOR_EACH(member, *list)
        if (*member == item)
            return;
    ARRAY_PUSH(*list, item);
}

/* Gives how many items were new. */
static size_t merge(struct node_list *list, const struct node_list *more)
{
    size_t before = list->count;
    ARRAY_FOR_EACH(item, *more)
        node_list_include(list, *item);
    return list->count - before;
}

void schedule_add_bundle(struct schedule *schedule, const struct node_list *items)
{
    merge(ARRAY_PUSH(schedule->bundles, {0}), items);
}

/* Counters 0 to 31 are general ones, and the rest fixed. */
#define GENERAL_LIMIT 32
#define COUNTER_LIMIT (GENERAL_LIMIT + 64)

struct seating {
    const struct schedule_item *holders[COUNTER_LIMIT];
    bool tried[COUNTER_LIMIT];
    int general;
};

/* Finds the item a counter, moving others if need be. */
static bool seat(struct seating *seating, const struct schedule_item *item)
{
    for (int choice = item->fixed >= 0 ? -1 : 0; choice < seating->general; choice++) {
        int counter = choice < 0 ? GENERAL_LIMIT + item->fixed % 64 : choice;
        if (seating->tried[counter] || (choice >= 0 && !(item->counters >> choice & 1)))
            continue;
        seating->tried[counter] = true;
        if (!seating->holders[counter] || seat(seating, seating->holders[counter])) {
            seating->holders[counter] = item;
            return true;
        }
    }
    return false;
}

static const struct schedule_item *item_at(const struct schedule *schedule,
                                           const struct node_list *items, size_t index)
{
    const struct node_list *list = index < items->count ? items : &schedule->residents;
    return &schedule->items.items[list->items[index < items->count ? index : index - items->count]];
}

static bool block_fits(const struct schedule *schedule, const struct node_list *items,
                       uint32_t block)
{
    int counters = schedule->block_counters.items[block], needed = 0;
    size_t total = items->count + schedule->residents.count;
    uint64_t fixed_taken = 0;
    bool restricted = false;
    for (size_t i = 0; i < total; i++) {
        const struct schedule_item *item = item_at(schedule, items, i);
        if (item->block != block)
            continue;
        uint64_t own = item->fixed >= 0 ? UINT64_C(1) << item->fixed % 64 : 0;
        needed += own & ~fixed_taken ? 0 : 1 + item->paired;
        fixed_taken |= own;
        restricted |= item->counters != ANY_COUNTER;
    }
    if (needed > counters || !restricted)
        return needed <= counters;
    struct seating seating = {.general = MIN(counters, GENERAL_LIMIT)};
    for (size_t i = 0; i < total; i++) {
        memset(seating.tried, 0, sizeof seating.tried);
        const struct schedule_item *item = item_at(schedule, items, i);
        if (item->block == block && !seat(&seating, item))
            return false;
    }
    return true;
}

/* The items before `first_new` are known to fit. */
static bool fits_from(const struct schedule *schedule, const struct node_list *items,
                      size_t first_new)
{
    if (schedule->group_limit && items->count > (size_t)schedule->group_limit)
        return false;
    uint32_t mode = 0, checked = UINT32_MAX;
    for (size_t i = 0; i < items->count; i++) {
        const struct schedule_item *item = item_at(schedule, items, i);
        if ((item->alone && items->count > 1) || (mode && item->mode && item->mode != mode))
            return false;
        mode = item->mode ? item->mode : mode;
        if (i >= first_new && item->block != checked && !block_fits(schedule, items, item->block))
            return false;
        checked = i >= first_new ? item->block : checked;
    }
    return true;
}

bool schedule_fits(const struct schedule *schedule, const struct node_list *items)
{
    return fits_from(schedule, items, 0);
}

/* Adds the bundle to the group if it fits. */
static bool try_merge(const struct schedule *schedule, struct node_list *group,
                      const struct node_list *bundle)
{
    size_t before = group->count;
    if (!merge(group, bundle) || fits_from(schedule, group, before))
        return true;
    group->count = before;
    return false;
}

/* Each bundle joins the group to which it adds least. */
static void pack_greedily(struct schedule *schedule)
{
    ARRAY_FOR_EACH(bundle, schedule->bundles) {
        struct node_list *best = NULL;
        size_t least = SIZE_MAX;
        ARRAY_FOR_EACH(group, schedule->groups) {
            size_t before = group->count;
            if (least && try_merge(schedule, group, bundle) && group->count - before < least) {
                least = group->count - before;
                best = group;
            }
            group->count = before;
        }
        merge(best ? best : ARRAY_PUSH(schedule->groups, {0}), bundle);
    }
}

struct search {
    const struct schedule *schedule;
    struct node_list *groups;
    size_t group_count;
    long budget;
};

static bool place_from(struct search *search, size_t index)
{
    if (index == search->schedule->bundles.count)
        return true;
    const struct node_list *bundle = &search->schedule->bundles.items[index];
    for (size_t i = 0; i < search->group_count; i++) {
        struct node_list *group = &search->groups[i];
        size_t before = group->count;
        size_t added = merge(group, bundle);
        group->count = before;
        if (!added)
            return place_from(search, index + 1);
    }
    for (size_t i = 0; i < search->group_count && search->budget > 0; i++) {
        struct node_list *group = &search->groups[i];
        size_t before = group->count;
        search->budget -= (long)((before + 1) * bundle->count + search->group_count);
        if (try_merge(search->schedule, group, bundle) && place_from(search, index + 1))
            return true;
        group->count = before;
        /* One empty group is as good as another. */
        if (!before)
            break;
    }
    return false;
}

/* No packing has fewer groups than the fullest block needs. */
static size_t lower_bound(const struct schedule *schedule)
{
    AUTO_FREE int *needed = xcalloc(schedule->block_counters.count + 1, sizeof *needed);
    struct node_list all = {0};
    ARRAY_FOR_EACH(group, schedule->groups)
        merge(&all, group);
    int bound = 1;
    ARRAY_FOR_EACH(index, all) {
        const struct schedule_item *item = &schedule->items.items[*index];
        int counters = schedule->block_counters.items[item->block];
        needed[item->block] += item->fixed >= 0 ? 0 : 1 + item->paired;
        bound = MAX(bound, (needed[item->block] - 1) / counters + 1);
    }
    ARRAY_FREE(all);
    return bound;
}

static void search_for_fewer(struct schedule *schedule)
{
    struct search search = {schedule, .budget = SEARCH_BUDGET};
    size_t bound = lower_bound(schedule);
    for (bool found = true; found && schedule->groups.count > bound;) {
        search.group_count = schedule->groups.count - 1;
        search.groups = xcalloc(search.group_count, sizeof *search.groups);
        found = place_from(&search, 0);
        if (found) {
            free_lists(schedule->groups.items, schedule->groups.count);
            schedule->groups.count = 0;
        }
        for (size_t i = 0; found && i < search.group_count && search.groups[i].count; i++)
            merge(ARRAY_PUSH(schedule->groups, {0}), &search.groups[i]);
        free_lists(search.groups, search.group_count);
        free(search.groups);
    }
}

/* Larger bundles first, then pickier ones; ties by content, so that every rank gets one plan. */
static int compare_bundles(const void *left, const void *right, void *context)
{
    const struct schedule *schedule = context;
    const struct node_list *a = left, *b = right;
    if (a->count != b->count || !a->count)
        return COMPARE(b->count, a->count);
    const struct schedule_item *x = item_at(schedule, a, 0), *y = item_at(schedule, b, 0);
    if (x->paired != y->paired)
        return COMPARE(y->paired, x->paired);
    if (x->counters != y->counters)
        return COMPARE(x->counters, y->counters);
    for (size_t i = 0; i < a->count; i++)
        if (a->items[i] != b->items[i])
            return COMPARE(a->items[i], b->items[i]);
    return 0;
}

void schedule_solve(struct schedule *schedule)
{
    if (!schedule->bundles.count)
        return;
    qsort_r(schedule->bundles.items, schedule->bundles.count, sizeof *schedule->bundles.items,
            compare_bundles, schedule);
    pack_greedily(schedule);
    if (schedule->bundles.count <= SEARCH_BUNDLE_LIMIT)
        search_for_fewer(schedule);
}
