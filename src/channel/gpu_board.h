/* What the recorder tells a job's GPU agents, in a memfd that `flopsight run` holds.
 *
 * An agent names each GPU that it meets in a message, rings the bell (a pipe) and waits for that
 * GPU's answer. So the catalog is read only if a job uses a GPU, and only for its chip. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Holds three paths between colons: the channel, the board and the bell. */
#define GPU_VARIABLE "FLOPSIGHT_GPU_CHANNEL"
#define GPU_UUID_SIZE 48
#define GPU_COUNTER_LIMIT 64
#define GPU_PASS_LIMIT 32
#define GPU_ANSWER_LIMIT 64
#define GPU_NO_GATE (-1)

struct gpu_counter {
    char name[128];
    uint8_t pass;
    /* The counter of pass 0 without which this one is zero. */
    int8_t gate;
    /* Equal work gives equal counts, as it does not for cycles or bytes. */
    bool repeats;
    /* It only stands in for better counters, where those cannot be used. */
    bool stands_in;
};

/* Counters are in order of pass. */
struct gpu_plan {
    uint32_t counter_count;
    struct gpu_counter counters[GPU_COUNTER_LIMIT];
};

struct gpu_answer {
    char uuid[GPU_UUID_SIZE];
    /* Without counters, the GPU is only traced. */
    struct gpu_plan plan;
};

struct gpu_board {
    /* Grows when a recorder takes over, which must be told everything again. */
    _Atomic uint32_t recorders;
    bool exact;
    _Atomic uint32_t answer_count;
    struct gpu_answer answers[GPU_ANSWER_LIMIT];
};
