#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Nanoseconds on the clock that every part of a node shares. */
static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * SECOND + time.tv_usec * MICROSECOND;
}

static inline double to_seconds(int64_t nanoseconds)
{
    return (double)nanoseconds / (double)SECOND;
}

/* A timeout for poll(), rounded up so that the deadline has passed on return. */
static inline int milliseconds_until(int64_t deadline)
{
    int64_t left = deadline - clock_now();
    if (left > INT32_MAX * MILLISECOND)
        return -1;
    return left > 0 ? (int)((left + MILLISECOND - 1) / MILLISECOND) : 0;
}
