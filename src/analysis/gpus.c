/* GPUs as seen from outside the job: memory, energy and how busy each kind of unit was. */
#include "analysis/run.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>

#define GPUS_SHOWN 16
#define IDLE_PERCENT 10
#define MEMORY_OF_A_CONTEXT (200.0 * MIB)
#define SHORTEST_JUDGED_SECONDS 1

static const struct activity {
    const char *column, *heading, *metric;
} activities[] = {
    {"sm_percent", "SMs\nbusy", "gpu.busy.sm"},      {"fp64_percent", "FP64", "gpu.busy.fp64"},
    {"fp32_percent", "FP32", "gpu.busy.fp32"},       {"fp16_percent", "FP16", "gpu.busy.fp16"},
    {"tensor_percent", "Tensor", "gpu.busy.tensor"}, {"dram_percent", "DRAM", "gpu.busy.dram"},
    {"integer_percent", NULL, "gpu.busy.integer"},   {"occupancy_percent", NULL, "gpu.occupancy"},
};
#define ACTIVITY_COUNT COUNT_OF(activities)

struct mean {
    double integral, covered;
};

struct gpu_row {
    const char *host;
    struct node_gpu gpu;
    double until, seconds, memory_peak, energy;
    struct mean clock, load, busy[ACTIVITY_COUNT];
    bool scheduled;
};

struct gpus {
    ARRAY(struct gpu_row) rows;
    bool has_nvidia, has_amd, energy_from_power;
};

static void add_to_mean(struct mean *mean, const struct column_summary *column)
{
    if (column->covered > 0) {
        mean->integral += column->integral;
        mean->covered += column->covered;
    }
}

static double mean_of(const struct mean *mean)
{
    return mean->covered > 0 ? mean->integral / mean->covered : NAN;
}

static void add_series(struct gpu_row *row, const struct node *node,
                       const struct node_series *series)
{
    row->memory_peak =
        fmax(row->memory_peak, node_series_column(node, series, "memory_peak_bytes")->largest);
    /* Two recorders that ran side by side watched the same device. */
    if (series->first_time < row->until)
        return;
    double energy = node_series_column(node, series, "energy_joules")->last;
    row->energy = isnan(row->energy) ? energy : row->energy + energy;
    row->seconds += series->time - series->first_time;
    row->until = series->time;
    row->scheduled = node->machine.scheduled;
    add_to_mean(&row->clock, node_series_column(node, series, "clock_mhz"));
    add_to_mean(&row->load, node_series_column(node, series, "busy_percent"));
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        add_to_mean(&row->busy[i], node_series_column(node, series, activities[i].column));
}

static void add_node(void *state, struct run *run UNUSED, struct node *node)
{
    struct gpus *gpus = state;
    size_t first = gpus->rows.count;
    ARRAY_FOR_EACH(series, node->series) {
        const struct node_layout *layout = &node->layouts.items[series->layout];
        if (layout->scope != REC__LAYOUT__SCOPE__GPU || !equals(layout->name, LAYOUT_GPU))
            continue;
        const struct node_gpu *gpu = &node->gpus.items[series->owner];
        gpus->has_nvidia |= !gpu->amd;
        gpus->has_amd |= gpu->amd;
        gpus->energy_from_power |= gpu->energy_from_power;
        size_t index = first;
        while (index < gpus->rows.count && gpus->rows.items[index].gpu.uuid != gpu->uuid)
            index++;
        if (index == gpus->rows.count)
            ARRAY_PUSH(gpus->rows, {.host = node->host,
                                    .gpu = *gpu,
                                    .until = -INFINITY,
                                    .memory_peak = NAN,
                                    .energy = NAN});
        add_series(&gpus->rows.items[index], node, series);
    }
}

static void add_table(const struct gpus *gpus, struct report *report)
{
    static const struct column columns[] = {
        {"host", "Host", COLUMN_NAME},
        {"gpu", "GPU", COLUMN_ID},
        {"model", NULL, COLUMN_NAME},
        {"uuid", NULL, COLUMN_TEXT},
        {"memory_total_bytes", NULL, COLUMN_BYTES},
        {"memory_peak_bytes", "Peak\nmemory", COLUMN_BYTES},
        {"energy_joules", "Energy\nJ", COLUMN_REAL},
        {"power_watts", "Power\nW", COLUMN_REAL},
        {"clock_mhz", "Clock\nMHz", COLUMN_REAL},
    };
    struct table *table = report_add_table(report, "gpus", "GPUs", columns, COUNT_OF(columns));
    /* NVIDIA's units say more, and take the room. */
    table_add_column(
        table, (struct column){"busy_percent", gpus->has_amd ? "Busy" : NULL, COLUMN_PERCENT});
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        table_add_column(
            table, (struct column){activities[i].column, activities[i].heading, COLUMN_PERCENT});
    table_set_note(
        table,
        "Means over the run, for the whole device and not only this job. A unit's percentage is "
        "the share of time that it was busy, not a count of operations.");
    ARRAY_FOR_EACH(row, gpus->rows) {
        struct cell cells[COUNT_OF(columns) + 1 + ACTIVITY_COUNT] = {
            cell_text(row->host),
            cell_number(row->gpu.index),
            cell_text(row->gpu.model),
            cell_text(row->gpu.uuid),
            cell_if(row->gpu.memory_bytes, (double)row->gpu.memory_bytes),
            cell_number(row->memory_peak),
            cell_if(row->energy > 0, row->energy),
            cell_if(row->energy > 0, row->energy / row->seconds),
            cell_number(mean_of(&row->clock)),
            cell_number(mean_of(&row->load)),
        };
        for (size_t i = 0; i < ACTIVITY_COUNT; i++)
            cells[COUNT_OF(columns) + 1 + i] = cell_number(mean_of(&row->busy[i]));
        table_add_row(table, table_row_count(table) < GPUS_SHOWN, cells);
    }
}

