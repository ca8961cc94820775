/* The profile's tables, and what the report says of its quality. */
#include "analysis/profile.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>
#include <string.h>

#define ROWS_SHOWN 12
#define FLAT_PROFILE_ROWS 100
#define SMALLEST_SHOWN_PERCENT 1.0
/* A row that is small for the job is still shown if it is this much of an average rank's time. */
#define HOT_ON_A_RANK_PERCENT 5.0
#define NOTICEABLE_PERCENT 5.0
/* Below this, too few samples fall for their absence to mean anything. */
#define NOTICEABLE_SECONDS 0.05
#define NOTICEABLE_FLOPS 1e5
#define MOST_LABEL_COLUMNS 5

static const struct column time_columns[] = {
    {"percent", "Time", COLUMN_PERCENT},
    {"seconds", "Seconds", COLUMN_SECONDS},
    {"outside_ranks_seconds", "Outside\nranks s", COLUMN_SECONDS},
    {"total_seconds", NULL, COLUMN_SECONDS},
    {"max_seconds", NULL, COLUMN_SECONDS},
    {"imbalance_seconds", "Imb.\ns", COLUMN_SECONDS},
    {"imbalance_percent", "Imb.", COLUMN_PERCENT},
    {"slowest_rank", "Slowest\nrank", COLUMN_ID},
    {"thread_imbalance_seconds", NULL, COLUMN_SECONDS},
    {"thread_imbalance_percent", "Thread\nimb.", COLUMN_PERCENT},
    {"slowest_thread", NULL, COLUMN_ID},
};

typedef void labeller(const struct profile *profile, uint32_t key, struct cell *cells);

struct breakdown_table {
    const char *name, *title;
    struct column labels[MOST_LABEL_COLUMNS + 1];
    labeller *label;
};

double percent_of(double part, double whole)
{
    return whole > 0 ? fmin(part / whole * 100, 100) : NAN;
}

static size_t ranks_in(const struct profile *profile, const struct run *run)
{
    return run->request->filter.ranks ? MAX(profile->selected_ranks, 1) : run->rank_count;
}

static double seconds_in(const struct breakdown *breakdown)
{
    double seconds = 0;
    ARRAY_FOR_EACH(row, breakdown->rows)
        seconds += row->seconds;
    return seconds;
}

static int compare_descending(const void *a, const void *b)
{
    return COMPARE(*(const double *)b, *(const double *)a);
}

/* The least time on its slowest rank that earns a small row a place. */
static double hot_threshold(const struct profile *profile, const struct run *run,
                            const struct breakdown *breakdown)
{
    if (ranks_in(profile, run) < 2)
        return INFINITY;
    AUTO_FREE double *most = xcalloc(breakdown->rows.count + ROWS_SHOWN, sizeof *most);
    for (size_t i = 0; i < breakdown->rows.count; i++)
        most[i] = breakdown->rows.items[i].most_on_a_rank;
    qsort(most, breakdown->rows.count, sizeof *most, compare_descending);
    return fmax(most[ROWS_SHOWN - 1],
                profile->seconds / (double)ranks_in(profile, run) * HOT_ON_A_RANK_PERCENT / 100);
}

