/* Carries out the policy's choices without ever waiting on the GPU for an unbounded time, except
 * for a kernel that has just been seen to end by itself. The caller holds the agent's lock. */
#pragma once

#include "agent/cuda/gpu.h"

struct launch {
    struct gpu *gpu;
    struct shape *shape;
    CUcontext context;
    CUstream stream;
    /* No other thread is in a launch, and no stream is being captured. */
    bool undisturbed;

    struct choice choice;
    int64_t began;
};

/* If true, nothing else may be launched until measure_after. */
bool measure_before(struct launch *launch);
void measure_after(struct launch *launch, bool launched);
/* Collects results, and frees the counters if they have not been used for a while or if `last`.
 * Does nothing while the GPU stays busy. */
void measure_tidy(struct gpu *gpu, bool last);
/* Needs no lock, since the driver may hold its own. */
void measure_context_gone(CUcontext context);
