/* Reads one GPU. These calls take milliseconds, so they are made off the recorder's main thread. */
#pragma once

#include "source/gpu_series.h"
#include "source/nvml/select.h"

struct gpu {
    nvml_device handle, board;
    bool partition;
    unsigned index, instance, max_clock_mhz;
    char uuid[GPU_NAME_SIZE], model[GPU_NAME_SIZE];
    unsigned long long memory_total, first_energy;
    int64_t memory_peak;
    /* Why there is no energy or activity; empty if there is. */
    char no_energy[160], no_activity[160];
    nvml_gpm_sample samples[2];
    int64_t sample_time;
};

void gpu_open(const struct nvml_api *api, nvml_device handle, struct gpu *gpu);
void gpu_close(const struct nvml_api *api, struct gpu *gpu);
/* Cheap. Keeps the peak between points. */
int64_t gpu_read_memory(const struct nvml_api *api, struct gpu *gpu);
void gpu_read(const struct nvml_api *api, struct gpu *gpu, int64_t values[GPU_COLUMNS]);
