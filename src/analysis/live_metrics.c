#include "analysis/live_metrics.h"

#include "analysis/fp64_monitor.h"
#include "base/text.h"

#include <math.h>

void live_builder_add(struct live_builder *builder, struct column column, struct cell cell)
{
    builder->table = builder->table ?: table_new("stream", "The time series", NULL, 0);
    table_add_column(builder->table, column);
    ARRAY_PUSH(builder->cells, cell);
}

static void add_number(struct live_builder *builder, const char *key, const char *heading,
                       enum column_type type, double number)
{
    live_builder_add(builder, (struct column){.key = key, .heading = heading, .type = type},
                     cell_number(number));
}

static enum column_type type_of(const struct metric *metric)
{
    return metric->integer ? COLUMN_COUNT : COLUMN_REAL;
}

void live_builder_add_metric(struct live_builder *builder, const struct metric *metric,
                             const char *key, bool with_total, double total, double interval,
                             double seconds)
{
    bool grows = metric_adds_up(metric) && metric->usage != USAGE_RATE;
    AUTO_FREE char *interval_key = xasprintf("%s_%s", key, grows ? "per_second" : "interval");
    AUTO_FREE char *heading = xasprintf("%s\n%s", key, grows ? "a second" : "in interval");
    if (with_total)
        add_number(builder, key, NULL, type_of(metric), total);
    add_number(builder, interval_key, with_total ? heading : NULL, COLUMN_REAL,
               grows ? interval / seconds : interval);
}

void live_builder_add_coverage(struct live_builder *builder, const struct value *values,
                               size_t count)
{
    double least = NAN;
    for (size_t i = 0; i < count; i++)
        least = values[i].status == STATUS_UNAVAILABLE ? least : fmin(least, values[i].coverage);
    add_number(builder, FP64_MONITOR_COVERAGE, "Counted", COLUMN_PERCENT, least * 100);
}

struct table *live_builder_finish(struct live_builder *builder)
{
    table_add_row(builder->table, false, builder->cells.items);
    ARRAY_FREE(builder->cells);
    return TAKE(builder->table);
}

/* The latest value of a column of the GPU's series, or of that of the process that drives it. */
static double latest(const struct node *node, const struct device_counts *device,
                     const char *layout_name, const char *column)
{
    for (size_t i = node->series.count; i-- > 0;) {
        const struct node_series *series = &node->series.items[i];
        const struct node_layout *layout = &node->layouts.items[series->layout];
        if (equals(layout->name, layout_name) &&
            (layout->scope == REC__LAYOUT__SCOPE__PROCESS
                 ? node->processes.items[series->owner].pid == device->pid
                 : series->owner == device->gpu))
            return node_series_column(node, series, column)->last;
    }
    return NAN;
}

static void add_sensors(struct live_builder *builder, const struct node *node,
                        const struct device_counts *device)
{
    uint64_t vram = node->gpus.items[device->gpu].memory_bytes;
    for (const struct fp64_monitor_memory *memory = fp64_monitor_memories; memory->key; memory++) {
        double bytes = memory->layout ? latest(node, device, memory->layout, memory->column)
                       : vram         ? (double)vram
                                      : NAN;
        add_number(builder, memory->key, memory->heading, COLUMN_REAL,
                   round(bytes / MIB * 100) / 100);
    }
    live_builder_add(builder, (struct column){.key = "host", .type = COLUMN_NAME},
                     cell_text(node->host));
    static const char *const sensors[][2] = {
        {"power_watts", "Power\nW"}, {"energy_joules", NULL}, {"busy_percent", NULL}};
    for (size_t i = 0; i < COUNT_OF(sensors); i++)
        add_number(builder, sensors[i][0], sensors[i][1], COLUMN_REAL,
                   latest(node, device, LAYOUT_GPU, sensors[i][0]));
}

static const char *fp64_monitor_key(const struct metric *metric)
{
    for (const struct fp64_monitor_column *column = fp64_monitor_columns; column->key; column++)
        if (equals(column->metric, metric->name))
            return column->key;
    return NULL;
}

struct table *live_amd_sample(const struct node *node, const struct device_counts *device,
                              const struct amd_model *model)
{
    double seconds = device->interval_seconds;
    AUTO_FREE struct value *totals =
        amd_model_evaluate_readings(model, device->sample, device->sample_time);
    AUTO_FREE struct value *interval =
        amd_model_evaluate_readings(model, device->interval, seconds);
    struct live_builder builder = {0};
    add_number(&builder, "sample_id", NULL, COLUMN_ID, device->samples - 1);
    add_number(&builder, "elapsed_seconds", "Time\ns", COLUMN_SECONDS, device->sample_time);
    add_number(&builder, "gpu_id", "GPU", COLUMN_ID, node->gpus.items[device->gpu].index);
    live_builder_add(&builder, (struct column){.key = "counter_set", .type = COLUMN_TEXT},
                     cell_text(device->label));
    for (const struct fp64_monitor_column *column = fp64_monitor_columns; column->key; column++) {
        int place = amd_model_find(model, column->metric);
        bool asked = place >= 0 && (size_t)place < model->asked_count;
        add_number(&builder, column->key, asked ? column->key : NULL,
                   ends_with(column->key, "_pct") ? COLUMN_PERCENT : COLUMN_COUNT,
                   place < 0 ? NAN : totals[place].number);
    }
    add_sensors(&builder, node, device);
    live_builder_add_coverage(&builder, totals, model->asked_count);
    for (size_t i = 0; i < model->asked_count; i++) {
        const struct metric *metric = model->metrics.items[i];
        const char *key = fp64_monitor_key(metric);
        if (metric->usage != USAGE_RATE && !metric->absent && !metric->unavailable)
            live_builder_add_metric(&builder, metric, key ?: metric->full_name, !key,
                                    totals[i].number, interval[i].number, seconds);
    }
    /* Its users' scripts call float() on every field. */
    builder.table->missing_is_nan = true;
    return live_builder_finish(&builder);
}
