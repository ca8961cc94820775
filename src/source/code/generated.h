/* Code that a process generates. Its addresses are named afterwards, from the map that runtimes
 * write for perf, because some write that only as they exit. */
#pragma once

#include "source/code/code.h"

/* For one process. A zeroed one is empty. */
struct generated_code {
    struct map locations; /* by address */
    struct map functions; /* by location: the name that was last written */
    int64_t next_look;
};

struct location generated_locate(struct code *code, struct generated_code *generated,
                                 struct module *module, uint64_t address);
/* Reads the map if that is due, or if `last`. Maps older than `since`, in real time, are some
 * earlier process's. */
void generated_name(struct code *code, struct generated_code *generated, pid_t pid, int64_t since,
                    bool last);
void generated_free(struct generated_code *generated);