static struct table *add_breakdown(const struct profile *profile, const struct run *run,
                                   struct report *report, const struct breakdown_table *kind,
                                   struct breakdown *breakdown)
{
    struct table *table =
        report_add_table(report, kind->name, kind->title, time_columns, COUNT_OF(time_columns));
    bool with_work = run->counted_exactly && profile_filter_keeps_work(&run->request->filter);
    if (with_work)
        work_add_columns(table, false);
    size_t first_label = table->columns.count;
    for (const struct column *label = kind->labels; label->key; label++)
        table_add_column(table, *label);
    breakdown_sort(breakdown);
    double hot = hot_threshold(profile, run, breakdown);
    /* In a flat profile no row is large, and the top ones are still worth seeing. */
    bool flat = breakdown->rows.count > FLAT_PROFILE_ROWS &&
                percent_of(seconds_in(breakdown), profile->seconds) > 50;
    ARRAY_FOR_EACH(row, breakdown->rows) {
        struct imbalance ranks =
            imbalance_of(row->most_on_a_rank, row->ranked_seconds, ranks_in(profile, run));
        double percent = percent_of(row->seconds, profile->seconds);
        double in_ranks = run->has_ranks ? row->ranked_seconds : row->seconds;
        /* Not for a process that has only a few samples, or a small part of the row. */
        bool threaded =
            row->threaded &&
            row->threaded_seconds >=
                fmax(NOTICEABLE_SECONDS, row->seconds / (double)ranks_in(profile, run) / 4);
        struct cell cells[COUNT_OF(time_columns) + WORK_COLUMN_COUNT + MOST_LABEL_COLUMNS] = {
            cell_number(percent),
            cell_number(in_ranks / (double)ranks_in(profile, run)),
            cell_if(percent_of(row->seconds - in_ranks, profile->seconds) >= SMALLEST_SHOWN_PERCENT,
                    row->seconds - in_ranks),
            cell_number(row->seconds),
            cell_if(!isnan(ranks.seconds), row->most_on_a_rank),
            cell_number(ranks.seconds),
            cell_number(ranks.percent),
            cell_if(!isnan(ranks.seconds), row->slowest_rank),
            cell_if(threaded, row->threads.seconds),
            cell_if(threaded, row->threads.percent),
            cell_if(threaded, row->slowest_thread),
        };
        if (percent < run->request->filter.threshold)
            break;
        if (with_work)
            work_fill_cells(&row->work, cells + COUNT_OF(time_columns));
        kind->label(profile, row->key, cells + first_label);
        size_t place = table_row_count(table);
        bool large = place < ROWS_SHOWN &&
                     (percent >= SMALLEST_SHOWN_PERCENT || (flat && place < ROWS_SHOWN / 2));
        bool computes = percent_of(row->work.flops, profile->flops) >= NOTICEABLE_PERCENT &&
                        profile->flops >= NOTICEABLE_FLOPS;
        table_add_row(table,
                      computes || (profile->samples > 0 && (large || row->most_on_a_rank >= hot)),
                      cells);
    }
    return table;
}

static void label_group(const struct profile *profile, uint32_t key, struct cell *cells)
{
    cells[0] = cell_text(profile->group_names.strings.items[key]);
}

static void label_function(const struct profile *profile, uint32_t key, struct cell *cells)
{
    const struct profile_function *function = &profile->functions.items[key];
    label_group(profile, function->group, cells);
    cells[1] = cell_text(function->name);
    cells[2] = cell_text(function->module);
    cells[3] = cell_text(function->symbol);
}

static void label_line(const struct profile *profile, uint32_t key, struct cell *cells)
{
    const struct profile_line *line = &profile->lines.items[key];
    cells[0] = cell_text(line->file);
    cells[1] = cell_number(line->line);
    cells[2] = cell_text(profile->functions.items[line->function].name);
    cells[3] = cell_text(line->inlined);
    cells[4] = cell_text(
        profile->group_names.strings.items[profile->functions.items[line->function].group]);
}

