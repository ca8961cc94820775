/* Which rank of which job a process is, from what its launcher put in the environment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* ALPS, and PALS without PMI, give a rank but no size. */
#define WORLD_SIZE_UNKNOWN UINT32_MAX

struct rank_identity {
    int32_t rank;
    uint32_t world_size; /* 0: no launcher */
    uint32_t local_size; /* ranks on this node; 0: unknown */
    uint64_t key;        /* the same for every rank of one launch, on every node */
    char launcher[16];
    char job[48]; /* the scheduler's job and step, or else part of the key */
};

/* Reads the process's environment, and its ancestors' where several launchers left their marks.
 * Gives false if the environment cannot be read, as in the middle of an exec. */
bool rank_detect(pid_t pid, struct rank_identity *identity);

/* Whether this program hands its ranks to a daemon, so that they are not its descendants. */
bool launcher_detaches_ranks(char *const *command);
