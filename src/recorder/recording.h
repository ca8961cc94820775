/* One record file being written, and the sources that write it. */
#pragma once

#include "recorder/identity.h"
#include "recorder/link.h"

struct recording {
    struct source_context context;
    struct process_table processes;
    void *sources[SOURCE_LIMIT];
    ARRAY(struct launch *) launches;
    int64_t next_tick, next_flush, next_copy, copy_interval;
    struct staging staging;
    const struct run_observer *observer;
    struct observed_run observed;
    void *observer_state;
    struct error notice;  /* for the user; cleared once it is told */
    struct error failure; /* the first write that failed */
};

/* Completes the files of the node's earlier recorders from what they left in --tmpdir. */
void recording_recover(const struct run_request *request, const struct run_identity *identity);

int recording_open(struct recording *recording, const struct run_request *request,
                   const struct run_identity *identity, int waiter, struct error *error);
/* Ends the file. */
void recording_close(struct recording *recording);

/* Sends each source's offer over the link. */
struct launch *recording_add_launch(struct recording *recording, int link, pid_t wrapper,
                                    const struct link_hello *hello);
/* Takes an attachment or a last word. */
void recording_hear(struct recording *recording, struct launch *launch,
                    struct link_message *message);
/* `exit` is NULL if `flopsight run` vanished. */
void recording_end_launch(struct recording *recording, struct launch *launch,
                          const struct link_exit *exit);

/* Saves what there is at once, and from now on copies each frame to the run folder. */
void recording_expect_kill(struct recording *recording);

/* Does whatever is due, and gives the time by which to call again. */
int64_t recording_step(struct recording *recording);