static void add_breakdowns(struct profile *profile, const struct run *run, struct report *report)
{
    static const struct breakdown_table groups = {
        "groups", "CPU time by group", {{"group", "Group", COLUMN_NAME}}, label_group};
    static const struct breakdown_table functions = {"functions",
                                                     "CPU time by function",
                                                     {{"group", "Group", COLUMN_NAME},
                                                      {"function", "Function", COLUMN_NAME},
                                                      {"module", NULL, COLUMN_NAME},
                                                      {"symbol", NULL, COLUMN_NAME}},
                                                     label_function};
    static const struct breakdown_table lines = {"lines",
                                                 "CPU time by source line",
                                                 {{"file", "File", COLUMN_PATH},
                                                  {"line", "Line", COLUMN_ID},
                                                  {"function", "Function", COLUMN_NAME},
                                                  {"inlined_function", "Inlined", COLUMN_NAME},
                                                  {"group", NULL, COLUMN_NAME}},
                                                 label_line};

    struct table *table = add_breakdown(profile, run, report, &groups, &profile->by_group);
    table_set_note(
        table, "USER is the program's own code. A library that fits no group has its own name.");
    table = add_breakdown(profile, run, report, &functions, &profile->by_function);
    table_set_note(table, "%s",
                   ranks_in(profile, run) > 1 ? "Seconds: mean over ranks. Imb.: the slowest rank "
                                                "less the mean; 100% if one rank does it all."
                                              : "Time in the function itself, not in its callees. "
                                                "Thread imb.: 100% if one thread does it all.");
    table = add_breakdown(profile, run, report, &lines, &profile->by_line);
    table_set_note(
        table, "The innermost source line of each sample. For an MPI call, the line that made it.");
    double with_lines = seconds_in(&profile->by_line);
    double system = profile->by_class[INSTRUCTION_UNKNOWN];
    double without = percent_of(profile->sampled_seconds - system - with_lines, profile->seconds);
    if (without >= NOTICEABLE_PERCENT) {
        table_set_note(table,
                       "%.0f%% of the time is in code with no line information. Build it with -g, "
                       "or install its debug files.",
                       without);
        table->in_summary = true;
    }
}

struct class_row {
    double seconds;
    instruction_class class;
};

static void add_instructions(const struct profile *profile, struct report *report)
{
    static const struct column columns[] = {
        {"percent", "Time", COLUMN_PERCENT},  {"total_seconds", NULL, COLUMN_SECONDS},
        {"kind", "Instruction", COLUMN_TEXT}, {"precision", "Precision", COLUMN_TEXT},
        {"width", "Width", COLUMN_TEXT},
    };
    static const char *const precisions[8] = {"FP64", "FP32", "FP16", "BF16", "x87"};
    static const char *const widths[8] = {NULL,      "64-bit", "128-bit", "256-bit",
                                          "512-bit", "SVE",    "tile"};
    static const char *const kinds[] = {"kernel or unknown", "other", "memory", "vector FP"};
    struct table *table = report_add_table(
        report, "instructions", "CPU time by kind of instruction", columns, COUNT_OF(columns));
    table_set_note(table, "A share of sampled time, not a count of instructions or FLOPs.");
    struct class_row rows[INSTRUCTION_CLASS_COUNT];
    for (int i = 0; i < INSTRUCTION_CLASS_COUNT; i++)
        rows[i] = (struct class_row){profile->by_class[i], (instruction_class)i};
    qsort(rows, COUNT_OF(rows), sizeof *rows, compare_descending);
    for (const struct class_row *row = rows; row < rows + COUNT_OF(rows) && row->seconds > 0;
         row++) {
        bool is_float = class_kind(row->class) == INSTRUCTION_FLOAT;
        double percent = percent_of(row->seconds, profile->sampled_seconds);
        struct cell cells[COUNT_OF(columns)] = {
            cell_number(percent),
            cell_number(row->seconds),
            cell_text(is_float && class_width(row->class) == WIDTH_SCALAR
                          ? "scalar FP"
                          : kinds[class_kind(row->class)]),
            cell_text(is_float ? precisions[class_precision(row->class)] : NULL),
            cell_text(is_float ? widths[class_width(row->class)] : NULL),
        };
        table_add_row(table, percent >= SMALLEST_SHOWN_PERCENT / 2, cells);
    }
}

static const char *method_names(const struct profile *profile, struct report *report)
{
    static const char *const names[] = {NULL, "the CPU clock", "cycles", "CPU timers"};
    string_list used = {0};
    for (size_t method = 1; method < COUNT_OF(names); method++)
        if (profile->methods >> method & 1)
            ARRAY_PUSH(used, names[method]);
    const char *joined = join_briefly(report, &used, SIZE_MAX);
    ARRAY_FREE(used);
    return joined;
}

