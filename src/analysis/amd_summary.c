#include "analysis/amd_summary.h"

#include "analysis/gpu_flops.h"
#include "analysis/run.h"
#include "base/text.h"
#include "table/quantity.h"

#include <math.h>
#include <string.h>

#define GPUS_SHOWN 16
#define INSTRUCTIONS "gpu.instructions."

/* Totals start zeroed, as unavailable. A GPU that was only glanced at and found idle, as by
 * rocminfo, does not spoil them for the passes that it never reached. */
static void add_counts(struct count *totals, const struct count *counts, size_t count)
{
    bool idle = true;
    for (size_t i = 0; i < count; i++)
        idle &= counts[i].value == 0;
    for (size_t i = 0; i < count; i++) {
        bool first = totals[i].coverage == 0 && totals[i].weight == 0;
        if (counts[i].coverage > 0 || !idle)
            totals[i] = first ? counts[i] : count_add(totals[i], counts[i]);
    }
}

void amd_summary_add(struct amd_summary *summary, const struct device_counts *device,
                     const char *also_defined, const struct count *counts, const char *host,
                     uint32_t gpu)
{
    size_t index = 0;
    while (index < summary->kinds.count &&
           !amd_model_fits(&summary->kinds.items[index].model, device))
        index++;
    if (index == summary->kinds.count) {
        struct amd_kind kind = {0};
        if (amd_model_open(&kind.model, device, also_defined, &summary->failure) < 0) {
            amd_model_free(&kind.model);
            summary->gap = summary->failure.message;
            return;
        }
        kind.totals = xcalloc(device->columns.count, sizeof *kind.totals);
        ARRAY_PUSH(summary->kinds, kind);
    }
    struct amd_kind *kind = &summary->kinds.items[index];
    add_counts(kind->totals, counts, device->columns.count);
    ARRAY_PUSH(summary->rows, {host, device->label, gpu, device->samples, device->active_samples,
                               index, amd_model_evaluate(&kind->model, counts, NAN)});
}

void amd_summary_add_peak(struct amd_summary *summary, enum amd_memory memory, double bytes)
{
    if (!isnan(bytes))
        ARRAY_PUSH(summary->peaks[memory], bytes);
}

void amd_summary_free(struct amd_summary *summary)
{
    ARRAY_FOR_EACH(kind, summary->kinds) {
        amd_model_free(&kind->model);
        free(kind->totals);
    }
    ARRAY_FOR_EACH(row, summary->rows)
        free(row->values);
    for (size_t i = 0; i < MEMORY_KINDS; i++)
        ARRAY_FREE(summary->peaks[i]);
    ARRAY_FREE(summary->kinds);
    ARRAY_FREE(summary->rows);
}

static double number_of(const struct amd_model *model, const struct value *values, const char *name)
{
    int place = amd_model_find(model, name);
    return place < 0 ? NAN : values[place].number;
}

static struct value unavailable(const char *reason)
{
    return (struct value){.number = NAN, .status = STATUS_UNAVAILABLE, .reason = reason};
}

/* One for each metric of the first kind. */
static struct value *evaluate_totals(const struct amd_summary *summary, double seconds)
{
    const struct amd_kind *first = summary->kinds.items;
    const struct selection *metrics = &first->model.metrics;
    struct value *totals = amd_model_evaluate(&first->model, first->totals, seconds);
    for (const struct amd_kind *kind = first + 1; kind < first + summary->kinds.count; kind++) {
        AUTO_FREE struct value *values = amd_model_evaluate(&kind->model, kind->totals, seconds);
        for (size_t i = 0; i < metrics->count; i++) {
            int place = amd_model_find(&kind->model, metrics->items[i]->full_name);
            if (place < 0 || !metric_adds_up(metrics->items[i]))
                totals[i] = unavailable("the GPUs differ in their chips or counters");
            else if (metrics->items[i]->absent)
                totals[i] = values[place];
            else if (!kind->model.metrics.items[place]->absent)
                totals[i] = value_add(totals[i], values[place]);
        }
    }
    for (size_t i = 0; i < metrics->count; i++) {
        if (summary->gap) {
            totals[i] = unavailable(summary->gap);
        } else if (summary->doubt && totals[i].status != STATUS_UNAVAILABLE) {
            totals[i].status = STATUS_ESTIMATED;
            totals[i].reason = totals[i].coverage < 1 ? totals[i].reason : summary->doubt;
        }
    }
    return totals;
}

