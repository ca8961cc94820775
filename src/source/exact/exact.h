/* Exact counts of CPU work, from the agent that translates the job's code. */
#pragma once

#include "source/source.h"

extern const struct source_ops exact_source;

/* What `flopsight run` tells the recorder. If the job is counted, the memory comes with it. */
struct exact_attachment {
    char obstacle[320];
};

void exact_attach(void **state, struct job_view *job, struct handover *offer,
                  struct handover *attachment);
void exact_detach(void *state);
