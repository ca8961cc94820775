/* What every preloaded agent shares: it hides itself from the job's environment, and puts itself
 * back for each program that the job starts. */
#pragma once

#include "channel/preloadable.h"

#include <dlfcn.h>
#include <stdio.h>

#define EXPORT __attribute__((visibility("default")))
/* The definition that the job would have used without us. */
#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* Each agent defines these three. The variable's value is the path of its shared memory. */
extern const char agent_variable[];
void agent_start(const char *memory_path);
void agent_left_behind(const char *program, enum preload_obstacle obstacle);

/* Every wrapper calls this first, since other libraries' constructors run before ours. */
void preload_start(void);

/* Where the agent and its memory are. Empty if the job has no use for them. */
struct preload_paths {
    char library[PATH_MAX], memory[PATH_MAX];
};
extern struct preload_paths preload_paths;

/* Programs that this process starts get no agent, and starting them takes no call of ours. */
static inline void preload_stop_following(void)
{
    preload_paths.library[0] = '\0';
}

/* Writes a number and a terminator, in at most 11 bytes. printf() is not safe after vfork(). */
static inline void write_decimal(char *digit, unsigned number)
{
    unsigned place = 1;
    while (number / place >= 10)
        place *= 10;
    for (; place; place /= 10)
        *digit++ = (char)('0' + number / place % 10);
    *digit = '\0';
}

void exec_wrappers_start(void);
/* An agent may define this to hear of each stream that popen() makes. */
__attribute__((weak, visibility("hidden"))) void agent_saw_popen(FILE *stream);
/* How a command begins whose shell only starts a second one that has the agent. */
#define SECOND_SHELL_PREFIX "export LD_PRELOAD=\"${LD_PRELOAD+$LD_PRELOAD:}\""

/* The environment's entry for a variable, or NULL. The job may have replaced getenv(). */
char **environment_find(char *const *environment, const char *name);
