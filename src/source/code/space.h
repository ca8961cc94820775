/* Where each module lies in one process. */
#pragma once

#include "source/code/module.h"

struct mapping {
    uint64_t start, end, offset;
    struct module *module;
};

struct space {
    ARRAY(struct mapping) mappings; /* sorted and disjoint */
};

/* Replaces whatever it overlaps. */
void space_map(struct space *space, struct mapping mapping);
const struct mapping *space_find(const struct space *space, uint64_t address);
/* Adds the code that /proc lists and the space lacks. */
void space_fill_from_proc(struct space *space, pid_t pid, struct modules *modules);
