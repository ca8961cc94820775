/* The time series that every vendor's GPUs share. */
#pragma once

#include "base/clock.h"
#include "record/series.h"

/* An energy reading alone takes NVIDIA's driver 11 ms. */
#define SHORTEST_DEFAULT_GPU_INTERVAL (450 * MILLISECOND)
#define ACTIVITY_SCALE 0.01

enum {
    GPU_MEMORY,
    GPU_MEMORY_PEAK,
    GPU_POWER,
    GPU_ENERGY,
    GPU_SM_CLOCK,
    GPU_MEMORY_CLOCK,
    GPU_BUSY,
    GPU_FIRST_ACTIVITY,
    GPU_COLUMNS = GPU_FIRST_ACTIVITY + 8
};
extern const struct series_column gpu_columns[GPU_COLUMNS];
