/* What a GPU agent tells the recorder. A MESSAGE_GPU holds a run of these entries. */
#pragma once

#include "channel/gpu_board.h"

#include <stddef.h>

#define GPU_TEXT_LIMIT 4096
/* For one process on one GPU. */
#define GPU_SHAPE_LIMIT 32768

enum gpu_copy_kind {
    GPU_COPY_TO_DEVICE,
    GPU_COPY_TO_HOST,
    GPU_COPY_WITHIN,
    GPU_COPY_TO_PEER,
    GPU_COPY_KINDS
};

enum gpu_trouble {
    GPU_NO_CUPTI,
    GPU_CUPTI_TAKEN,
    GPU_STEPPED_BACK,
    GPU_RECORDS_LOST,
    GPU_COUNTERS_FORBIDDEN,
    GPU_COUNTERS_BUSY,
    GPU_COUNTERS_FAILED,
    GPU_COUNTER_UNUSABLE,
    GPU_TROUBLES
};

struct gpu_identity {
    char uuid[GPU_UUID_SIZE], model[96];
    char chip[16]; /* empty if the counters are out of reach */
    uint32_t multiprocessors, clock_mhz;
};

struct gpu_geometry {
    uint32_t grid[3], block[3];
};

/* Launches that are expected to do the same work: of one kernel with one geometry and the same
 * arguments but for pointers, or of one graph. They are numbered from 1. */
struct gpu_shape {
    uint32_t number;
    uint32_t graph; /* for a kernel that runs as part of one */
    bool is_graph;
    struct gpu_geometry geometry;
    uint64_t arguments; /* a hash */
};

/* These two are amounts since the last entry. */
struct gpu_launches {
    uint64_t count, timed, ns;
};

struct gpu_activity {
    uint64_t busy_ns, measuring_ns;
    struct gpu_copies {
        uint64_t count, bytes, ns;
    } copies[GPU_COPY_KINDS];
};

enum gpu_entry_kind {
    GPU_ENTRY_DEVICE,
    GPU_ENTRY_SHAPE, /* followed by the kernel's name */
    GPU_ENTRY_LAUNCHES,
    GPU_ENTRY_ACTIVITY,
    GPU_ENTRY_SAMPLE,  /* followed by a double for each counter of the pass */
    GPU_ENTRY_TROUBLE, /* followed by CUPTI's words for it */
    GPU_ENTRY_KINDS
};

struct gpu_entry {
    enum gpu_entry_kind kind;
    uint32_t tail_size; /* a multiple of 8 */
    uint64_t client;    /* one process's use of one GPU */
    union {
        struct gpu_identity device;
        struct gpu_shape shape;
        struct {
            uint32_t shape;
            struct gpu_launches amounts;
        } launches;
        struct gpu_activity activity;
        struct {
            uint32_t shape, first_counter;
            uint64_t launch; /* of the shape, from 1 */
        } sample;
        enum gpu_trouble trouble;
    };
};

/* Only the kind's own member of the union is sent. */
static inline size_t gpu_entry_head_size(enum gpu_entry_kind kind)
{
    const struct gpu_entry *entry = NULL;
    static const size_t sizes[GPU_ENTRY_KINDS] = {sizeof entry->device,   sizeof entry->shape,
                                                  sizeof entry->launches, sizeof entry->activity,
                                                  sizeof entry->sample,   sizeof entry->trouble};
    return offsetof(struct gpu_entry, device) + (sizes[kind] + 7) / 8 * 8;
}
