/* The conversation between `flopsight run` and its node's recorder.
 *
 *   run       recorder
 *   HELLO  ->
 *          <- OFFER for each source, then WELCOME; or else SEEN_BEFORE or FULL
 *   ATTACHMENT for each source ->
 *   LAST_WORD for some sources, then EXIT ->
 *          <- FAREWELL or LAST_FAREWELL
 *
 * A NOTICE for the user can come at any time. Both ends are the same program. */
#pragma once

#include "source/source.h"

enum link_kind {
    LINK_HELLO,
    LINK_OFFER,
    LINK_WELCOME,     /* with the run folder, or nothing if the run is not being recorded */
    LINK_SEEN_BEFORE, /* this rank has run under this key, so the launch is a later one */
    LINK_FULL,
    LINK_ATTACHMENT,
    LINK_NOTICE,
    LINK_TERMINATING, /* the rank got TERM, so KILL may follow */
    LINK_LAST_WORD,
    LINK_EXIT,
    LINK_FAREWELL,
    LINK_LAST_FAREWELL, /* the recorder has finished; with the report, or nothing */
};

struct link_hello {
    pid_t job;
    struct rank_identity rank;
    struct cpu_mask allowed_cpus, possible_cpus;
    bool resumed;
};

struct link_exit {
    int64_t started, ended;
    int wait_status;
    struct rusage usage;
};

struct link_message {
    enum link_kind kind;
    uint32_t source;
    struct handover content;
};

/* The peer's pid, or 0 if it is another user's process. */
pid_t link_trusted_peer(int link);
void link_set_timeout(int link, int64_t nanoseconds);
/* These give 0 or -errno: -EPIPE if the other end has gone, and -EAGAIN on a timeout. */
int link_send(int link, enum link_kind kind, uint32_t source, const struct handover *content);
int link_send_bytes(int link, enum link_kind kind, const void *bytes, size_t size);
int link_send_string(int link, enum link_kind kind, const char *string);
int link_receive(int link, struct link_message *message);
/* Closes the descriptors that are still in it. */
void link_message_free(struct link_message *message);

void handover_free(struct handover *handover);
