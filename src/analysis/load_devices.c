#include "analysis/loader.h"

#include "base/clock.h"

#define COLUMN_LIMIT 4096

void node_devices_free(node_devices *devices)
{
    ARRAY_FOR_EACH(device, *devices) {
        ARRAY_FREE(device->columns);
        free(device->totals);
        free(device->sample);
        free(device->interval);
    }
    ARRAY_FREE(*devices);
}

static struct device_counts new_device(struct pool *strings, const Rec__DeviceCounters *record)
{
    size_t count = record->n_counters;
    struct device_counts device = {.chip = pool_keep(strings, record->chip),
                                   .definitions = pool_keep(strings, record->definitions),
                                   .selection = pool_keep(strings, record->selection),
                                   .label = pool_keep(strings, record->label),
                                   .ledger = record->ledger,
                                   .totals = xcalloc(count, sizeof *device.totals),
                                   .sample = xcalloc(count, sizeof *device.sample),
                                   .interval = xcalloc(count, sizeof *device.interval)};
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(device.columns,
                   {pool_keep(strings, record->counters[i]), record->passes[i],
                    *record->failures[i] ? pool_keep(strings, record->failures[i]) : NULL});
    return device;
}

static void load_counters(struct loader *loader, const Rec__DeviceCounters *record)
{
    struct node *node = loader->node;
    uint32_t gpu = loader_offset(loader, loader->first_gpu, node->gpus.count, record->gpu);
    uint32_t launch = loader_translate(loader, &loader->launches, record->launch);
    loader->invalid |= record->n_counters > COLUMN_LIMIT ||
                       record->n_passes != record->n_counters ||
                       record->n_failures != record->n_counters;
    if (loader->invalid)
        return;
    /* A recorder that takes over goes on with the same totals. */
    const char *uuid = node->gpus.items[gpu].uuid;
    uint32_t index = 0;
    while (index < node->devices.count && (node->devices.items[index].uuid != uuid ||
                                           node->devices.items[index].ledger != record->ledger))
        index++;
    if (index == node->devices.count)
        ARRAY_PUSH(node->devices, new_device(&loader->run->strings, record));
    struct device_counts *device = &node->devices.items[index];
    device->uuid = uuid;
    device->gpu = gpu;
    device->launch = launch;
    ARRAY_PUSH(loader->devices, index);
}

static void take_sample(struct device_counts *device, double time)
{
    bool active = false;
    for (size_t i = 0; i < device->columns.count; i++) {
        device->interval[i] = reading_since(device->totals[i], device->sample[i]);
        device->sample[i] = device->totals[i];
        device->interval_seconds = to_seconds((int64_t)device->interval[i].enabled);
        active |= device->interval[i].count > 0;
    }
    device->sample_time = time;
    device->samples++;
    device->active_samples += active;
}

static void load_counts(struct loader *loader, const Rec__DeviceCounts *record)
{
    uint32_t index = loader_translate(loader, &loader->devices, record->counters);
    if (loader->invalid)
        return;
    struct device_counts *device = &loader->node->devices.items[index];
    loader->invalid |=
        record->n_counts != device->columns.count || record->n_running_ns != device->columns.count;
    if (loader->invalid)
        return;
    for (size_t i = 0; i < device->columns.count; i++)
        device->totals[i] =
            (struct reading){record->counts[i], record->enabled_ns, record->running_ns[i]};
    device->has_reading = record->enabled_ns > 0;
    device->pid = record->pid;
    device->cut_short = record->cut_short;
    device->handed_over = record->handed_over;
    if (record->is_sample)
        take_sample(device, loader_time(loader, record->time));
}

void load_device_record(struct loader *loader, const Rec__Record *record)
{
    if (record->kind_case == REC__RECORD__KIND_DEVICE_COUNTERS)
        load_counters(loader, record->device_counters);
    if (record->kind_case == REC__RECORD__KIND_DEVICE_COUNTS)
        load_counts(loader, record->device_counts);
}
