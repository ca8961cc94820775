/* Loops whose floating-point work is known exactly, because they are written in assembly. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Enough for the longest SVE vector. */
#define KNOWN_WORK_VECTOR_BYTES 256

struct known_work {
    const char *name;
    const char *feature; /* the word in /proc/cpuinfo that it needs */
    int precision;       /* 64, 32 or 16; 0 for a loop without floating-point work */
    int width;           /* in bits; 0 for SVE */
    int operations;      /* for each lane: 1 for an add, 2 for a fused multiply-add */
    void (*loop)(uint64_t rounds, void *sums, const void *ones);
};

const struct known_work *known_work_list(size_t *count);
/* Asks the real CPU, whatever FLOPSIGHT_SYSROOT describes. */
bool known_work_can_run(const struct known_work *work);

/* Adds 1 to each lane of `sums` in each of at least one round, and gives the FLOPs of that. */
double known_work_run(const struct known_work *work, uint64_t rounds,
                      unsigned char sums[KNOWN_WORK_VECTOR_BYTES]);
