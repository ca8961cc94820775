/* Append-only files that are written on a node's own storage, and copied to their places now and
 * then. A zeroed staging has no such storage, and leaves files where they are. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct staged_file {
    int local, final;
    char *local_path, *final_path;
    off_t copied;
};

struct staging {
    const char *folder;
    uint64_t key; /* the run's */
    ARRAY(struct staged_file) files;
};

/* Replaces `*file`, which is open on `path`, with the descriptor to write to. It stays as it is on
 * failure. What an earlier recorder of the run left in the local file is kept. */
int staging_add(struct staging *staging, int *file, const char *path, struct error *error);
/* Takes on what a recorder that was killed had not yet copied to `path`. */
void staging_recover(struct staging *staging, const char *path);

int staging_copy(struct staging *staging, struct error *error);
/* Copies, and removes each local file whose copy is whole. */
int staging_close(struct staging *staging, struct error *error);
