#include "source/gpu_series.h"

const struct series_column gpu_columns[GPU_COLUMNS] = {
    [GPU_MEMORY] = {"memory_bytes", "B", SERIES_LEVEL, KIB},
    [GPU_MEMORY_PEAK] = {"memory_peak_bytes", "B", SERIES_LEVEL, KIB},
    [GPU_POWER] = {"power_watts", "W", SERIES_LEVEL, 1e-3},
    [GPU_ENERGY] = {"energy_joules", "J", SERIES_COUNTER, 1e-3},
    [GPU_SM_CLOCK] = {"clock_mhz", "MHz", SERIES_LEVEL, 1},
    [GPU_MEMORY_CLOCK] = {"memory_clock_mhz", "MHz", SERIES_LEVEL, 1},
    [GPU_BUSY] = {"busy_percent", "%", SERIES_LEVEL, 1},
    {"sm_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
    {"occupancy_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
    {"fp64_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
    {"fp32_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
    {"fp16_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
    {"integer_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
    {"tensor_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
    {"dram_percent", "%", SERIES_MEAN, ACTIVITY_SCALE},
};
