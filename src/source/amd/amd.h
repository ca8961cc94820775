/* AMD GPUs: sensors from the kernel's files, and counters from an agent inside the job. */
#pragma once

#include "source/source.h"

extern const struct source_ops amd_source;
