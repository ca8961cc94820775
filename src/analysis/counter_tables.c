#include "analysis/counters.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>

#define METRICS_SHOWN 60
#define REASONS_SHOWN 3

static enum column_type type_of(const struct metric *metric)
{
    return metric->integer ? COLUMN_COUNT : COLUMN_REAL;
}

void counters_add_row(struct table **table, bool timeline, const struct node_kind *kind,
                      const char *host, int32_t rank, double seconds, const struct value *values)
{
    static const struct column first_columns[] = {{"host", "Host", COLUMN_NAME},
                                                  {"rank", "Rank", COLUMN_ID},
                                                  {"seconds", "Time\ns", COLUMN_SECONDS}};
    if (!*table) {
        *table = table_new(timeline ? "counter_timeline" : "rank_counters",
                           timeline ? "Counters over time" : "Counters by rank", first_columns,
                           COUNT_OF(first_columns));
        ARRAY_FOR_EACH(metric, kind->metrics)
            table_add_column(*table, (struct column){(*metric)->full_name, (*metric)->full_name,
                                                     type_of(*metric)});
        table_set_note(*table, timeline ? "Each row covers the time since the rank's row before."
                                        : "One row for each `flopsight run`: put it after the "
                                          "launcher to get each rank's.");
    }
    AUTO_FREE struct cell *cells = xcalloc((*table)->columns.count, sizeof *cells);
    cells[0] = cell_text(host);
    cells[1] = cell_if(rank != NO_RANK, rank);
    cells[2] = cell_number(seconds);
    for (size_t i = 0, column = COUNT_OF(first_columns);
         i < kind->metrics.count && column < (*table)->columns.count; i++, column++)
        if (equals((*table)->columns.items[column].key, kind->metrics.items[i]->full_name))
            cells[column] = cell_number(values[i].number);
    table_add_row(*table, false, cells);
}

static struct value unavailable(const char *reason)
{
    return (struct value){.number = NAN, .status = STATUS_UNAVAILABLE, .reason = reason};
}

/* Gives a value for each of the kind's metrics. Their reasons live as long as the report. */
static struct value *evaluate_totals(struct node_kind *kind, const struct run *run,
                                     struct report *report)
{
    struct value *values = xcalloc(kind->metrics.count, sizeof *values);
    if (!kind->metrics.count)
        return values;
    kind->totals[kind->columns.count - TIME_COLUMNS + TIME_ELAPSED] =
        count_exact(run->wall_seconds);
    struct evaluator *evaluator =
        evaluator_new(kind->engine, &kind->metrics, kind->columns.items, kind->columns.count);
    evaluate(evaluator, kind->totals, 1, values);
    for (size_t i = 0; i < kind->metrics.count; i++)
        values[i].reason = values[i].reason ? report_string(report, "%s", values[i].reason) : NULL;
    evaluator_free(evaluator);
    return values;
}

static void add_other_kind(const struct node_kind *first, struct value *totals,
                           const struct node_kind *other, const struct value *values)
{
    for (size_t i = 0; i < first->metrics.count; i++) {
        const struct metric *metric = first->metrics.items[i];
        size_t match = 0;
        while (match < other->metrics.count &&
               !equals(other->metrics.items[match]->full_name, metric->full_name))
            match++;
        if (match == other->metrics.count || !metric_adds_up(metric)) {
            totals[i] = unavailable(
                "the nodes differ in their CPUs or counters; rank_counters has each rank's");
            continue;
        }
        totals[i] = value_add(totals[i], values[match]);
    }
}

