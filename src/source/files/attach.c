#include "base/file.h"
#include "channel/files.h"
#include "channel/receiver.h"
#include "source/files/files.h"

struct attached {
    int memory;
    struct error why_not;
};

static void start(struct attached *attached, struct job_view *job)
{
    enum preload_obstacle obstacle = job_preload_obstacle(job);
    attached->memory = -1;
    if (obstacle != OBSTACLE_NONE) {
        error_describe(&attached->why_not, 0, "%s %s", job->program,
                       preload_obstacle_text(obstacle));
        return;
    }
    int memory = shared_memory_create(sizeof(struct file_table), &attached->why_not);
    attached->memory = MAX(memory, -1);
    if (memory >= 0 && job_preload_agent(job, "io", FILES_VARIABLE, memory, &attached->why_not) < 0)
        close_indirect(&attached->memory);
}

void files_attach(void **state, struct job_view *job, struct handover *offer UNUSED,
                  struct handover *attachment)
{
    if (job->options->no_io)
        return;
    if (!*state)
        start(*state = NEW(struct attached), job);
    const struct attached *attached = *state;
    if (attached->memory >= 0)
        ARRAY_PUSH(attachment->descriptors, attached->memory);
    else
        text_append(&attachment->bytes, attached->why_not.message);
}

void files_detach(void *state)
{
    close_indirect(&((struct attached *)state)->memory);
    free(state);
}
