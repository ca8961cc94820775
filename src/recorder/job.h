/* The job's process. It is forked at once, to inherit everything as the user set it, and then
 * waits at a gate while the sources attach. */
#pragma once

#include "recorder/run.h"
#include "source/source.h"

#include <signal.h>

struct job {
    pid_t pid;
    int gate;
};

/* Leaves every signal blocked in the caller. False if the process could not be made. */
bool job_fork(const struct run_request *request, struct job *job);
void job_open_gate(struct job *job, const struct job_view *view);
/* Becomes the job, or exits as a shell would if it cannot be run. */
_Noreturn void job_exec(const struct run_request *request);
