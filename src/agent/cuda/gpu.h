/* What the agent keeps for each GPU that its process uses. The caller holds the agent's lock. */
#pragma once

#include "agent/cuda/counters.h"

#define SAMPLE_BATCH 16

struct gpu {
    uint64_t client;
    struct gpu_identity identity;
    struct shapes shapes;
    struct map functions_by_handle, graphs_by_handle;

    struct gpu_activity unsent;
    uint64_t busy_from, busy_until;
    bool announced;
    size_t shapes_announced;

    _Atomic bool measuring; /* false once the counters have failed for good */
    struct policy policy;
    struct counters counters;
    /* Ranges that the counters hold. A NULL shape's is to be thrown away. */
    struct pending {
        struct shape *shape;
        uint64_t launch;
    } pending[SAMPLE_BATCH];
    size_t pending_count;
    int64_t pending_since, retry_at, backoff;
    enum need last_need;
    uint32_t failures;
};

/* By CUDA's number for it in this process. The first call asks the recorder what to count. */
struct gpu *gpu_numbered(uint32_t ordinal);
/* Steps through those in use. Start with 0. */
struct gpu *gpu_next(uint32_t *cursor);
#define FOR_EACH_GPU(gpu, cursor) for (struct gpu * (gpu); ((gpu) = gpu_next(&(cursor)));)

/* Sends what the recorder does not know yet. What does not fit waits for the next call. */
void gpus_publish(void);
/* False if the shape's number would mean nothing to the recorder. */
bool gpu_announce(struct gpu *gpu);
/* Says why, and gives up on this GPU's counters unless they may come free. */
void gpu_counters_failed(struct gpu *gpu, CUptiResult result);
