/* The job's exactly counted work: its metrics, and its tables by kind of FLOP and by rank. */
#include "analysis/run.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>

#define GAPS_SHOWN 3
#define RANKS_SHOWN 8

struct rank_work {
    int32_t rank;
    struct work work;
};

struct exact {
    struct work total;
    double flops[PRECISION_COUNT][WIDTH_COUNT][OPERATION_COUNT];
    double instructions[PRECISION_COUNT][WIDTH_COUNT][OPERATION_COUNT];
    ARRAY(struct rank_work) ranks;
    struct map rank_numbers;
    bool counted, cut_short, has_uncounted_node;
    const char *shortfall; /* why the counts are a lower bound, or NULL */
};

static struct work *work_of_rank(struct exact *exact, int32_t rank)
{
    if (!map_get(&exact->rank_numbers, rank)) {
        ARRAY_PUSH(exact->ranks, {.rank = rank});
        map_put(&exact->rank_numbers, rank, exact->ranks.count);
    }
    return &exact->ranks.items[map_get(&exact->rank_numbers, rank) - 1].work;
}

static void add_node(void *state, struct run *run UNUSED, struct node *node)
{
    struct exact *exact = state;
    exact->counted |= node->work.images.count > 0;
    exact->has_uncounted_node |= node->work.images.count == 0;
    ARRAY_FOR_EACH(launch, node->launches)
        exact->cut_short |= !launch->ended && node->unfinished_files;
    ARRAY_FOR_EACH(image, node->work.images) {
        int32_t rank = node_process_rank(node, &node->processes.items[image->process]);
        ARRAY_FOR_EACH(item, image->items) {
            work_add(&exact->total, item);
            if (rank != NO_RANK)
                work_add(work_of_rank(exact, rank), item);
            if (item->flops > 0) {
                exact->flops[item->precision][item->width][item->operation] += item->flops;
                exact->instructions[item->precision][item->width][item->operation] +=
                    item->instructions;
            }
        }
    }
}

static const char *find_shortfall(const struct exact *exact, const struct run *run,
                                  struct report *report)
{
    string_list reasons = {0};
    ARRAY_FOR_EACH(note, run->notes)
        if (equals(note->topic, TOPIC_NOT_COUNTED))
            ARRAY_PUSH(reasons, note->reason);
    if (exact->counted && exact->has_uncounted_node && !reasons.count)
        ARRAY_PUSH(reasons, "some nodes recorded no counts");
    if (exact->counted && exact->cut_short)
        ARRAY_PUSH(reasons, "the recording was cut short");
    const char *joined = reasons.count ? join_briefly(report, &reasons, GAPS_SHOWN) : NULL;
    ARRAY_FREE(reasons);
    return joined;
}

static void add_metric(const struct exact *exact, struct report *report, const char *name,
                       const char *unit, double value)
{
    bool is_rate = ends_with(unit, "/s");
    const char *how =
        exact->shortfall ? report_string(report, "a lower bound: %s", exact->shortfall) : NULL;
    report_add_metric(
        report, &(struct job_metric){.name = name,
                                     .unit = unit,
                                     .status = !isfinite(value) ? STATUS_UNAVAILABLE
                                               : how            ? STATUS_ESTIMATED
                                                                : STATUS_MEASURED,
                                     .value = value,
                                     .source = is_rate ? "exact, timed under counting" : "exact",
                                     .explanation = isfinite(value) ? how : "its divisor is zero"});
}

static void add_flops(const struct exact *exact, struct report *report, const char *key,
                      double flops)
{
    if (key)
        add_metric(exact, report, report_string(report, "cpu.flops.%s", key), "flop", flops);
}

static void add_flops_and_rate(const struct exact *exact, const struct run *run,
                               struct report *report, const char *key, double flops)
{
    add_flops(exact, report, key, flops);
    add_metric(exact, report, report_string(report, "cpu.flops.%s.per_second", key), "flop/s",
               flops / run->wall_seconds);
}

static void add_metrics(const struct exact *exact, const struct run *run, struct report *report)
{
    const struct work *total = &exact->total;
    add_flops_and_rate(exact, run, report, "total", total->flops);
    for (int precision = 0; precision < PRECISION_COUNT; precision++)
        add_flops_and_rate(exact, run, report, precision_keys[precision],
                           total->by_precision[precision]);
    for (int width = 0; width < WIDTH_COUNT; width++)
        add_flops(exact, report, width_keys[width], total->by_width[width]);
    for (int operation = 0; operation < OPERATION_COUNT; operation++)
        add_flops(exact, report, operation_keys[operation], total->by_operation[operation]);
    for (int precision = 0; precision <= PRECISION_FP16; precision++) {
        for (int width = 0; width <= WIDTH_512; width++) {
            double flops = 0;
            for (int operation = 0; operation < OPERATION_COUNT; operation++)
                flops += exact->flops[precision][width][operation];
            if (width_keys[width])
                add_flops(
                    exact, report,
                    report_string(report, "%s.%s", precision_keys[precision], width_keys[width]),
                    flops);
        }
    }
    add_metric(exact, report, "cpu.vectorisation", "%",
               100 - 100 * total->by_width[WIDTH_SCALAR] / total->flops);
    add_metric(exact, report, "cpu.instructions", "instructions", total->instructions);
    add_metric(exact, report, "cpu.bytes_loaded", "B", total->bytes_loaded);
    add_metric(exact, report, "cpu.bytes_stored", "B", total->bytes_stored);
    add_metric(exact, report, "cpu.arithmetic_intensity", "flop/B", work_intensity(total));
}

