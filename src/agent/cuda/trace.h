/* CUPTI's activity records: when each kernel and each copy ran. */
#pragma once

#include "agent/cuda/gpu.h"

CUptiResult trace_start(void);
void trace_stop(void);
void trace_kernels(bool on);
/* Has CUPTI hand over its finished records, or all of them. Needs no lock. */
void trace_flush(bool all);

/* These need the agent's lock. */

/* Ties a launch to the records that will come of it. */
void trace_expect(uint32_t correlation, struct shape *shape);
void trace_count_untraced(struct gpu *gpu, struct shape *shape);
/* Adds the records that were handed over to their shapes and GPUs. */
void trace_digest(void);