static void warn_of_unsampled(const struct profile *profile, const struct run *run,
                              struct report *report)
{
    string_list reasons = {0};
    const char *fix = "";
    ARRAY_FOR_EACH(note, run->notes) {
        if (equals(note->topic, TOPIC_NOT_SAMPLED))
            ARRAY_PUSH(reasons, note->reason);
        if (equals(note->topic, TOPIC_SAMPLER) && *note->fix)
            fix = report_string(report, " Perf events see more: %s.", note->fix);
    }
    double percent = percent_of(profile->unsampled_seconds, profile->seconds);
    if (reasons.count)
        report_warn(report, "Not sampled: %s. That and other gaps are %.0f%% of the CPU time.%s",
                    join_briefly(report, &reasons, 3), fmax(percent, 0), fix);
    else if (percent >= NOTICEABLE_PERCENT && profile->unsampled_seconds >= NOTICEABLE_SECONDS)
        report_warn(
            report,
            "%.0f%% of the CPU time was not sampled: it was in lost samples, in threads or "
            "processes too "
            "short for a sample, or in programs that cannot be watched, such as setuid ones.%s",
            percent, fix);
    ARRAY_FREE(reasons);
}

static void describe_sampling(const struct profile *profile, const struct run *run,
                              struct report *report)
{
    double truncated = percent_of(profile->truncated_seconds, profile->sampled_seconds);
    double failed = percent_of(profile->unwind_failed_seconds, profile->sampled_seconds);
    const char *source = method_names(profile, report);
    const struct run_note *fallback = run_find_note(run, TOPIC_SAMPLER),
                          *none = run_find_note(run, TOPIC_NOT_SAMPLED);
    const char *why_none = none ? none->reason
                           : profile->unsampled_seconds < NOTICEABLE_SECONDS
                               ? "the job used too little CPU time for a sample"
                               : "the sampler could not follow the job";
    enum status counts = profile->methods ? STATUS_MEASURED : STATUS_UNAVAILABLE;
    enum status shares = profile->sampled_seconds > 0 ? STATUS_MEASURED : STATUS_UNAVAILABLE;
    const struct job_metric metrics[] = {
        {"samples.count", "samples", counts, profile->samples, source, why_none, NULL},
        {"samples.lost", "samples", counts, profile->lost_samples, source, why_none, NULL},
        {"samples.truncated_percent", "%", shares, truncated, source, why_none, NULL},
        {"samples.unwind_failed_percent", "%", shares, failed, source, why_none, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        report_add_metric(report, &metrics[i]);

    if (profile->samples > 0)
        report_summarize(
            report, "Samples", "%s by %s, %s lost; stacks: %.1f%% [truncated], %.1f%% not unwound",
            quantity_count(profile->samples).text, source,
            quantity_count(profile->lost_samples).text, fmax(truncated, 0), fmax(failed, 0));
    else
        report_summarize(report, "Samples", "none: %s", why_none);
    if (fallback && profile->methods >> REC__SAMPLER__METHOD__TIMER & 1)
        report_summarize(report, "", "Timers were used because %s.", fallback->reason);
    warn_of_unsampled(profile, run, report);
}

static void describe_filter(const struct profile *profile, const struct profile_filter *filter,
                            struct report *report)
{
    AUTO_TEXT struct text words = {0};
    if (filter->ranks)
        text_printf(&words, ", ranks %s", filter->ranks);
    if (filter->function)
        text_printf(&words, ", stacks through \"%s\"", filter->function);
    if (filter->from > 0)
        text_printf(&words, ", from %g s", filter->from);
    if (filter->to > 0)
        text_printf(&words, ", up to %g s", filter->to);
    if (words.length)
        report_summarize(report, "Filter", "the CPU profile covers only%s: %s s", words.bytes + 1,
                         quantity_real(profile->seconds).text);
    if (words.length && !(profile->seconds > 0))
        report_warn(report, "No sample matches the filter:%s.", words.bytes + 1);
}

void profile_report(void *state, struct run *run, struct report *report)
{
    struct profile *profile = state;
    describe_sampling(profile, run, report);
    describe_filter(profile, &run->request->filter, report);
    profile_add_waiting(profile, run, report);
    add_breakdowns(profile, run, report);
    add_instructions(profile, report);
    profile_add_call_tables(profile, run, report);
    if (profile->by_actor)
        ARRAY_PUSH(report->tables, TAKE(profile->by_actor));
    if (!profile_is_filtered(&run->request->filter))
        profile_observe(profile, run, report);
}