struct kind_row {
    double flops;
    int precision, width, operation;
};

static int compare_kinds(const void *a, const void *b)
{
    return COMPARE(((const struct kind_row *)b)->flops, ((const struct kind_row *)a)->flops);
}

static void add_kinds(const struct exact *exact, struct report *report)
{
    static const struct column columns[] = {
        {"percent", "Share", COLUMN_PERCENT},
        {"flops", "FLOPs", COLUMN_COUNT},
        {"instructions", "Instructions", COLUMN_COUNT},
        {"precision", "Precision", COLUMN_TEXT},
        {"width", "Width", COLUMN_TEXT},
        {"kind", "Kind", COLUMN_TEXT},
    };
    struct table *table = report_add_table(report, "flops", "CPU FLOPs by kind, counted exactly",
                                           columns, COUNT_OF(columns));
    ARRAY(struct kind_row) rows = {0};
    for (int precision = 0; precision < PRECISION_COUNT; precision++)
        for (int width = 0; width < WIDTH_COUNT; width++)
            for (int operation = 0; operation < OPERATION_COUNT; operation++)
                if (exact->flops[precision][width][operation] > 0)
                    ARRAY_PUSH(rows, {exact->flops[precision][width][operation], precision, width,
                                      operation});
    ARRAY_SORT(rows, compare_kinds);
    ARRAY_FOR_EACH(row, rows) {
        double percent = 100 * row->flops / exact->total.flops;
        table_add_row(
            table, percent >= 0.5,
            (struct cell[]){
                cell_number(percent), cell_number(row->flops),
                cell_number(exact->instructions[row->precision][row->width][row->operation]),
                cell_text(precision_keys[row->precision]), cell_text(width_keys[row->width]),
                cell_text(operation_keys[row->operation])});
    }
    ARRAY_FREE(rows);
}

static int compare_ranks(const void *a, const void *b)
{
    return COMPARE(((const struct rank_work *)a)->rank, ((const struct rank_work *)b)->rank);
}

static void add_ranks(struct exact *exact, struct report *report)
{
    struct table *table =
        report_add_table(report, "rank_flops", "CPU work by rank, counted exactly",
                         &(struct column){"rank", "Rank", COLUMN_ID}, 1);
    work_add_columns(table, true);
    ARRAY_SORT(exact->ranks, compare_ranks);
    const struct rank_work *most = exact->ranks.items, *least = most;
    ARRAY_FOR_EACH(row, exact->ranks) {
        most = row->work.flops > most->work.flops ? row : most;
        least = row->work.flops < least->work.flops ? row : least;
    }
    ARRAY_FOR_EACH(row, exact->ranks) {
        struct cell cells[1 + WORK_COLUMN_COUNT] = {cell_number(row->rank)};
        work_fill_cells(&row->work, cells + 1);
        bool shown = exact->ranks.count <= RANKS_SHOWN || row == most || row == least;
        table_add_row(table, shown && exact->ranks.count > 1, cells);
    }
}

static void report_exact(void *state, struct run *run, struct report *report)
{
    struct exact *exact = state;
    exact->shortfall = find_shortfall(exact, run, report);
    if (exact->shortfall)
        report_warn(report,
                    exact->counted ? "The exact counts are a lower bound: %s."
                                   : "Nothing was counted exactly: %s.",
                    exact->shortfall);
    if (!exact->counted)
        return;
    run->counted_exactly = true;
    add_metrics(exact, run, report);
    add_kinds(exact, report);
    add_ranks(exact, report);
    report_summarize(report, "CPU work", "%s instructions; %s loaded, %s stored; %s FLOP per byte",
                     quantity_count(exact->total.instructions).text,
                     quantity_bytes(exact->total.bytes_loaded).text,
                     quantity_bytes(exact->total.bytes_stored).text,
                     quantity_real(fmax(work_intensity(&exact->total), 0)).text);
}

static void free_exact(void *state)
{
    struct exact *exact = state;
    ARRAY_FREE(exact->ranks);
    map_free(&exact->rank_numbers);
}

const struct topic exact_topic = {sizeof(struct exact), add_node, report_exact, free_exact};
