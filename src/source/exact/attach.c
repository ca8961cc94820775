/* The half in `flopsight run`: makes the shared memory and preloads the agent. */
#include "base/file.h"
#include "channel/exact.h"
#include "channel/receiver.h"
#include "source/exact/exact.h"

#include <stdio.h>

#ifdef __x86_64__
#define CAN_TRANSLATE true
#else
#define CAN_TRANSLATE false
#endif

struct counted_job {
    struct exact_attachment summary;
    int memory;
};

static int prepare(struct counted_job *counted, struct job_view *job, struct error *error)
{

    struct rlimit file_size;
    if (!CAN_TRANSLATE)
        return error_set(error, ENOTSUP, "exact counting needs an x86-64 CPU");
    enum preload_obstacle obstacle = job_preload_obstacle(job);
    if (obstacle != OBSTACLE_NONE)
        return error_set(error, ENOEXEC, "%s %s", job->program, preload_obstacle_text(obstacle));
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < EXACT_FILE_SIZE)
        return error_set(error, EFBIG, "ulimit -f forbids the sparse memory that holds the counts");
    int memory = shared_memory_create(EXACT_FILE_SIZE, error);
    if (memory < 0)
        return memory;
    counted->memory = memory;

    return job_preload_agent(job, "exact", EXACT_VARIABLE, counted->memory, error);
}

void exact_attach(void **state, struct job_view *job, struct handover *offer UNUSED,
                  struct handover *attachment)
{
    struct counted_job *counted = *state;
    struct error error;
    if (!job->options->exact_cpu)
        return;
    if (!counted) {
        *state = counted = NEW(struct counted_job);
        counted->memory = -1;
        if (prepare(counted, job, &error) < 0) {
            close_indirect(&counted->memory);
            snprintf(counted->summary.obstacle, sizeof counted->summary.obstacle, "%.300s",
                     error.message);
            AUTO_FREE char *message = xasprintf("%s, so the job runs uncounted", error.message);
            job->notify(message);
        }
    }
    text_append_bytes(&attachment->bytes, &counted->summary, sizeof counted->summary);
    if (counted->memory >= 0)
        ARRAY_PUSH(attachment->descriptors, counted->memory);
}

void exact_detach(void *state)
{
    close_indirect(&((struct counted_job *)state)->memory);
    free(state);
}
