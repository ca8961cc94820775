#include "analysis/live.h"

#include "analysis/counters.h"
#include "analysis/live_metrics.h"
#include "analysis/loader.h"
#include "analysis/timeline.h"
#include "base/text.h"
#include "record/folder.h"
#include "record/reader.h"

#include <math.h>

struct live {
    live_sink *sink;
    void *context;
    struct analysis_request request;
    struct run run;
    struct node node;
    struct loader loader;
    struct counters *counters;
    struct evaluator *evaluator;
    ARRAY(struct amd_model) models; /* one for each of the node's devices */
};

static bool load_first_header(void *context, const Rec__Record *record)
{
    struct loader *loader = context;
    load_record(loader, record);
    loader->has_header = loader->invalid = false;
    return false;
}

struct live *live_new(const char *folder, const char *host, live_sink *sink, void *context)
{
    struct live *live = NEW(struct live);
    *live = (struct live){.sink = sink,
                          .context = context,
                          /* So that the loader keeps each interval's counts. */
                          .request.table = "counter_timeline",
                          .run.request = &live->request,
                          .loader = {.run = &live->run, .node = &live->node},
                          .counters = NEW(struct counters)};
    run_files files = {0};
    if (run_folder_list(folder, host, &files, NULL) == 0 && files.count > 1)
        record_read_file(files.items[0].path, load_first_header, &live->loader, NULL);
    run_files_free(&files);
    return live;
}

void live_free(struct live *live)
{
    ARRAY_FOR_EACH(model, live->models)
        amd_model_free(model);
    ARRAY_FREE(live->models);
    evaluator_free(live->evaluator);
    counter_topic.free(live->counters);
    free(live->counters);
    loader_free(&live->loader);
    node_free(&live->node);
    run_free(&live->run);
    free(live);
}

struct live_outlook live_outlook(const struct live *live)
{
    const struct node *node = &live->node;
    return (struct live_outlook){.best = node->gpus.count               ? LIVE_GPU
                                         : node->counters.columns.count ? LIVE_COUNTERS
                                                                        : LIVE_NODE,
                                 .settled = node->gpus.count ||
                                            run_find_note(&live->run, TOPIC_NO_GPU) ||
                                            run_find_note(&live->run, TOPIC_GPU),
                                 .gpu_count = node->gpus.count,
                                 .resumed = node->files > 1};
}

static void emit(struct live *live, enum live_series series, struct table *table, uint32_t launch,
                 uint32_t gpu)
{
    const struct node_launch *about = &live->node.launches.items[launch];
    if (table_row_count(table))
        live->sink(live->context,
                   &(struct live_row){series, table, MAX(about->rank, 0), about->pid, gpu});
    table_free(table);
}

static void emit_point(struct live *live, const struct node_series *series)
{
    const struct node *node = &live->node;
    const struct node_layout *layout = &node->layouts.items[series->layout];
    const struct node_gpu *gpu =
        equals(layout->name, LAYOUT_GPU) ? &node->gpus.items[series->owner] : NULL;
    if (gpu ? gpu->sampled : !equals(layout->name, LAYOUT_NODE))
        return;
    struct table *table = timeline_new(layout->name, layout);
    timeline_add_row(table, node, series);
    emit(live, gpu ? LIVE_GPU : LIVE_NODE, table, 0, gpu ? gpu->index : 0);
}

static struct value *evaluate_readings(struct live *live, const struct node_kind *kind,
                                       const struct reading *readings, double seconds)
{
    AUTO_FREE struct count *row = xcalloc(kind->columns.count, sizeof *row);
    struct value *values = xcalloc(kind->metrics.count, sizeof *values);
    live->evaluator = live->evaluator
                          ?: evaluator_new(kind->engine, &kind->metrics, kind->columns.items,
                                           kind->columns.count);
    counters_fill_row(row, kind, readings, seconds, (struct cpu_time){NAN, NAN});
    evaluate(live->evaluator, row, 1, values);
    return values;
}

static void emit_counts(struct live *live, const struct count_interval *interval)
{
    const struct node *node = &live->node;
    const struct node_kind *kind = counters_kind_of(live->counters, &live->run, node);
    const struct node_launch *launch = &node->launches.items[interval->launch];
    if (!kind->metrics.count || !node->counters.columns.count)
        return;
    AUTO_FREE struct value *totals =
        evaluate_readings(live, kind, node->counters.launches.items[interval->launch].readings,
                          interval->end - launch->started);
    AUTO_FREE struct value *recent =
        evaluate_readings(live, kind, node->counters.interval_readings.items, interval->seconds);
    struct live_builder builder = {0};
    live_builder_add(&builder, (struct column){.key = "host", .type = COLUMN_NAME},
                     cell_text(node->host));
    live_builder_add(&builder, (struct column){.key = "rank", .heading = "Rank", .type = COLUMN_ID},
                     cell_if(launch->rank != NO_RANK, launch->rank));
    live_builder_add(
        &builder, (struct column){.key = "seconds", .heading = "Time\ns", .type = COLUMN_SECONDS},
        cell_number(interval->end));
    live_builder_add_coverage(&builder, totals, kind->metrics.count);
    for (size_t i = 0; i < kind->metrics.count; i++)
        live_builder_add_metric(&builder, kind->metrics.items[i], kind->metrics.items[i]->full_name,
                                true, totals[i].number, recent[i].number, interval->seconds);
    emit(live, LIVE_COUNTERS, live_builder_finish(&builder), interval->launch, 0);
}

static void emit_sample(struct live *live, uint32_t index)
{
    const struct node *node = &live->node;
    while (live->models.count < node->devices.count) {
        const struct device_counts *next = &node->devices.items[live->models.count];
        amd_model_open(ARRAY_PUSH(live->models, {0}), next, NULL, NULL);
    }
    const struct device_counts *device = &node->devices.items[index];
    if (live->models.items[index].evaluator)
        emit(live, LIVE_GPU, live_amd_sample(node, device, &live->models.items[index]),
             device->launch, node->gpus.items[device->gpu].index);
}

/* Stacks and their names are left out, since they would only grow. */
static bool is_needed(const Rec__Record *record)
{
    switch (record->kind_case) {
    case REC__RECORD__KIND_HEADER:
    case REC__RECORD__KIND_LAUNCH:
    case REC__RECORD__KIND_PROCESS:
    case REC__RECORD__KIND_NOTE:
    case REC__RECORD__KIND_LAYOUT:
    case REC__RECORD__KIND_SERIES:
    case REC__RECORD__KIND_POINT:
    case REC__RECORD__KIND_GPU:
    case REC__RECORD__KIND_COUNTERS:
    case REC__RECORD__KIND_COUNTS:
    case REC__RECORD__KIND_DEVICE_COUNTERS:
    case REC__RECORD__KIND_DEVICE_COUNTS:
        return true;
    default:
        return false;
    }
}

void live_add(struct live *live, const Rec__Record *record)
{
    struct node *node = &live->node;
    if (!is_needed(record) || !load_record(&live->loader, record) || !node->launches.count)
        return;
    if (record->kind_case == REC__RECORD__KIND_POINT)
        emit_point(live, &node->series.items[record->point->series - 1]);
    if (record->kind_case == REC__RECORD__KIND_DEVICE_COUNTS && record->device_counts->is_sample)
        emit_sample(live, live->loader.devices.items[record->device_counts->counters - 1]);
    if (node->counters.intervals.count)
        emit_counts(live, node->counters.intervals.items);
    node->counters.intervals.count = node->counters.interval_readings.count = 0;
}