static void add_metrics(const struct amd_summary *summary, const struct value *totals,
                        struct report *report)
{
    static const struct column columns[] = {
        {"metric", "Metric", COLUMN_TEXT},
        {"value", "Value", COLUMN_REAL},
        {"unit", "Unit", COLUMN_TEXT},
        {"status", "Status", COLUMN_TEXT},
        {"coverage_percent", "Counted", COLUMN_PERCENT},
        {"reason", NULL, COLUMN_NAME},
        {"description", NULL, COLUMN_NAME},
    };
    struct table *table =
        report_add_table(report, "amd_counters", "AMD GPU counters", columns, COUNT_OF(columns));
    table_set_note(table, "Totals for whole GPUs. A counter that had to take turns is scaled up "
                          "from the time that it was counted.");
    const struct amd_model *model = &summary->kinds.items[0].model;
    for (size_t i = 0; i < model->metrics.count; i++) {
        const struct metric *metric = model->metrics.items[i];
        struct value value = totals[i];
        bool available = value.status != STATUS_UNAVAILABLE;
        bool flops = starts_with(metric->name, "gpu.flops.");
        if (!available && !flops && i >= model->asked_count)
            continue;
        const char *how = available && value.coverage < 1
                              ? report_string(report, "%s (counted %.1f%% of the time)",
                                              value.reason, value.coverage * 100)
                              : value.reason;
        gpu_add_metric(report,
                       &(struct job_metric){metric->full_name, metric->unit, value.status,
                                            value.number, summary->source, how, summary->fix});
        bool featured = !starts_with(metric->name, INSTRUCTIONS) &&
                        (flops ? value.number > 0 && metric->usage != USAGE_RATE : !summary->gap);
        table_add_row(table, featured,
                      (struct cell[]){cell_text(metric->full_name), cell_number(value.number),
                                      cell_text(*metric->unit ? metric->unit : NULL),
                                      cell_text(status_name(value.status)),
                                      cell_if(available, value.coverage * 100),
                                      cell_text(value.reason), cell_text(metric->description)});
    }
}

static bool is_vector_kind(const char *kind)
{
    static const char *const starts[] = {"fp", "bf", "int", "mfma"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(kind, starts[i]))
            return true;
    return false;
}

static void add_instructions(const struct amd_model *model, const struct value *totals,
                             struct report *report)
{
    static const struct column columns[] = {
        {"kind", "Kind", COLUMN_TEXT},
        {"instructions", "Instructions", COLUMN_COUNT},
        {"percent_of_valu", "Of\nVALU", COLUMN_PERCENT},
        {"percent_of_total", "Of\nall", COLUMN_PERCENT},
        {"status", "Status", COLUMN_TEXT},
    };
    struct table *table = report_add_table(report, "amd_instructions", "AMD GPU instructions",
                                           columns, COUNT_OF(columns));
    table_set_note(table, "An instruction counts once for a wavefront of 64 threads.");
    double valu = number_of(model, totals, INSTRUCTIONS "valu");
    double all = number_of(model, totals, INSTRUCTIONS "total");
    for (size_t i = 0; i < model->metrics.count; i++) {
        const struct metric *metric = model->metrics.items[i];
        double count = totals[i].number;
        if (!starts_with(metric->name, INSTRUCTIONS) || !metric_adds_up(metric) || isnan(count))
            continue;
        const char *kind = metric->name + strlen(INSTRUCTIONS);
        table_add_row(table, count > 0,
                      (struct cell[]){cell_text(kind), cell_number(count),
                                      cell_if(is_vector_kind(kind), 100 * count / valu),
                                      cell_number(100 * count / all),
                                      cell_text(status_name(totals[i].status))});
    }
}

static void add_devices(const struct amd_summary *summary, struct report *report)
{
    static const struct column columns[] = {
        {"host", "Host", COLUMN_NAME},
        {"gpu", "GPU", COLUMN_ID},
        {"counter_set", NULL, COLUMN_TEXT},
        {"active_samples", "Active\nsamples", COLUMN_COUNT},
        {"idle_samples", "Idle\nsamples", COLUMN_COUNT},
        {INSTRUCTIONS "total", "Instructions", COLUMN_COUNT},
        {INSTRUCTIONS "valu", NULL, COLUMN_COUNT},
        {INSTRUCTIONS "fp64", "FP64\ninstructions", COLUMN_COUNT},
        {INSTRUCTIONS "fp64.percent_of_valu", "FP64 of\nVALU", COLUMN_PERCENT},
        {"gpu.flops.fp64", NULL, COLUMN_COUNT},
        {"gpu.flops.total", "FLOPs", COLUMN_COUNT},
    };
    enum { FIRST_METRIC = 5 };
    struct table *table =
        report_add_table(report, "amd_gpus", "Counts by AMD GPU", columns, COUNT_OF(columns));
    ARRAY_FOR_EACH(row, summary->rows) {
        struct cell cells[COUNT_OF(columns)] = {
            cell_text(row->host), cell_number(row->gpu), cell_text(row->label),
            cell_number(row->active_samples), cell_number(row->samples - row->active_samples)};
        for (size_t i = FIRST_METRIC; i < COUNT_OF(columns); i++)
            cells[i] = cell_number(
                number_of(&summary->kinds.items[row->kind].model, row->values, columns[i].key));
        table_add_row(table, summary->rows.count > 1 && table_row_count(table) < GPUS_SHOWN, cells);
    }
}