static void add_metric(struct counters *counters, const struct metric *metric, struct value value,
                       struct table *table, struct report *report)
{
    if (counters->counted_nodes < counters->nodes)
        value = unavailable("some nodes counted nothing; rank_counters has the others");
    if (counters->cut_short && value.status == STATUS_MEASURED) {
        value.status = STATUS_ESTIMATED;
        value.reason = "the last reading, up to a second before the run was cut short";
    }
    bool available = value.status != STATUS_UNAVAILABLE;
    const char *how = value.status == STATUS_ESTIMATED && value.coverage < 1
                          ? report_string(report, "%s (counted %.1f%% of the time)", value.reason,
                                          value.coverage * 100)
                          : value.reason;
    /* An exact count, if there is one, has the name already. */
    if (!report_has_metric(report, metric->full_name))
        report_add_metric(
            report,
            &(struct job_metric){metric->full_name, metric->unit, value.status,
                                 metric->integer ? round(value.number) : value.number,
                                 counters->user_mode_only ? "perf_event, user mode" : "perf_event",
                                 how, NULL});
    struct cell cells[] = {
        cell_text(metric->full_name),
        cell_if(available, value.number),
        cell_text(*metric->unit ? metric->unit : NULL),
        cell_text(status_name(value.status)),
        cell_if(value.status == STATUS_ESTIMATED || value.status == STATUS_MEASURED,
                value.coverage * 100),
        cell_text(value.flagged ? "over threshold" : NULL),
        cell_text(value.reason),
        cell_text(metric->description),
    };
    /* The summary has one line for what the default set cannot count. */
    bool expected_gap = !available && counters->includes_default && !metric->from_user &&
                        starts_with(metric->name, "cpu.");
    table_add_row(table, !expected_gap && table_row_count(table) < METRICS_SHOWN, cells);
    if (!available && !expected_gap && value.reason)
        add_distinct(&counters->gaps, report_string(report, "%s", value.reason));
}

static void add_raw_counts(const struct counters *counters, struct report *report)
{
    static const struct column columns[] = {
        {"counter", "Counter", COLUMN_NAME}, {"group", "Group", COLUMN_ID},
        {"count", "Count", COLUMN_COUNT},    {"coverage_percent", "Counted", COLUMN_PERCENT},
        {"reason", "Why not", COLUMN_NAME},  {"cpu_model", NULL, COLUMN_NAME},
    };
    struct table *table = report_add_table(report, "raw_counts", "Counts behind the metrics",
                                           columns, COUNT_OF(columns));
    table_set_note(table, "A group's counters ran together. Each count is scaled up from the share "
                          "of time that it ran.");
    ARRAY_FOR_EACH(kind, counters->kinds) {
        for (size_t i = 0; i + TIME_COLUMNS < kind->columns.count; i++) {
            const struct count_column *column = &kind->columns.items[i];
            bool counted = !column->failure && kind->totals[i].coverage > 0;
            table_add_row(table, false,
                          (struct cell[]){cell_text(column->counter), cell_number(column->group),
                                          cell_if(counted, kind->totals[i].value),
                                          cell_if(counted, kind->totals[i].coverage * 100),
                                          cell_text(column->failure), cell_text(kind->cpu)});
        }
    }
}

/* The default set's names are there in every report. */
static void explain_absent(const struct counters *counters, const struct run *run,
                           struct report *report)
{
    static const char *const metrics[][2] = {
        {"cpu.flops.fp64", "flop"},           {"cpu.flops.fp32", "flop"},
        {"cpu.flops.fp16", "flop"},           {"cpu.flops.total", "flop"},
        {"cpu.instructions", "instructions"}, {"cpu.cycles", "cycles"},
    };
    const struct run_note *note = run_find_note(run, TOPIC_COUNTERS);
    const char *reason = counters->failure.message[0] ? counters->failure.message
                         : note                       ? note->reason
                         : counters->kinds.count
                             ? "it is not among the --counters that were asked for"
                             : "the run ended before its counters were read";
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        if (!report_has_metric(report, metrics[i][0]))
            report_add_metric(report, &(struct job_metric){.name = metrics[i][0],
                                                           .unit = metrics[i][1],
                                                           .status = STATUS_UNAVAILABLE,
                                                           .explanation = reason});
    if (counters->failure.message[0])
        report_warn(report, "The run's counters cannot be read: %s.", reason);
}

