/* Adds up a node's counts, and evaluates metrics for its ranks and intervals. */
#include "analysis/counters.h"

#include "base/clock.h"
#include "base/text.h"

#include <math.h>

/* For a run that counted nothing, whose times can still be used in a metric. */
static struct hardware *unknown_hardware(void)
{
    struct hardware *hardware = hardware_new("cpu", "unknown");
    hardware->pmus_known = true;
    hardware_add_pmu(hardware, "software", false);
    return hardware;
}

static bool open_engine(struct counters *counters, struct run *run,
                        const struct node_counters *node, struct node_kind *kind)
{
    struct hardware *hardware = node->hardware ? NULL : unknown_hardware();
    struct error *failure = &counters->failure;
    if (!hardware && hardware_restore(node->hardware, &hardware, failure) < 0)
        return false;
    /* Whatever was counted exists, even if only libpfm4 knew its name. */
    ARRAY_FOR_EACH(column, node->columns)
        hardware_add_event(hardware, column->counter);
    if (engine_new_installed(hardware, &kind->engine, failure) < 0 ||
        (node->hardware &&
         engine_restore_definitions(kind->engine, node->definitions, failure) < 0))
        return false;
    /* The request's definitions first, as they may override what the run selected. */
    struct selection asked = {0};
    bool opened =
        engine_apply_request(kind->engine, &run->request->metrics, &asked, &run->mistake) == 0 &&
        engine_select(kind->engine, node->selection ?: "", &kind->metrics, failure) == 0;
    AUTO_FREE char *list = selection_save(&asked);
    ARRAY_FREE(asked);
    return opened && engine_select(kind->engine, list, &kind->metrics, &run->mistake) == 0;
}

static bool is_of_kind(const struct node_kind *kind, const char *cpu,
                       const struct node_counters *node)
{
    bool same = kind->cpu == cpu && kind->selection_list == node->selection &&
                kind->columns.count == node->columns.count + TIME_COLUMNS;
    for (size_t i = 0; same && i < node->columns.count; i++)
        same = kind->columns.items[i].counter == node->columns.items[i].counter;
    return same;
}

struct node_kind *counters_kind_of(struct counters *counters, struct run *run,
                                   const struct node *node)
{
    ARRAY_FOR_EACH(kind, counters->kinds)
        if (is_of_kind(kind, node->cpu_model, &node->counters))
            return kind;
    struct node_kind *kind = ARRAY_PUSH(
        counters->kinds, {.cpu = node->cpu_model, .selection_list = node->counters.selection});
    ARRAY_FOR_EACH(column, node->counters.columns)
        ARRAY_PUSH(kind->columns, *column);
    static const char *const times[TIME_COLUMNS] = {"duration_time", "user_time", "system_time"};
    for (uint32_t i = 0; i < TIME_COLUMNS; i++)
        ARRAY_PUSH(kind->columns, {times[i], UINT32_MAX - i, NULL});
    kind->totals = xcalloc(kind->columns.count, sizeof *kind->totals);
    for (size_t i = 0; i < kind->columns.count; i++)
        kind->totals[i] = count_exact(0);
    if (!open_engine(counters, run, &node->counters, kind))
        kind->metrics.count = 0;
    return kind;
}

void counters_fill_row(struct count *row, const struct node_kind *kind,
                       const struct reading *readings, double elapsed, struct cpu_time cpu)
{
    size_t counter_count = kind->columns.count - TIME_COLUMNS;
    const double times[TIME_COLUMNS] = {elapsed, cpu.user, cpu.system};
    for (size_t i = 0; i < counter_count; i++)
        row[i] = readings ? count_scale(readings[i]) : (struct count){0};
    for (size_t i = 0; i < TIME_COLUMNS; i++)
        row[counter_count + i] = isnan(times[i]) ? (struct count){0} : count_exact(times[i]);
}

static struct launch_counts counts_of(const struct node *node, size_t launch)
{
    return launch < node->counters.launches.count ? node->counters.launches.items[launch]
                                                  : (struct launch_counts){0};
}

