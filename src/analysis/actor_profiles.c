/* A profile for each rank, or for each thread. */
#include "analysis/profile.h"

#include "base/clock.h"

struct share {
    uint32_t owner, function; /* the owner is the first of its actors */
    double seconds;
};

static int compare_shares(const void *left, const void *right)
{
    const struct share *a = left, *b = right;
    return COMPARE(a->owner, b->owner) ?: COMPARE(b->seconds, a->seconds) ?: COMPARE(a->function, b->function);
}

static struct table *new_table(bool by_thread)
{
    static const struct column columns[] = {
        {"host", NULL, COLUMN_NAME},
        {"rank", "Rank", COLUMN_ID},
        {"tid", "Thread", COLUMN_ID},
        {"percent", "Time", COLUMN_PERCENT},
        {"seconds", "Seconds", COLUMN_SECONDS},
        {"group", "Group", COLUMN_NAME},
        {"function", "Function", COLUMN_NAME},
    };
    struct table *table =
        table_new(by_thread ? "thread_functions" : "rank_functions",
                  by_thread ? "CPU time by thread and function" : "CPU time by rank and function",
                  columns, COUNT_OF(columns));
    table_set_note(table, "Time is a share of that %s's own.", by_thread ? "thread" : "rank");
    return table;
}

void profile_add_actor_rows(struct profile *profile, const struct run *run, const struct node *node,
                            const struct actor *actors, size_t actor_count)
{
    bool by_thread = run_wants_table(run, "thread_functions");
    if (!by_thread && !run_wants_table(run, "rank_functions"))
        return;
    profile->by_actor = profile->by_actor ?: new_table(by_thread);
    AUTO_FREE uint32_t *owners = xcalloc(actor_count, sizeof *owners);
    AUTO_FREE double *totals = xcalloc(actor_count, sizeof *totals);
    for (uint32_t i = 1; i < actor_count; i++)
        owners[i] = !by_thread && actors[i].rank == actors[i - 1].rank ? owners[i - 1] : i;

    struct map merged = {0};
    ARRAY(struct share) shares = {0};
    MAP_FOR_EACH(entry, &profile->by_function.pending)
        map_add(&merged, map_pair((uint32_t)(entry->key >> 32), owners[(uint32_t)entry->key]),
                entry->value);
    MAP_FOR_EACH(entry, &merged) {
        struct share *share =
            ARRAY_PUSH(shares, {(uint32_t)entry->key, (uint32_t)(entry->key >> 32),
                                to_seconds((int64_t)entry->value)});
        totals[share->owner] += share->seconds;
    }
    map_free(&merged);
    ARRAY_SORT(shares, compare_shares);
    ARRAY_FOR_EACH(share, shares) {
        const struct actor *actor = &actors[share->owner];
        const struct profile_function *function = &profile->functions.items[share->function];
        double percent = percent_of(share->seconds, totals[share->owner]);
        if (percent >= run->request->filter.threshold)
            table_add_row(
                profile->by_actor, false,
                (struct cell[]){cell_text(node->host), cell_if(actor->rank != NO_RANK, actor->rank),
                                cell_if(by_thread && actor->tid, actor->tid), cell_number(percent),
                                cell_number(share->seconds),
                                cell_text(profile->group_names.strings.items[function->group]),
                                cell_text(function->name)});
    }
    ARRAY_FREE(shares);
}
