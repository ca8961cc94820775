/* One record file being written, and the sources that write it. */
#pragma once

#include "recorder/identity.h"
#include "recorder/link.h"

struct recording {
    struct source_context context;
    struct process_table processes;
    void *sources[SOURCE_LIMIT];
    ARRAY(struct launch *) launches;
    int64_t next_tick, next_flush;
    struct error failure; /* the first write that failed */
};

int recording_open(struct recording *recording, const struct run_request *request,
                   const struct run_identity *identity, int waiter, struct error *error);
/* Ends the file. */
void recording_close(struct recording *recording);

/* Sends each source's offer over the link. */
struct launch *recording_add_launch(struct recording *recording, int link, pid_t wrapper,
                                    const struct link_hello *hello);
void recording_adopt(struct recording *recording, struct launch *launch,
                     struct link_message *attachment);
/* `exit` is NULL if `flopsight run` vanished. */
void recording_end_launch(struct recording *recording, struct launch *launch,
                          const struct link_exit *exit);

/* Does whatever is due, and gives the time by which to call again. */
int64_t recording_step(struct recording *recording);
