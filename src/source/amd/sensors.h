/* One AMD GPU's memory, power and load, from the amdgpu driver's files. */
#pragma once

#include "source/amd/topology.h"
#include "source/gpu_series.h"

enum { GTT_USED, GTT_PEAK, GTT_TOTAL, GTT_COLUMNS };
extern const struct series_column gtt_columns[GTT_COLUMNS];

struct amd_sensors {
    char folder[64], hwmon[96];
    int64_t vram_total, vram, vram_peak, gtt[GTT_COLUMNS]; /* KiB, or SERIES_MISSING */
    /* Without the firmware's accumulator, energy is added up from readings of the power. */
    bool has_accumulator;
    /* Another die or partition reports the whole board's power. */
    bool metered_elsewhere;
    uint64_t first_accumulator;
    double millijoules;
    int64_t last_power, last_time;
};

void amd_sensors_open(const struct amd_gpu *gpu, struct amd_sensors *sensors);
/* Cheap. Keeps the peaks between points. */
void amd_sensors_read_memory(struct amd_sensors *sensors);
/* This asks the firmware, which takes about a millisecond. */
void amd_sensors_read(struct amd_sensors *sensors, int64_t now, int64_t values[GPU_COLUMNS]);
/* In milliwatts, or SERIES_MISSING. */
int64_t amd_sensors_read_power(const struct amd_sensors *sensors);
