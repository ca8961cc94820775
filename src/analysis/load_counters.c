#include "analysis/loader.h"

#include "base/text.h"

#define COLUMN_LIMIT 65536

void node_counters_free(struct node_counters *counters)
{
    ARRAY_FOR_EACH(launch, counters->launches)
        free(launch->readings);
    free(counters->sum.readings);
    ARRAY_FREE(counters->columns);
    ARRAY_FREE(counters->launches);
    ARRAY_FREE(counters->intervals);
    ARRAY_FREE(counters->interval_readings);
}

static void load_counters(struct loader *loader, const Rec__Counters *record)
{
    struct node_counters *counters = &loader->node->counters;
    struct pool *strings = &loader->run->strings;
    loader->invalid |= record->n_columns > COLUMN_LIMIT;
    if (!counters->hardware && !loader->invalid) {
        counters->hardware = pool_keep(strings, record->hardware);
        counters->definitions = pool_keep(strings, record->definitions);
        counters->includes_default = record->includes_default;
        counters->selection = pool_keep(strings, record->selection);
        for (size_t i = 0; i < record->n_columns; i++)
            ARRAY_PUSH(counters->columns, {pool_keep(strings, record->columns[i]->counter),
                                           record->columns[i]->group, NULL});
    }
    loader->counters_match = record->n_columns == counters->columns.count;
    for (size_t i = 0; loader->counters_match && i < record->n_columns; i++)
        loader->counters_match =
            equals(record->columns[i]->counter, counters->columns.items[i].counter);
    free(TAKE(counters->sum.readings));
}

static void keep_interval(struct node *node, uint32_t launch, double end,
                          const struct launch_counts *before, const struct reading *now)
{
    struct node_counters *counters = &node->counters;
    double start = before->readings ? before->time : node->launches.items[launch].started;
    ARRAY_PUSH(counters->intervals, {launch, end, end - start, counters->interval_readings.count});
    for (size_t i = 0; i < counters->columns.count; i++)
        ARRAY_PUSH(counters->interval_readings,
                   before->readings ? reading_since(now[i], before->readings[i]) : now[i]);
}

static void load_counts(struct loader *loader, const Rec__Counts *record)
{
    struct node_counters *counters = &loader->node->counters;
    size_t count = counters->columns.count;
    uint32_t launch =
        record->launch ? loader_translate(loader, &loader->launches, record->launch) : NO_INDEX;
    loader->invalid |=
        record->n_counts != count || record->n_enabled_ns != count || record->n_running_ns != count;
    if (loader->invalid)
        return;
    while (record->launch && counters->launches.count <= launch)
        ARRAY_PUSH(counters->launches, {0});
    struct launch_counts *kept =
        record->launch ? &counters->launches.items[launch] : &counters->sum;

    /* A launch's first record in a file counts from zero, also after another recorder's. */
    bool first = !kept->readings || record->n_failures;
    struct reading *now = xcalloc(count, sizeof *now);
    for (size_t i = 0; i < count; i++) {
        struct reading base = first ? (struct reading){0} : kept->readings[i];
        now[i] =
            (struct reading){base.count + record->counts[i], base.enabled + record->enabled_ns[i],
                             base.running + record->running_ns[i]};
        if (i < record->n_failures && *record->failures[i])
            counters->columns.items[i].failure =
                pool_keep(&loader->run->strings, record->failures[i]);
    }
    double time = loader_time(loader, record->time);
    if (record->launch && run_wants_table(loader->run, "counter_timeline"))
        keep_interval(loader->node, launch, time, kept, now);
    free(kept->readings);
    *kept = (struct launch_counts){now, time, record->last};
    counters->user_mode_only |= record->user_mode_only;
}

void load_counter_record(struct loader *loader, const Rec__Record *record)
{
    if (record->kind_case == REC__RECORD__KIND_COUNTERS)
        load_counters(loader, record->counters);
    if (record->kind_case == REC__RECORD__KIND_COUNTS && loader->counters_match)
        load_counts(loader, record->counts);
}
