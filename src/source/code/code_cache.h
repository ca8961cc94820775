/* Under exact counting a thread runs a translation of the program. This leads from an address in
 * the translation back to the program's own. */
#pragma once

#include "base/registers.h"
#include "channel/exact.h"
#include "source/processes.h"

struct code_caches {
    ARRAY(const struct exact_image *) all;
};

void code_caches_remove(struct code_caches *caches, const struct exact_image *image);
/* Leaves registers alone that were not taken in a code cache. */
void code_cache_to_native(const struct code_caches *caches, const struct process *process,
                          int64_t time, struct registers *registers);
