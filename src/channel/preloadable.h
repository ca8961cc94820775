/* Whether an agent can be preloaded into a program. Where it cannot, trying would print a warning
 * or stop the program. Agents use this too, so it allocates nothing. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum preload_obstacle {
    OBSTACLE_NONE,
    OBSTACLE_NO_PROGRAM,
    OBSTACLE_SETUID,
    OBSTACLE_STATIC,
    OBSTACLE_FOREIGN,
    OBSTACLE_UNREADABLE,
};

/* `folder` is as for openat(). A script stands for its interpreter. */
enum preload_obstacle preload_obstacle(int folder, const char *path);
/* Completes "PROGRAM ...". */
const char *preload_obstacle_text(enum preload_obstacle obstacle);

/* Finds a program as execvp() would. */
bool find_program(const char *name, const char *search_path, char found[PATH_MAX]);
