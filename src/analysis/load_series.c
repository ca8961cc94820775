/* Time series, and the GPUs and meters that own some of them. */
#include "analysis/loader.h"

#include "analysis/timeline.h"
#include "base/clock.h"
#include "base/text.h"

#include <math.h>

#define COLUMN_LIMIT 4096

static void load_layout(struct loader *loader, const Rec__Layout *record)
{
    struct pool *strings = &loader->node->strings;
    struct node_layout layout = {pool_keep(strings, record->name), record->scope, {0}};
    loader->invalid |= record->n_columns > COLUMN_LIMIT;
    for (size_t i = 0; i < record->n_columns && !loader->invalid; i++) {
        const Rec__Layout__Column *column = record->columns[i];
        ARRAY_PUSH(layout.columns, {pool_keep(strings, column->name),
                                    pool_keep(strings, column->unit), column->kind, column->scale});
    }
    ARRAY_PUSH(loader->node->layouts, layout);
}

static void load_series(struct loader *loader, const Rec__Series *record)
{
    struct node *node = loader->node;
    struct node_series series = {
        .layout = loader_offset(loader, loader->first_layout, node->layouts.count, record->layout)};
    if (loader->invalid)
        return;
    const struct node_layout *layout = &node->layouts.items[series.layout];
    if (layout->scope == REC__LAYOUT__SCOPE__PROCESS)
        series.owner = loader_translate(loader, &loader->processes, record->owner);
    if (layout->scope == REC__LAYOUT__SCOPE__GPU)
        series.owner = loader_offset(loader, loader->first_gpu, node->gpus.count, record->owner);
    if (layout->scope == REC__LAYOUT__SCOPE__METER)
        series.owner =
            loader_offset(loader, loader->first_meter, node->meters.count, record->owner);
    if (loader->invalid)
        return;
    series.columns = xcalloc(layout->columns.count, sizeof *series.columns);
    for (size_t i = 0; i < layout->columns.count; i++)
        series.columns[i] =
            (struct column_summary){.now = NAN, .rate = NAN, .last = NAN, .largest = NAN};
    ARRAY_PUSH(node->series, series);
}

static void add_value(struct column_summary *summary, double value, double time)
{
    summary->now = value;
    summary->rate = NAN;
    if (isnan(value))
        return;
    double elapsed = time - summary->last_time;
    summary->rate = elapsed > 0 ? (value - summary->last) / elapsed : NAN;
    summary->integral += value * elapsed;
    summary->covered += elapsed;
    summary->largest = fmax(summary->largest, value);
    summary->last = value;
    summary->last_time = time;
}

static void update_process(struct node *node, const struct node_series *series)
{
    struct node_process *process = &node->processes.items[series->owner];
    process->cpu.user = node_series_column(node, series, "user_seconds")->last;
    process->cpu.system = node_series_column(node, series, "system_seconds")->last;
    process->peak_resident = node_series_column(node, series, "resident_peak_bytes")->largest;
    process->peak_threads = node_series_column(node, series, "threads")->largest;
    process->last_seen = series->time;
}

static void load_point(struct loader *loader, const Rec__Point *point)
{
    struct node *node = loader->node;
    uint32_t index = loader_offset(loader, loader->first_series, node->series.count, point->series);
    if (loader->invalid)
        return;
    struct node_series *series = &node->series.items[index];
    const struct node_layout *layout = &node->layouts.items[series->layout];
    loader->invalid |= point->n_values != layout->columns.count;
    if (loader->invalid)
        return;

    /* Unsigned, so that damaged numbers wrap instead of overflowing. */
    series->time_us = (int64_t)((uint64_t)series->time_us + (uint64_t)point->time_us);
    series->time = loader_time(loader, (int64_t)((uint64_t)series->time_us * MICROSECOND));
    for (size_t i = 0, missing = 0; i < point->n_values; i++) {
        struct column_summary *summary = &series->columns[i];
        bool is_missing = missing < point->n_missing && point->missing[missing] == i;
        missing += is_missing;
        summary->stored = (int64_t)((uint64_t)summary->stored + (uint64_t)point->values[i]);
        if (!series->has_points)
            summary->last_time = series->first_time = series->time;
        add_value(summary,
                  is_missing ? NAN : (double)summary->stored * layout->columns.items[i].scale,
                  series->time);
    }
    series->has_points = true;
    if (layout->scope == REC__LAYOUT__SCOPE__PROCESS && equals(layout->name, LAYOUT_PROCESS))
        update_process(node, series);
    timeline_add_point(loader->run, node, series);
}

void load_series_record(struct loader *loader, const Rec__Record *record)
{
    struct pool *strings = &loader->run->strings;
    switch (record->kind_case) {
    case REC__RECORD__KIND_LAYOUT:
        load_layout(loader, record->layout);
        break;
    case REC__RECORD__KIND_SERIES:
        load_series(loader, record->series);
        break;
    case REC__RECORD__KIND_POINT:
        load_point(loader, record->point);
        break;
    case REC__RECORD__KIND_METER:
        ARRAY_PUSH(loader->node->meters, {pool_keep(strings, record->meter->kind),
                                          pool_keep(strings, record->meter->interface),
                                          record->meter->index, record->meter->from_power});
        break;
    case REC__RECORD__KIND_GPU:
        ARRAY_PUSH(loader->node->gpus,
                   {pool_keep(strings, record->gpu->uuid), pool_keep(strings, record->gpu->model),
                    record->gpu->index, record->gpu->max_clock_mhz, record->gpu->memory_bytes,
                    record->gpu->partition, record->gpu->amd, record->gpu->metered_elsewhere,
                    record->gpu->energy_from_power, record->gpu->sampled});
        break;
    default:
        break;
    }
}
