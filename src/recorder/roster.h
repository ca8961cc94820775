/* Which ranks have run on this node. A node has several files when a recorder died, or when ranks
 * came too late or were too many for one. */
#pragma once

#include "base/map.h"

#include <stdbool.h>

enum rank_state { RANK_ABSENT, RANK_STARTED, RANK_ENDED };

/* Adds to a map from rank to state what the node's files say, leaving out its only file if
 * `has_own_file`. */
void roster_read(struct map *roster, const char *folder, const char *node, bool has_own_file);
void roster_advance(struct map *roster, int32_t rank, enum rank_state state);
int64_t roster_count_ended(const struct map *roster);