/* From the report's metrics, so it serves whichever source counted them. */
static void summarize_flops(const struct run *run, struct report *report)
{
    static const char *const precisions[][2] = {{"cpu.flops.fp64", "FP64"},
                                                {"cpu.flops.fp32", "FP32"},
                                                {"cpu.flops.fp16", "FP16"},
                                                {"cpu.flops.total", "in all"}};
    AUTO_TEXT struct text line = {0};
    const char *reason = NULL;
    bool estimated = false;
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        const struct cell *metric = report_find_metric(report, precisions[i][0]);
        double flops = metric[METRIC_VALUE].present ? metric[METRIC_VALUE].number : NAN;
        reason = metric[METRIC_REASON].present ? metric[METRIC_REASON].text : NULL;
        estimated |= metric[METRIC_METHOD].present;
        if (flops > 0 || (flops == 0 && !line.length && i + 1 == COUNT_OF(precisions)))
            text_printf(&line, "%s%s %s (%s)", line.length ? "; " : "",
                        quantity_scaled(flops, "FLOP").text, precisions[i][1],
                        quantity_scaled(flops / run->wall_seconds, "FLOP/s").text);
    }
    if (run->counted_exactly)
        report_summarize(report, "CPU FLOPs", "%s; %s; rates and times were taken under counting",
                         text_string(&line), estimated ? "a lower bound" : "exact");
    else if (line.length)
        report_summarize(report, "CPU FLOPs", "%s%s", line.bytes, estimated ? "; estimated" : "");
    else
        report_summarize(report, "CPU FLOPs", "not counted: %s",
                         reason ?: "no reason was recorded");
    if (!line.length && !run_find_note(run, TOPIC_NOT_COUNTED))
        report_summarize(report, "", "On x86-64, flopsight run --exact counts them without a PMU.");
}

void counters_report(void *state, struct run *run, struct report *report)
{
    static const struct column columns[] = {
        {"metric", "Metric", COLUMN_TEXT},
        {"value", "Value", COLUMN_REAL},
        {"unit", "Unit", COLUMN_TEXT},
        {"status", "Status", COLUMN_TEXT},
        {"coverage_percent", "Counted", COLUMN_PERCENT},
        {"flag", "Flag", COLUMN_TEXT},
        {"reason", NULL, COLUMN_NAME},
        {"description", NULL, COLUMN_NAME},
    };
    struct counters *counters = state;
    struct table *table =
        report_add_table(report, "counters", "Counters", columns, COUNT_OF(columns));
    table_set_note(table,
                   "Totals for the job%s. A counter that had to take turns is scaled up from the "
                   "time that it was counted.",
                   counters->user_mode_only ? ", in user mode only" : "");
    if (counters->kinds.count) {
        struct node_kind *first = counters->kinds.items;
        AUTO_FREE struct value *totals = evaluate_totals(first, run, report);
        for (size_t i = 1; i < counters->kinds.count; i++) {
            AUTO_FREE struct value *values = evaluate_totals(&first[i], run, report);
            add_other_kind(first, totals, &first[i], values);
        }
        for (size_t i = 0; i < first->metrics.count; i++)
            add_metric(counters, first->metrics.items[i], totals[i], table, report);
        if (first->engine && first->selection_list && !engine_model(first->engine) &&
            first->columns.count > TIME_COLUMNS &&
            engine_hardware(first->engine)->core_pmus.strings.count)
            report_warn(
                report,
                "The catalog does not know this CPU (%s), so only generic events can be counted.",
                engine_hardware(first->engine)->id);
    }
    for (size_t i = 0; i < MIN(counters->gaps.count, REASONS_SHOWN); i++)
        report_warn(report, "Some metrics are unavailable: %s.", counters->gaps.items[i]);
    explain_absent(counters, run, report);
    summarize_flops(run, report);
    add_raw_counts(counters, report);
    if (run_wants_table(run, "rank_counters"))
        ARRAY_PUSH(report->tables,
                   TAKE(counters->by_rank)
                       ?: table_new("rank_counters", "This run has no counters", columns, 1));
    if (counters->timeline)
        ARRAY_PUSH(report->tables, TAKE(counters->timeline));
}