/* NaN is unavailable, for the recorder's reason if it gave one. Gives that reason, or NULL. */
static const char *add_metric(const struct gpus *gpus, const struct run *run, struct report *report,
                              const char *name, const char *unit, double value, const char *topic,
                              const char *fallback)
{
    const struct run_note *note = run_find_note(run, topic);
    if (!note && equals(topic, TOPIC_GPU))
        note = run_find_note(run, TOPIC_NO_GPU);
    struct job_metric metric = {name,
                                unit,
                                isnan(value) ? STATUS_UNAVAILABLE : STATUS_MEASURED,
                                value,
                                !gpus->has_amd     ? "nvml, whole device"
                                : gpus->has_nvidia ? "nvml and amdgpu, whole device"
                                                   : "amdgpu, whole device",
                                note ? note->reason : fallback,
                                note ? note->fix : NULL};
    if (!isnan(value) && gpus->energy_from_power && equals(topic, TOPIC_GPU_ENERGY)) {
        metric.status = STATUS_ESTIMATED;
        metric.explanation = "added up from readings of the power, for want of an energy meter";
    }
    report_add_metric(report, &metric);
    return isnan(value) ? metric.explanation : NULL;
}

static void summarize(const struct gpus *gpus, struct report *report)
{
    string_list models = {0};
    ARRAY_FOR_EACH(row, gpus->rows)
        add_distinct(&models, report_string(report, "%s (%s, %u MHz)", row->gpu.model,
                                            quantity_bytes((double)row->gpu.memory_bytes).text,
                                            row->gpu.max_clock_mhz));
    report_summarize(report, "GPU", "%zu x %s", gpus->rows.count, join_briefly(report, &models, 3));
    ARRAY_FREE(models);
}

/* A GPU that the job never touched is its concern only if a scheduler gave it to the job. */
static void observe_idle_gpus(const struct gpus *gpus, const struct run *run, struct report *report)
{
    const struct gpu_row *example = NULL;
    size_t idle = 0;
    ARRAY_FOR_EACH(row, gpus->rows) {
        if (mean_of(&row->load) < IDLE_PERCENT &&
            (row->scheduled || row->memory_peak > MEMORY_OF_A_CONTEXT)) {
            example = example ?: row;
            idle++;
        }
    }
    if (example && run->wall_seconds >= SHORTEST_JUDGED_SECONDS)
        report_observe(report,
                       (struct observation){
                           "idle_gpu", run->wall_seconds * (double)idle / (double)gpus->rows.count,
                           report_string(report,
                                         "%zu of %zu GPUs had little to do: GPU %u on %s ran a "
                                         "kernel %.0f%% of the time.",
                                         idle, gpus->rows.count, example->gpu.index, example->host,
                                         mean_of(&example->load)),
                           "See in the CPU profile what it waits for, such as loading data, or ask "
                           "for fewer GPUs."});
}

static void report_gpus(void *state, struct run *run, struct report *report)
{
    const struct gpus *gpus = state;
    bool any = gpus->rows.count;
    double energy = any ? 0 : NAN, memory = energy, load = energy;
    struct mean busy[ACTIVITY_COUNT] = {0};
    ARRAY_FOR_EACH(row, gpus->rows) {
        /* A meter that never moved has measured nothing. */
        energy += row->gpu.metered_elsewhere ? 0 : row->energy > 0 ? row->energy : NAN;
        memory += row->memory_peak;
        load += mean_of(&row->load) / (double)gpus->rows.count;
        for (size_t i = 0; !row->gpu.amd && i < ACTIVITY_COUNT; i++) {
            busy[i].integral += mean_of(&row->busy[i]);
            busy[i].covered++;
        }
    }
    energy = energy > 0 ? energy : NAN;
    const char *brief = any ? "the job was too short for a reading" : "no GPU was seen";
    const char *no_energy = add_metric(gpus, run, report, "energy.gpu", "J", energy,
                                       any ? TOPIC_GPU_ENERGY : TOPIC_GPU, brief);
    add_metric(gpus, run, report, "gpu.memory.peak_bytes", "B", memory, TOPIC_GPU,
               any ? "the driver gave no reading" : brief);
    if (any)
        add_metric(gpus, run, report, "gpu.busy", "%", load, TOPIC_GPU, brief);
    const char *no_activity = NULL;
    for (size_t i = 0; gpus->has_nvidia && i < ACTIVITY_COUNT; i++)
        no_activity = add_metric(gpus, run, report, activities[i].metric, "%", mean_of(&busy[i]),
                                 TOPIC_GPU_ACTIVITY, brief)
                          ?: no_activity;
    add_table(gpus, report);
    observe_idle_gpus(gpus, run, report);

    if (any)
        summarize(gpus, report);
    if (any && no_energy)
        report_warn(report, "No GPU energy: %s.", no_energy);
    if (no_activity)
        report_warn(report, "No GPU unit activity: %s.", no_activity);
    ARRAY_FOR_EACH(note, run->notes)
        if (equals(note->topic, TOPIC_GPU))
            report_warn(report, "%s: %s.", any ? "Not every GPU was watched" : "No GPU was watched",
                        note->reason);
}

static void free_gpus(void *state)
{
    ARRAY_FREE(((struct gpus *)state)->rows);
}

const struct topic gpu_topic = {sizeof(struct gpus), add_node, report_gpus, free_gpus};
