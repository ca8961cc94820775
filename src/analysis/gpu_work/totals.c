#include "analysis/gpu_work/totals.h"

#include "base/text.h"
#include "symbol/demangle.h"

#include <math.h>
#include <string.h>

const char *const gpu_precisions[GPU_PRECISIONS] = {"fp64", "fp32", "tf32", "fp16", "bf16", "fp8"};

struct interval_share {
    double launches, seconds, flops[GPU_PRECISIONS];
};

static struct work_row *row_for(struct work_rows *rows, uint64_t key, const char *name,
                                double number)
{
    struct work_row *row = map_get_pointer(&rows->by_key, key);
    if (!row) {
        row = *ARRAY_PUSH(rows->rows, NEW(struct work_row));
        row->name = name;
        row->number = number;
        map_put_pointer(&rows->by_key, key, row);
    }
    return row;
}

static struct work_row *gpu_row_for(struct gpu_totals *totals, const struct node *node,
                                    const struct gpu_client *client)
{
    double index = NAN;
    ARRAY_FOR_EACH(gpu, node->gpus)
        if (*client->uuid && ends_with(gpu->uuid, client->uuid))
            index = gpu->index;
    uint64_t key = (uintptr_t)client->uuid ^ (uint64_t)(uintptr_t)node->host << 20;
    struct work_row *row = row_for(&totals->gpus, key, node->host, index);
    row->uuid = client->uuid;
    row->clock_mhz = client->clock_mhz;
    return row;
}

static void add_timeline(struct gpu_totals *totals, const struct node *node,
                         const struct gpu_client *client, const struct interval_share *by_launch)
{
    static const struct column columns[] = {
        {"host", "Host", COLUMN_NAME},
        {"seconds", "Time\ns", COLUMN_SECONDS},
        {"pid", "Pid", COLUMN_ID},
        {"rank", "Rank", COLUMN_ID},
        {"gpu", "GPU", COLUMN_ID},
        {"launches", "Launches", COLUMN_COUNT},
        {"busy_seconds", "Busy\ns", COLUMN_SECONDS},
    };
    if (!totals->timeline) {
        totals->timeline =
            table_new(GPU_TIMELINE_TABLE, "GPU FLOPs over time", columns, COUNT_OF(columns));
        for (int i = 0; i < GPU_PRECISIONS; i++) {
            AUTO_FREE char *key = xasprintf("%s_per_second", gpu_precisions[i]);
            AUTO_FREE char *heading = xasprintf("%s\nFLOP/s", gpu_precisions[i]);
            table_add_column(totals->timeline, (struct column){key, heading, COLUMN_REAL});
        }
        table_set_note(totals->timeline, "Each row covers the time since the process's row before, "
                                         "and takes every launch of a shape to do its mean work.");
    }
    const struct node_process *process = &node->processes.items[client->process];
    int32_t rank = node_process_rank(node, process);
    double index = gpu_row_for(totals, node, client)->number;
    double before = node->launches.items[process->launch].started;
    const struct client_step *step = client->steps.items;
    ARRAY_FOR_EACH(interval, client->intervals) {
        struct interval_share sum = {0};
        double known[GPU_PRECISIONS] = {0};
        for (size_t n = 0; n < interval->step_count; n++, step++) {
            const struct interval_share *one = &by_launch[step->shape];
            sum.launches += step->launches * one->launches;
            sum.seconds += step->launches * one->seconds;
            for (int i = 0; i < GPU_PRECISIONS; i++) {
                sum.flops[i] += isnan(one->flops[i]) ? 0 : step->launches * one->flops[i];
                known[i] += isnan(one->flops[i]) ? 0 : step->launches * one->seconds;
            }
        }
        struct cell cells[COUNT_OF(columns) + GPU_PRECISIONS] = {
            cell_text(node->host),
            cell_number(interval->time),
            cell_number(process->pid),
            cell_if(rank != NO_RANK, rank),
            cell_number(index),
            cell_number(sum.launches),
            cell_number(interval->busy_seconds)};
        for (int i = 0; i < GPU_PRECISIONS; i++)
            cells[COUNT_OF(columns) + i] = cell_if(sum.flops[i] > 0 || known[i] >= sum.seconds / 2,
                                                   sum.flops[i] / (interval->time - before));
        table_add_row(totals->timeline, false, cells);
        before = interval->time;
    }
}

static void add_kernel(struct gpu_totals *totals, struct run *run, const struct client_shape *shape,
                       const struct gpu_work *work)
{
    AUTO_FREE char *readable = demangle(shape->kernel ?: "(unknown)", false);
    const char *name = pool_keep(&run->strings, readable);
    gpu_work_add(&row_for(&totals->kernels, (uintptr_t)name, name, NAN)->work, work);
}

