/* The interface behind which each measured thing sits.
 *
 * A source has two halves. One lives in the node's recorder and writes records. The other lives in
 * each `flopsight run`, prepares its job before the exec, and holds what must outlast a recorder
 * that dies. They exchange one handover each way whenever the two processes meet. Every operation
 * is optional, and none can fail the job: a source says what it lacks with record_note(). */
#pragma once

#include "base/array.h"
#include "base/text.h"
#include "channel/preloadable.h"
#include "record/writer.h"
#include "source/options.h"
#include "source/processes.h"

#include <sched.h>

/* The sender keeps its descriptors. The receiver's are closed after the call, except those that it
 * takes by setting them to -1. */
struct handover {
    struct text bytes;
    ARRAY(int) descriptors;
};

/* Copies a structure out of a handover if it holds exactly that. */
bool handover_get(const struct handover *handover, void *structure, size_t size);

struct source_context {
    const struct source_options *options;
    struct record_writer *writer;
    struct process_table *processes;
    int64_t started;
    int waiter;        /* an epoll descriptor */
    struct code *code; /* the names of addresses, which all sources share */
};

/* Has `drain` called whenever the descriptor is readable. */
void source_watch(const struct source_context *context, int descriptor);

/* The job as `flopsight run` sees it. Until its first attach is over, it has not called exec. */
struct job_view {
    const struct source_options *options;
    pid_t pid;
    const char *program;
    int64_t started;
    ARRAY(char *) environment;           /* NAME=value entries to set */
    void (*notify)(const char *message); /* tells the user */
};

/* Tells one of our agents where its memory is, and gives the path by which the job can load it. */
int job_offer_agent(struct job_view *job, const char *agent, const char *variable, int memory,
                    char **path, struct error *error);
/* The same, and adds it to the job's LD_PRELOAD. */
int job_preload_agent(struct job_view *job, const char *agent, const char *variable, int memory,
                      struct error *error);

enum preload_obstacle job_preload_obstacle(const struct job_view *job);

struct source_ops {
    /* In the recorder. */
    void *(*open)(const struct source_context *context);
    void (*offer)(void *source, const struct launch *launch, struct handover *offer);
    void (*adopt)(void *source, struct launch *launch, struct handover *attachment);
    /* Empties buffers, and gives the time by which to call again. */
    int64_t (*drain)(void *source, int64_t now);
    /* Adds a point to each time series. */
    void (*tick)(void *source, int64_t now);
    /* Writes all that a kill would otherwise lose. Called at least once a second. */
    void (*flush)(void *source, int64_t now);
    void (*hear)(void *source, struct launch *launch, struct handover *last_word);
    /* The launch's job has ended, and a drain has followed. */
    void (*release)(void *source, struct launch *launch);
    /* Writes what is left, then frees. */
    void (*close)(void *source);

    /* In `flopsight run`. `*state` is NULL the first time, and is kept for the next recorder. */
    void (*attach)(void **state, struct job_view *job, struct handover *offer,
                   struct handover *attachment);
    /* Acts on the passing of time, and gives the time of the next call. */
    int64_t (*pace)(void *state, int64_t now);
    /* The job has ended. What is put in the handover goes to `hear`. */
    void (*conclude)(void *state, struct handover *last_word);
    void (*detach)(void *state);
};

#define SOURCE_LIMIT 16
/* In the order in which they are called, and ending with NULL. */
extern const struct source_ops *const all_sources[];