static void fill_launch_row(struct count *row, const struct node_kind *kind,
                            const struct node *node, size_t index)
{
    const struct node_launch *launch = &node->launches.items[index];
    struct launch_counts counts = counts_of(node, index);
    struct cpu_time cpu = {NAN, NAN};
    if (launch->ended)
        cpu = (struct cpu_time){to_seconds(launch->end.user_ns), to_seconds(launch->end.system_ns)};
    counters_fill_row(row, kind, counts.readings,
                      (launch->ended ? launch->ended_at : counts.time) - launch->started, cpu);
}

static void add_totals(struct counters *counters, struct node_kind *kind, const struct node *node)
{
    AUTO_FREE struct count *row = xcalloc(kind->columns.count, sizeof *row);
    bool all_read = true, all_ended = true;
    for (size_t i = 0; i < node->launches.count; i++) {
        all_read &= counts_of(node, i).readings != NULL;
        all_ended &= counts_of(node, i).last;
    }
    /* When a run is cut short, the node's sum is fresher than its launches' own readings. */
    bool by_sum = all_read && !all_ended && node->counters.sum.readings && node->files == 1;
    counters->cut_short |= node->counters.hardware && !all_ended;
    for (size_t launch = 0; launch < (by_sum ? 1 : node->launches.count); launch++) {
        if (by_sum)
            counters_fill_row(row, kind, node->counters.sum.readings, 0, node->cpu_so_far);
        else
            fill_launch_row(row, kind, node, launch);
        for (size_t i = 0; i < kind->columns.count; i++)
            kind->totals[i] = count_add(kind->totals[i], row[i]);
    }
    for (size_t i = 0; i < node->counters.columns.count; i++)
        kind->columns.items[i].failure =
            kind->columns.items[i].failure ?: node->counters.columns.items[i].failure;
}

static void add_rows(struct counters *counters, const struct run *run, const struct node_kind *kind,
                     const struct node *node)
{
    bool by_rank = run_wants_table(run, "rank_counters");
    if (!kind->metrics.count || (!by_rank && !node->counters.intervals.count))
        return;
    struct evaluator *evaluator =
        evaluator_new(kind->engine, &kind->metrics, kind->columns.items, kind->columns.count);
    AUTO_FREE struct count *row = xcalloc(kind->columns.count, sizeof *row);
    AUTO_FREE struct value *values = xcalloc(kind->metrics.count, sizeof *values);
    for (size_t i = 0; by_rank && i < node->launches.count; i++) {
        fill_launch_row(row, kind, node, i);
        evaluate(evaluator, row, 1, values);
        counters_add_row(&counters->by_rank, false, kind, node->host,
                         node_launch_rank(&node->launches.items[i]),
                         row[kind->columns.count - TIME_COLUMNS + TIME_ELAPSED].value, values);
    }
    ARRAY_FOR_EACH(interval, node->counters.intervals) {
        const struct reading *readings =
            node->counters.columns.count
                ? node->counters.interval_readings.items + interval->first_reading
                : NULL;
        counters_fill_row(row, kind, readings, interval->seconds, (struct cpu_time){NAN, NAN});
        evaluate(evaluator, row, 1, values);
        counters_add_row(&counters->timeline, true, kind, node->host,
                         node_launch_rank(&node->launches.items[interval->launch]), interval->end,
                         values);
    }
    evaluator_free(evaluator);
}

static void add_node(void *state, struct run *run, struct node *node)
{
    struct counters *counters = state;
    counters->nodes++;
    if (!node->counters.hardware && metric_request_is_empty(&run->request->metrics))
        return;
    struct node_kind *kind = counters_kind_of(counters, run, node);
    counters->counted_nodes++;
    counters->user_mode_only |= node->counters.user_mode_only;
    counters->includes_default |= node->counters.includes_default;
    add_totals(counters, kind, node);
    add_rows(counters, run, kind, node);
}

static void free_counters(void *state)
{
    struct counters *counters = state;
    ARRAY_FOR_EACH(kind, counters->kinds) {
        ARRAY_FREE(kind->metrics);
        ARRAY_FREE(kind->columns);
        free(kind->totals);
        engine_free(kind->engine);
    }
    ARRAY_FREE(counters->kinds);
    ARRAY_FREE(counters->gaps);
    table_free(counters->by_rank);
    table_free(counters->timeline);
}

const struct topic counter_topic = {sizeof(struct counters), add_node, counters_report,
                                    free_counters};