static void add_graph(struct gpu_totals *totals, const struct node *node,
                      const struct gpu_client *client, size_t index, struct gpu_work *work)
{
    double kernels = 0;
    ARRAY_FOR_EACH(shape, client->shapes)
        kernels += shape->graph == index + 1 ? shape->runs.launches : 0;
    row_for(&totals->graphs, totals->graphs.rows.count, node->host, kernels / work->launches)
        ->work = *work;
    work->launches = kernels;
}

static void add_client(struct gpu_totals *totals, struct run *run, const struct node *node,
                       const struct gpu_client *client, struct work_evaluator *evaluator,
                       const struct estimate *counters)
{
    AUTO_FREE struct gpu_work *work = NEW(struct gpu_work);
    AUTO_FREE struct gpu_work *sum = NEW(struct gpu_work);
    AUTO_FREE struct interval_share *by_launch = xcalloc(client->shapes.count, sizeof *by_launch);
    for (size_t i = 0; i < client->shapes.count; i++) {
        const struct client_shape *shape = &client->shapes.items[i];
        if (shape->runs.launches <= 0)
            continue;
        work_of_shape(evaluator, &totals->metrics, shape, &counters[i * client->counters.count],
                      work);
        if (shape->is_graph)
            add_graph(totals, node, client, i, work);
        else
            add_kernel(totals, run, shape, work);
        /* A graph speaks for its kernels. */
        if (shape->graph)
            continue;
        gpu_work_add(sum, work);
        by_launch[i].launches = work->launches / shape->runs.launches;
        by_launch[i].seconds = work->seconds / shape->runs.launches;
        for (int p = 0; p < GPU_PRECISIONS; p++) {
            struct amount flops = work_flops(work, gpu_precisions[p]);
            by_launch[i].flops[p] = amount_value(&flops) / shape->runs.launches;
        }
    }

    int32_t rank = node_process_rank(node, &node->processes.items[client->process]);
    struct work_row *rows[] = {
        gpu_row_for(totals, node, client),
        row_for(&totals->ranks, rank, node->host, rank == NO_RANK ? NAN : (double)rank)};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        gpu_work_add(&rows[i]->work, sum);
        rows[i]->busy_seconds += client->busy_seconds;
    }
    if (evaluator->evaluator)
        memcpy(rows[0]->peaks, evaluator->peaks, sizeof evaluator->peaks);
    gpu_work_add(&totals->job, sum);
    totals->measuring_seconds += client->measuring_seconds;
    for (int i = 0; i < COPY_KINDS; i++) {
        totals->copies[i].count += client->copies[i].count;
        totals->copies[i].bytes += client->copies[i].bytes;
        totals->copies[i].seconds += client->copies[i].seconds;
    }
    if (client->intervals.count)
        add_timeline(totals, node, client, by_launch);
}

static void add_node(void *state, struct run *run, struct node *node)
{
    struct gpu_totals *totals = state;
    struct lenders lenders = {0};
    struct work_evaluator evaluator = {0};
    ARRAY_FOR_EACH(gpu, node->gpus)
        totals->saw_other_vendor |= gpu->amd;
    ARRAY_FOR_EACH(client, node->gpu_clients)
        complete_times(client);
    lenders_gather(&lenders, &node->gpu_clients);
    ARRAY_FOR_EACH(client, node->gpu_clients) {
        if (totals->clients++ == 0)
            work_metrics_start(&totals->metrics);
        if (!work_evaluator_suits(&evaluator, client)) {
            work_evaluator_close(&evaluator);
            work_evaluator_open(&evaluator, &totals->metrics, client, &totals->failure);
        }
        AUTO_FREE struct estimate *counters = estimate_counters(&lenders, client);
        add_client(totals, run, node, client, &evaluator, counters);
    }
    work_evaluator_close(&evaluator);
    lenders_free(&lenders);
}

double totals_peak(const struct gpu_totals *totals, int kind)
{
    double peak = 0;
    ARRAY_FOR_EACH(gpu, totals->gpus.rows)
        peak += (*gpu)->peaks[kind] > 0 ? (*gpu)->peaks[kind] : NAN;
    return peak;
}

static void report_work(void *state, struct run *run, struct report *report)
{
    gpu_work_report_metrics(state, run, report);
    gpu_work_report_tables(state, run, report);
}

static void free_totals(void *state)
{
    struct gpu_totals *totals = state;
    struct work_rows *all[] = {&totals->kernels, &totals->graphs, &totals->gpus, &totals->ranks};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        ARRAY_FOR_EACH(row, all[i]->rows)
            free(*row);
        ARRAY_FREE(all[i]->rows);
        map_free(&all[i]->by_key);
    }
    table_free(totals->timeline);
    work_metrics_free(&totals->metrics);
}

const struct topic gpu_work_topic = {sizeof(struct gpu_totals), add_node, report_work, free_totals};
