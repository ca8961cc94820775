#include "source/nvml/device.h"

#include "base/clock.h"

#include <math.h>
#include <stdio.h>

/* NVML refreshes the counters behind GPM ten times a second. */
#define SHORTEST_GPM_INTERVAL (110 * MILLISECOND)

static const enum nvml_gpm_metric_id activities[GPU_COLUMNS - GPU_FIRST_ACTIVITY] = {
    GPM_SM, GPM_OCCUPANCY, GPM_FP64, GPM_FP32, GPM_FP16, GPM_INTEGER, GPM_TENSOR, GPM_DRAM};

static int take_sample(const struct nvml_api *api, struct gpu *gpu, nvml_gpm_sample sample)
{
    return gpu->partition ? api->gpm_mig_sample(gpu->board, gpu->instance, sample)
                          : api->gpm_sample(gpu->handle, sample);
}

static void start_activity(const struct nvml_api *api, struct gpu *gpu)
{
    struct nvml_gpm_support support = {.version = NVML_GPM_VERSION};
    if (api->gpm_support(gpu->board, &support) != NVML_OK || !support.supported) {
        snprintf(gpu->no_activity, sizeof gpu->no_activity,
                 "%s has no GPM, which data-centre GPUs have from Hopper on", gpu->model);
        return;
    }
    int status = api->gpm_allocate(&gpu->samples[0]) ?: api->gpm_allocate(&gpu->samples[1]);
    status = status ?: take_sample(api, gpu, gpu->samples[0]);
    gpu->sample_time = clock_now();
    if (status != NVML_OK)
        snprintf(gpu->no_activity, sizeof gpu->no_activity, "NVML gives no GPM samples: %s",
                 api->error_string(status));
}

void gpu_open(const struct nvml_api *api, nvml_device handle, struct gpu *gpu)
{
    *gpu = (struct gpu){.handle = handle, .memory_peak = SERIES_MISSING};
    gpu->partition = api->mig_parent(handle, &gpu->board) == NVML_OK &&
                     api->mig_instance(handle, &gpu->instance) == NVML_OK;
    if (!gpu->partition)
        gpu->board = handle;
    api->index(gpu->board, &gpu->index);
    api->uuid(handle, gpu->uuid, sizeof gpu->uuid);
    api->name(handle, gpu->model, sizeof gpu->model);
    api->max_clock_mhz(gpu->board, NVML_SM_CLOCK, &gpu->max_clock_mhz);
    gpu_read_memory(api, gpu);

    int status = gpu->partition ? NVML_OK : api->energy_mj(handle, &gpu->first_energy);
    if (gpu->partition)
        snprintf(gpu->no_energy, sizeof gpu->no_energy,
                 "a MIG slice has no meter of its own, and the board's covers other slices too");
    else if (status != NVML_OK)
        snprintf(gpu->no_energy, sizeof gpu->no_energy, "NVML gives no energy for %s: %s",
                 gpu->model, api->error_string(status));
    start_activity(api, gpu);
}

void gpu_close(const struct nvml_api *api, struct gpu *gpu)
{
    for (size_t i = 0; i < COUNT_OF(gpu->samples); i++)
        if (gpu->samples[i])
            api->gpm_free(gpu->samples[i]);
}

int64_t gpu_read_memory(const struct nvml_api *api, struct gpu *gpu)
{
    struct nvml_memory memory = {.version = NVML_MEMORY_VERSION};
    if (api->memory(gpu->handle, &memory) != NVML_OK)
        return SERIES_MISSING;
    int64_t used = (int64_t)(memory.used / KIB);
    gpu->memory_total = memory.total;
    gpu->memory_peak = MAX(gpu->memory_peak, used);
    return used;
}

static void read_activity(const struct nvml_api *api, struct gpu *gpu, int64_t *values)
{
    if (gpu->no_activity[0] || clock_now() - gpu->sample_time < SHORTEST_GPM_INTERVAL ||
        take_sample(api, gpu, gpu->samples[1]) != NVML_OK)
        return;
    gpu->sample_time = clock_now();
    AUTO_FREE struct nvml_gpm_query *query = NEW(struct nvml_gpm_query);
    query->version = NVML_GPM_VERSION;
    query->count = COUNT_OF(activities);
    query->earlier = gpu->samples[0];
    query->later = gpu->samples[1];
    for (size_t i = 0; i < COUNT_OF(activities); i++)
        query->metrics[i].id = activities[i];
    bool answered = api->gpm_metrics(query) == NVML_OK;
    for (size_t i = 0; answered && i < COUNT_OF(activities); i++)
        if (query->metrics[i].status == NVML_OK && isfinite(query->metrics[i].value))
            values[i] = llround(query->metrics[i].value / ACTIVITY_SCALE);
    gpu->samples[0] = query->later;
    gpu->samples[1] = query->earlier;
}

void gpu_read(const struct nvml_api *api, struct gpu *gpu, int64_t values[GPU_COLUMNS])
{
    for (int i = 0; i < GPU_COLUMNS; i++)
        values[i] = SERIES_MISSING;
    values[GPU_MEMORY] = gpu_read_memory(api, gpu);
    values[GPU_MEMORY_PEAK] = gpu->memory_peak;
    read_activity(api, gpu, values + GPU_FIRST_ACTIVITY);

    unsigned number;
    unsigned long long energy;
    struct nvml_utilization utilization;
    if (!gpu->no_energy[0] && api->energy_mj(gpu->handle, &energy) == NVML_OK &&
        energy >= gpu->first_energy)
        values[GPU_ENERGY] = (int64_t)(energy - gpu->first_energy);
    if (!gpu->partition && api->power_mw(gpu->handle, &number) == NVML_OK)
        values[GPU_POWER] = number;
    if (api->clock_mhz(gpu->board, NVML_SM_CLOCK, &number) == NVML_OK)
        values[GPU_SM_CLOCK] = number;
    if (api->clock_mhz(gpu->board, NVML_MEMORY_CLOCK, &number) == NVML_OK)
        values[GPU_MEMORY_CLOCK] = number;
    if (api->utilization(gpu->handle, &utilization) == NVML_OK)
        values[GPU_BUSY] = utilization.gpu;
}
