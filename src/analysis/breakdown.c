#include "analysis/breakdown.h"

#include "analysis/node.h"
#include "base/clock.h"

#include <math.h>

#define LONGEST_TIME 1e9

struct imbalance imbalance_of(double largest, double sum, size_t count)
{
    if (count < 2 || largest <= 0)
        return (struct imbalance){NAN, NAN};
    double excess = fmax(largest - sum / (double)count, 0);
    return (struct imbalance){
        excess, fmin(excess / largest * (double)count / (double)(count - 1) * 100, 100)};
}

void breakdown_add(struct breakdown *breakdown, uint32_t key, uint32_t actor, double seconds)
{
    if (seconds > 0)
        map_add(&breakdown->pending, map_pair(key, actor),
                llround(fmin(seconds, LONGEST_TIME) * (double)SECOND));
}

struct breakdown_row *breakdown_row(struct breakdown *breakdown, uint32_t key)
{
    while (breakdown->rows.count <= key)
        ARRAY_PUSH(breakdown->rows, {.key = (uint32_t)breakdown->rows.count});
    return &breakdown->rows.items[key];
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

struct cursor {
    const struct map_entry *next, *end;
    const struct actor *actors;
};

/* The next entry's actor if it is for this row, or else NULL. */
static const struct actor *peek(const struct cursor *cursor, const struct breakdown_row *row)
{
    bool same_row = cursor->next < cursor->end && cursor->next->key >> 32 == row->key;
    return same_row ? &cursor->actors[(uint32_t)cursor->next->key] : NULL;
}

static double fold_process(struct cursor *cursor, struct breakdown_row *row,
                           const struct actor *first)
{
    double total = 0, in_threads = 0, largest = 0;
    const struct actor *slowest = NULL;
    for (const struct actor *actor; (actor = peek(cursor, row)) && actor->process == first->process;
         cursor->next++) {
        double seconds = to_seconds((int64_t)cursor->next->value);
        total += seconds;
        in_threads += actor->working_threads ? seconds : 0;
        if (actor->working_threads && seconds > largest) {
            largest = seconds;
            slowest = actor;
        }
    }
    if (slowest && slowest->working_threads > 1) {
        struct imbalance imbalance = imbalance_of(largest, in_threads, slowest->working_threads);
        if (!row->threaded || imbalance.seconds > row->threads.seconds) {
            row->threaded = true;
            row->threaded_seconds = in_threads;
            row->threads = imbalance;
            row->slowest_thread = slowest->tid;
        }
    }
    return total;
}

static void fold_rank(struct cursor *cursor, struct breakdown_row *row, int32_t rank)
{
    double seconds = 0;
    for (const struct actor *actor; (actor = peek(cursor, row)) && actor->rank == rank;)
        seconds += fold_process(cursor, row, actor);
    row->seconds += seconds;
    row->ranked_seconds += rank == NO_RANK ? 0 : seconds;
    if (rank != NO_RANK && seconds > row->most_on_a_rank) {
        row->most_on_a_rank = seconds;
        row->slowest_rank = rank;
    }
}

void breakdown_end_node(struct breakdown *breakdown, const struct actor *actors)
{
    ARRAY(struct map_entry) entries = {0};
    MAP_FOR_EACH(entry, &breakdown->pending)
        ARRAY_PUSH(entries, *entry);
    map_free(&breakdown->pending);
    if (!entries.count)
        return;
    ARRAY_SORT(entries, compare_entries);

    struct cursor cursor = {entries.items, entries.items + entries.count, actors};
    while (cursor.next < cursor.end) {
        uint32_t key = (uint32_t)(cursor.next->key >> 32);
        fold_rank(&cursor, breakdown_row(breakdown, key), actors[(uint32_t)cursor.next->key].rank);
    }
    ARRAY_FREE(entries);
}

static int compare_rows(const void *left, const void *right)
{
    const struct breakdown_row *a = left, *b = right;
    return COMPARE(b->seconds, a->seconds) ?: COMPARE(b->work.flops, a->work.flops) ?: COMPARE(b->work.instructions, a->work.instructions) ?: COMPARE(a->key, b->key);
}

static bool is_empty(const struct breakdown_row *row)
{
    return row->seconds <= 0 && row->work.instructions <= 0;
}

void breakdown_sort(struct breakdown *breakdown)
{
    ARRAY_SORT(breakdown->rows, compare_rows);
    while (breakdown->rows.count && is_empty(&breakdown->rows.items[breakdown->rows.count - 1]))
        breakdown->rows.count--;
}

void breakdown_free(struct breakdown *breakdown)
{
    ARRAY_FREE(breakdown->rows);
    map_free(&breakdown->pending);
}
