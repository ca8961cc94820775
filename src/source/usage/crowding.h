/* Whether the job's threads have to share CPUs. It goes by their affinity, so other users' load on
 * the machine plays no part. */
#pragma once

#include "base/pool.h"

/* A zeroed one has seen no thread. */
struct crowding {
    uint32_t runnable;
    struct pool lists;  /* the distinct affinities */
    struct map threads; /* by affinity */
};

/* Takes the content of a thread's status file. */
void crowding_add_thread(struct crowding *crowding, const char *status);
/* Gives how many threads at least are left without a CPU, and starts afresh. */
uint32_t crowding_finish(struct crowding *crowding);
