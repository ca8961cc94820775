/* The perf events that sample one job, and the layout of what they write. */
#pragma once

#include "source/sampler/meeting.h"
#include "source/sampler/schedule.h"

#include <linux/perf_event.h>

#ifdef __x86_64__
/* ax bx cx dx si di bp sp ip, and r8 to r15. */
#define SAMPLED_REGISTERS 0xff01ffULL
#else
#define SAMPLED_REGISTERS ((1ULL << 33) - 1)
#endif

struct perf_events {
    bool cycles, includes_system;
    size_t cpu_count;
    /* For each CPU: one event that reports forks and mappings, then one for each rate. A period
     * cannot be changed in threads that already exist, but a whole event can be switched off. */
    ARRAY(int) descriptors;
};

/* A software event that counts nothing, on our clock. */
struct perf_event_attr perf_dummy_attributes(void);
/* Gives the descriptor or -errno. */
int perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu);
void perf_explain_failure(int code, struct shortfall *shortfall);

/* They start at the job's exec, at the first rate. Set `cycles` first if they may be used. */
int perf_events_open(struct perf_events *events, pid_t pid, const struct sampler_offer *offer,
                     const struct rate_level *levels, size_t level_count);
void perf_events_close(struct perf_events *events);
int perf_events_connect(const struct perf_events *events, const struct handover *rings);
void perf_events_next_level(const struct perf_events *events, size_t from_level);
void perf_events_total(const struct perf_events *events, uint64_t *count, uint64_t *running_ns);
