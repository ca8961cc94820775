/* Passes signals on so that the job gets each exactly once.
 *
 * A signal sent to the process group, or to every process in turn, reaches the job by itself, yet
 * looks to us just like one sent to us alone. So an idle second process sits in the group as a
 * witness: what it got too is not passed on. */
#pragma once

#include "base/array.h"
#include "recorder/link.h"

#include <sys/signalfd.h>

struct held_signal {
    struct signalfd_siginfo details;
    int64_t deadline;
};

struct relay {
    int signals; /* readable when there is work */
    pid_t job, witness;
    int witness_link;
    ARRAY(struct held_signal) held;
    bool asked_to_stop, asked_to_end;
    bool got_term; /* for the caller to clear */
    int job_stopped_by;
    int terminal; /* if we lead a process group on one, or else -1 */
    int64_t opened;
    bool job_ended;
    struct link_exit exit;
};

/* `command` is the tail of main()'s argv, which the witness erases from its own name. */
void relay_open(struct relay *relay, pid_t job, char **command);
void relay_close(struct relay *relay);

/* Handles signals, reaps children, and gives the time by which to call again. */
int64_t relay_step(struct relay *relay);
