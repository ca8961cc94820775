/* NVIDIA GPUs from outside the job: memory, power, energy, clocks and unit activity. */
#pragma once

#include "source/source.h"

extern const struct source_ops nvml_source;
