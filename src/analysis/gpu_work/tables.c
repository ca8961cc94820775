#include "analysis/gpu_work/totals.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

#define KERNELS_SHOWN 8
#define ROWS_SHOWN 16
#define GIGA 1e9

typedef ARRAY(struct cell) cell_list;

static const char *status_of(const struct gpu_work *work)
{
    static const char *const names[BASES] = {"not covered", "estimated", "counted", "counted"};
    enum basis commonest = BASIS_NONE;
    for (enum basis basis = 0; basis < BASES; basis++)
        if (work->seconds_by_basis[basis] > work->seconds_by_basis[commonest])
            commonest = basis;
    return names[commonest];
}

static const char *main_arithmetic(const struct gpu_work *work, struct report *report)
{
    int most = 0;
    for (int kind = 0; kind < ARITHMETIC_KINDS; kind++)
        if (work->amounts[kind].estimate.value > work->amounts[most].estimate.value)
            most = kind;
    return work->amounts[most].estimate.value > 0
               ? report_string(report, "%s%s", arithmetic[most].precision,
                               most < VECTOR_KINDS ? "" : " T")
               : NULL;
}

static struct cell sum_of_kinds(const struct gpu_work *work, int first, int end, int step)
{
    double sum = NAN;
    for (int i = first; i < end; i += step) {
        double part = amount_value(&work->amounts[i]);
        sum = isnan(sum) ? part : isnan(part) ? sum : sum + part;
    }
    return cell_number(sum);
}

/* The columns that every table of work ends with. */
static void add_work_columns(struct table *table, const struct gpu_totals *totals)
{
    struct amount flops = work_flops(&totals->job, NULL);
    bool any = !isnan(amount_value(&flops));
    const struct column columns[] = {
        {"launches", "Launches", COLUMN_COUNT},
        {"seconds", "Time\ns", COLUMN_SECONDS},
        {"percent", "Time", COLUMN_PERCENT},
        {"mainly", any ? "Mainly" : NULL, COLUMN_TEXT},
        {"gflops_per_second", any ? "GFLOP/s" : NULL, COLUMN_REAL},
        {"intensity", any ? "FLOP\n/B" : NULL, COLUMN_REAL},
        {"coverage", any ? "FLOPs" : NULL, COLUMN_TEXT},
        {"flops", NULL, COLUMN_COUNT},
        {"flops_low", NULL, COLUMN_COUNT},
        {"flops_high", NULL, COLUMN_COUNT},
        {"tensor_flops", NULL, COLUMN_COUNT},
        {"add_flops", NULL, COLUMN_COUNT},
        {"multiply_flops", NULL, COLUMN_COUNT},
        {"fma_flops", NULL, COLUMN_COUNT},
        {"int8_ops", NULL, COLUMN_COUNT},
        {"dram_bytes", NULL, COLUMN_BYTES},
        {"fp64_instruction_percent", NULL, COLUMN_PERCENT},
    };
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        table_add_column(table, columns[i]);
    for (int i = 0; i < GPU_PRECISIONS; i++)
        table_add_column(table, (struct column){gpu_precisions[i], NULL, COLUMN_COUNT});
    for (size_t i = 0; i < totals->metrics.names.strings.count; i++)
        if (totals->metrics.about[i].asked)
            table_add_column(
                table, (struct column){totals->metrics.names.strings.items[i], NULL, COLUMN_REAL});
}

static double asked_value(const struct gpu_totals *totals, const struct gpu_work *work,
                          size_t number)
{
    const struct amount *amount = &work->amounts[number];
    return amount_value(amount) / (totals->metrics.about[number].adds_up ? 1 : amount->seconds);
}

