/* Work of a known length in CPU time, which holds however busy the machine is. */
#pragma once

#include <time.h>

/* Keeps a function's own name and frame. */
#ifdef __clang__
#define DISTINCT __attribute__((noinline))
#else
#define DISTINCT __attribute__((noipa))
#endif
#define INLINED static inline __attribute__((always_inline))

static inline double thread_seconds(void)
{
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A macro on one line, so that all of its time is on the caller's line. */
#define SPIN(seconds)                                                                              \
    for (double end_ = thread_seconds() + (seconds); thread_seconds() < end_;)                     \
        for (int turn_ = 0; turn_ < 1000000; turn_++)                                              \
    __asm__ volatile("")