static void add_peaks(const struct amd_summary *summary, struct report *report)
{
    static const struct column columns[] = {
        {"memory", "Memory", COLUMN_TEXT},
        {"of_each", "Of each", COLUMN_TEXT},
        {"count", "Count", COLUMN_COUNT},
        {"least_bytes", "Least", COLUMN_BYTES},
        {"most_bytes", "Most", COLUMN_BYTES},
        {"mean_bytes", "Mean", COLUMN_BYTES},
        {"deviation_bytes", "Standard\ndeviation", COLUMN_BYTES},
        {"total_bytes", "Total", COLUMN_BYTES},
    };
    static const char *const names[MEMORY_KINDS][2] = {[MEMORY_RESIDENT] = {"resident", "rank"},
                                                       [MEMORY_VRAM] = {"vram", "GPU"},
                                                       [MEMORY_GTT] = {"gtt", "GPU"}};
    struct table *table = report_add_table(report, "high_water_marks", "Memory high-water marks",
                                           columns, COUNT_OF(columns));
    for (size_t i = 0; i < MEMORY_KINDS; i++) {
        double count = (double)summary->peaks[i].count, least = NAN, most = NAN, total = 0;
        double squares = 0;
        ARRAY_FOR_EACH(peak, summary->peaks[i]) {
            least = fmin(least, *peak);
            most = fmax(most, *peak);
            total += *peak;
        }
        ARRAY_FOR_EACH(peak, summary->peaks[i])
            squares += pow(*peak - total / count, 2);
        if (count > 0)
            table_add_row(table, summary->rows.count,
                          (struct cell[]){
                              cell_text(names[i][0]), cell_text(names[i][1]), cell_number(count),
                              cell_number(least), cell_number(most), cell_number(total / count),
                              cell_number(sqrt(squares / fmax(count - 1, 1))), cell_number(total)});
    }
}

static void summarize(const struct amd_summary *summary, const struct value *totals,
                      struct report *report)
{
    string_list labels = {0};
    double samples = 0, active = 0;
    ARRAY_FOR_EACH(row, summary->rows) {
        add_distinct(&labels, row->label);
        samples += row->samples;
        active += row->active_samples;
    }
    AUTO_TEXT struct text line = {0};
    text_printf(&line, "set %s; %s sample%s, %s active and %s idle",
                join_briefly(report, &labels, 3), quantity_count(samples).text, plural(samples),
                quantity_count(active).text, quantity_count(samples - active).text);
    ARRAY_FREE(labels);
    const struct amd_model *model = &summary->kinds.items[0].model;
    for (int bits = 64; bits >= 16; bits /= 2) {
        AUTO_FREE char *of_valu = xasprintf(INSTRUCTIONS "fp%d.percent_of_valu", bits);
        AUTO_FREE char *of_all = xasprintf(INSTRUCTIONS "fp%d.percent_of_total", bits);
        double valu = number_of(model, totals, of_valu), all = number_of(model, totals, of_all);
        if (isfinite(valu + all))
            text_printf(&line, "; FP%d is %.2f%% of VALU and %.2f%% of all instructions", bits,
                        valu, all);
    }
    report_summarize(report, "AMD GPU", "%s", line.bytes);
}

void amd_summary_report(const struct amd_summary *summary, double seconds, struct report *report)
{
    if (summary->gap)
        report_summarize(report, "AMD GPU", "not counted: %s%s%s", summary->gap,
                         summary->fix && *summary->fix ? "; " : "", summary->fix ?: "");
    else if (summary->doubt)
        report_warn(report, "AMD GPU counts are estimates: %s.", summary->doubt);
    if (summary->kinds.count) {
        AUTO_FREE struct value *totals = evaluate_totals(summary, seconds);
        summarize(summary, totals, report);
        add_metrics(summary, totals, report);
        add_instructions(&summary->kinds.items[0].model, totals, report);
        add_devices(summary, report);
    } else if (summary->missed_work || !report_has_metric(report, "gpu.flops.total")) {
        gpu_flops_explain(report, summary->gap, summary->fix);
    }
    add_peaks(summary, report);
}
