/* Which run a `flopsight run` belongs to. */
#pragma once

#include "host/rank.h"
#include "recorder/run.h"

#include <limits.h>

struct run_identity {
    struct rank_identity rank;
    char node[HOST_NAME_MAX + 1]; /* safe in a file's name */
    uint64_t node_key;            /* the same where pids mean the same */
    uint64_t key;
    char *wanted_folder;
    char *folder; /* NULL until a recorder has claimed it */
    bool nested;  /* another flopsight's job started us, and that one will report */
};

/* False if an outer flopsight on this node is already recording this process. */
bool run_identify(const struct run_request *request, struct run_identity *identity);
void run_identity_free(struct run_identity *identity);

/* Some launchers give two launches the same marks. Every rank that finds its place taken moves on
 * in the same way, so they meet again. */
void run_identity_advance(struct run_identity *identity);

/* The environment entry that tells an inner flopsight of this run. */
char *run_identity_entry(const struct run_identity *identity);
