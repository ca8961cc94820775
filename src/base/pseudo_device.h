/* Inline, so that code loaded into a job can use it without linking anything. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <string.h>

/* Nothing is stored in these. */
static inline bool is_pseudo_device(const char *path)
{
    static const char starts[][16] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty",
                                      "/dev/pts/",   "/dev/ptmx",    "/memfd:"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}
