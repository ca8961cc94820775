/* The half in `flopsight run`: makes the shared memory and preloads the agent. */
#include "base/file.h"
#include "channel/exact.h"
#include "channel/preloadable.h"
#include "source/exact/exact.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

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
    char path[PATH_MAX];
    struct rlimit file_size;
    if (!CAN_TRANSLATE)
        return error_set(error, ENOTSUP, "exact counting needs an x86-64 CPU");
    enum preload_obstacle obstacle = find_program(job->program, getenv("PATH"), path)
                                         ? preload_obstacle(AT_FDCWD, path)
                                         : OBSTACLE_NO_PROGRAM;
    if (obstacle != OBSTACLE_NONE)
        return error_set(error, ENOEXEC, "%s %s", job->program, preload_obstacle_text(obstacle));
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < EXACT_FILE_SIZE)
        return error_set(error, EFBIG, "ulimit -f forbids the sparse memory that holds the counts");
    counted->memory = memfd_create("flopsight-exact", MFD_CLOEXEC);
    if (counted->memory < 0 || ftruncate(counted->memory, EXACT_FILE_SIZE) < 0)
        return error_from_errno(error, "cannot create the memory that holds the counts");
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