static void add_work_cells(cell_list *cells, const struct gpu_totals *totals,
                           const struct gpu_work *work, struct report *report)
{
    const struct amount *amounts = work->amounts;
    struct amount flops = work_flops(work, NULL);
    double total = amount_value(&flops);
    const struct cell fixed[] = {
        cell_number(work->launches),
        cell_if(work->seconds > 0, work->seconds),
        cell_if(work->seconds > 0, 100 * work->seconds / totals->job.seconds),
        cell_text(main_arithmetic(work, report)),
        cell_number(total / work->seconds / GIGA),
        cell_number(gpu_work_intensity(work)),
        cell_text(status_of(work)),
        cell_number(total),
        cell_if(!isnan(total), flops.estimate.low),
        cell_if(!isnan(total), flops.estimate.high),
        sum_of_kinds(work, FP64_TENSOR, INT8_TENSOR, 1),
        sum_of_kinds(work, FIRST_OPERATION, FIRST_GUESS, 3),
        sum_of_kinds(work, FIRST_OPERATION + 1, FIRST_GUESS, 3),
        sum_of_kinds(work, FIRST_OPERATION + 2, FIRST_GUESS, 3),
        cell_number(amount_value(&amounts[INT8_TENSOR])),
        sum_of_kinds(work, DRAM_READ, DRAM_WRITTEN + 1, 1),
        cell_number(100 * amount_value(&amounts[FP64_INSTRUCTIONS]) /
                    amount_value(&amounts[ALL_INSTRUCTIONS])),
    };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        ARRAY_PUSH(*cells, fixed[i]);
    for (int i = 0; i < GPU_PRECISIONS; i++) {
        flops = work_flops(work, gpu_precisions[i]);
        ARRAY_PUSH(*cells, cell_number(amount_value(&flops)));
    }
    for (size_t i = 0; i < totals->metrics.names.strings.count; i++)
        if (totals->metrics.about[i].asked)
            ARRAY_PUSH(*cells, cell_number(asked_value(totals, work, i)));
}

static int by_time(const void *left, const void *right)
{
    const struct work_row *a = *(struct work_row *const *)left,
                          *b = *(struct work_row *const *)right;
    return COMPARE(b->work.seconds, a->work.seconds) ?: strcmp(a->name, b->name);
}

static int by_number(const void *left, const void *right)
{
    const struct work_row *a = *(struct work_row *const *)left,
                          *b = *(struct work_row *const *)right;
    return COMPARE(fmax(a->number, -1), fmax(b->number, -1)) ?: strcmp(a->name, b->name);
}

struct work_table {
    const char *name, *title;
    /* As many as there are of: the row's name, its number, its idle time and its UUID. */
    struct column columns[4];
    int (*order)(const void *, const void *);
    size_t shown;
};

static struct table *add_work_table(const struct work_table *kind, struct work_rows *rows,
                                    const struct gpu_totals *totals, const struct run *run,
                                    struct report *report)
{
    size_t own_columns = 0;
    while (own_columns < COUNT_OF(kind->columns) && kind->columns[own_columns].key)
        own_columns++;
    struct table *table =
        report_add_table(report, kind->name, kind->title, kind->columns, own_columns);
    add_work_columns(table, totals);
    ARRAY_SORT(rows->rows, kind->order);
    cell_list cells = {0};
    ARRAY_FOR_EACH(row, rows->rows) {
        const struct cell own[] = {cell_text((*row)->name), cell_number((*row)->number),
                                   cell_number(fmax(run->wall_seconds - (*row)->busy_seconds, 0)),
                                   cell_text((*row)->uuid)};
        cells.count = 0;
        for (size_t i = 0; i < own_columns; i++)
            ARRAY_PUSH(cells, own[i]);
        add_work_cells(&cells, totals, &(*row)->work, report);
        table_add_row(table, table_row_count(table) < kind->shown, cells.items);
    }
    ARRAY_FREE(cells);
    return table;
}

static void add_flops_table(const struct gpu_totals *totals, const struct run *run,
                            struct report *report)
{
    static const struct column columns[] = {
        {"precision", "Precision", COLUMN_TEXT},
        {"unit", "Unit", COLUMN_TEXT},
        {"gflops", "GFLOP", COLUMN_REAL},
        {"uncertainty_percent", "Within", COLUMN_PERCENT},
        {"gflops_per_second", "GFLOP/s", COLUMN_REAL},
        {"peak_percent", "Of\npeak", COLUMN_PERCENT},
        {"add_percent", "Add", COLUMN_PERCENT},
        {"multiply_percent", "Mul", COLUMN_PERCENT},
        {"fma_percent", "FMA", COLUMN_PERCENT},
        {"peak_gflops_per_second", NULL, COLUMN_REAL},
    };
    struct table *table =
        report_add_table(report, "gpu_flops", "GPU FLOPs by precision", columns, COUNT_OF(columns));
    for (int kind = 0; totals->clients && kind < ARITHMETIC_KINDS; kind++) {
        const struct estimate *estimate = &totals->job.amounts[kind].estimate;
        double value = amount_value(&totals->job.amounts[kind]), peak = totals_peak(totals, kind);
        double rate = value / run->wall_seconds, shares[3] = {NAN, NAN, NAN};
        for (int i = 0; kind < VECTOR_KINDS && i < 3; i++)
            shares[i] =
                100 * amount_value(&totals->job.amounts[FIRST_OPERATION + 3 * kind + i]) / value;
        double margin = fmax(estimate->high - value, value - estimate->low);
        table_add_row(table, value > 0,
                      (struct cell[]){cell_text(arithmetic[kind].precision),
                                      cell_text(arithmetic[kind].unit), cell_number(value / GIGA),
                                      cell_if(margin > 0, 100 * margin / value),
                                      cell_number(rate / GIGA), cell_number(100 * rate / peak),
                                      cell_number(shares[0]), cell_number(shares[1]),
                                      cell_number(shares[2]), cell_number(peak / GIGA)});
    }
    if (totals->gpus.rows.count)
        table_set_note(
            table,
            "Rates are over the whole run, and the peak is the dense one at %u MHz. This "
            "is executed work, with padding and recomputation, so it is not a model's MFU.",
            totals->gpus.rows.items[0]->clock_mhz);
}

