/* Turns raw samples into stacks of numbered locations. Perf events and the timer agent both feed
 * it, each in order of time. No byte of a stack goes further than this. */
#pragma once

#include "source/code/module.h"
#include "source/source.h"
#include "symbol/unwind.h"

struct raw_sample {
    pid_t tid;
    int64_t time, weight_ns;
    bool in_kernel;
    struct registers registers;
    struct stack_copy stack;
};

struct profile;

struct profile *profile_new(const struct source_context *context);
/* Writes what is left, then frees. */
void profile_finish(struct profile *profile);

/* Starts a batch of events. What is known of files and of /proc holds within one. */
void profile_begin_round(struct profile *profile);
void profile_forked(struct profile *profile, const struct process *child);
void profile_unmap_all(struct profile *profile, const struct process *process);
void profile_map(struct profile *profile, const struct process *process, uint64_t start,
                 uint64_t size, uint64_t offset, const struct mapped_file *file);
void profile_sample(struct profile *profile, struct process *process,
                    const struct raw_sample *sample);
void profile_lost(struct profile *profile, uint64_t count);
void profile_flush(struct profile *profile);