static void add_copies_table(const struct gpu_totals *totals, struct report *report)
{
    static const char *const directions[COPY_KINDS] = {"to the GPU", "to the host",
                                                       "within the GPU", "to another GPU"};
    static const struct column columns[] = {{"direction", "Direction", COLUMN_TEXT},
                                            {"copies", "Copies", COLUMN_COUNT},
                                            {"bytes", "Bytes", COLUMN_BYTES},
                                            {"seconds", "Time\ns", COLUMN_SECONDS},
                                            {"gigabytes_per_second", "GB/s", COLUMN_REAL}};
    struct table *table =
        report_add_table(report, "gpu_copies", "GPU copies", columns, COUNT_OF(columns));
    for (int i = 0; totals->clients && i < COPY_KINDS; i++) {
        const struct copy_total *copies = &totals->copies[i];
        table_add_row(table, copies->seconds > totals->job.seconds / 20,
                      (struct cell[]){cell_text(directions[i]), cell_number(copies->count),
                                      cell_number(copies->bytes), cell_number(copies->seconds),
                                      cell_number(copies->bytes / copies->seconds / GIGA)});
    }
}

static void add_asked_table(const struct gpu_totals *totals, struct report *report)
{
    static const struct column columns[] = {{"name", "Metric", COLUMN_NAME},
                                            {"value", "Value", COLUMN_REAL},
                                            {"unit", "Unit", COLUMN_TEXT}};
    struct table *table =
        report_add_table(report, "gpu_counters", "GPU counters", columns, COUNT_OF(columns));
    for (size_t i = 0; i < totals->metrics.names.strings.count; i++) {
        const char *name = totals->metrics.names.strings.items[i];
        const struct cell *metric = report_find_metric(report, name);
        if (totals->metrics.about[i].asked && metric)
            table_add_row(
                table, true,
                (struct cell[]){cell_text(name), metric[METRIC_VALUE], metric[METRIC_UNIT]});
    }
}

void gpu_work_report_tables(struct gpu_totals *totals, const struct run *run, struct report *report)
{
    const struct column host = {"host", "Host", COLUMN_NAME},
                        idle = {"idle_seconds", "Idle\ns", COLUMN_SECONDS};
    const struct work_table kinds[] = {
        {"gpu_kernels", "GPU kernels", {{"kernel", "Kernel", COLUMN_NAME}}, by_time, KERNELS_SHOWN},
        {"gpu_graphs",
         "CUDA graphs",
         {{"host", NULL, COLUMN_NAME}, {"kernels", "Kernels", COLUMN_REAL}},
         by_time,
         KERNELS_SHOWN / 2},
        {"gpu_work",
         "Work by GPU",
         {host, {"gpu", "GPU", COLUMN_ID}, idle, {"uuid", NULL, COLUMN_TEXT}},
         by_number,
         totals->gpus.rows.count > 1 ? ROWS_SHOWN : 0},
        {"gpu_ranks",
         "GPU work by rank",
         {host, {"rank", "Rank", COLUMN_ID}, idle},
         by_number,
         totals->ranks.rows.count > totals->gpus.rows.count ? ROWS_SHOWN : 0},
    };
    struct work_rows *rows[] = {&totals->kernels, &totals->graphs, &totals->gpus, &totals->ranks};
    add_flops_table(totals, run, report);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct table *table = add_work_table(&kinds[i], rows[i], totals, run, report);
        if (i == 0 && table_row_count(table))
            table_set_note(table, "Rates are over each kernel's own time. T marks tensor work.");
    }
    add_copies_table(totals, report);
    add_asked_table(totals, report);
    if (totals->timeline)
        ARRAY_PUSH(report->tables, TAKE(totals->timeline));
}
