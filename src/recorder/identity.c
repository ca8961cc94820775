#include "recorder/identity.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"
#include "host/process.h"
#include "record/folder.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUTER_RUN_VARIABLE "FLOPSIGHT_OUTER_RUN"
#define LONGEST_PROGRAM_NAME 64

static void make_safe_for_file_name(char *name)
{
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || !strchr("-_+.", *at)))
            *at = '_';
}

static void identify_node(struct run_identity *identity)
{
    if (gethostname(identity->node, sizeof identity->node - 1) < 0 || !identity->node[0])
        snprintf(identity->node, sizeof identity->node, "unnamed");
    make_safe_for_file_name(identity->node);
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    identity->node_key = hash_string(pid_namespace.st_ino, identity->node);
}

static bool is_ancestor(pid_t candidate)
{
    pid_t pid = getppid();
    while (pid > 1 && pid != candidate)
        pid = process_parent(pid);
    return pid == candidate;
}

/* Gives false if we are already being recorded. */
static bool join_outer_run(struct run_identity *identity)
{
    char *at = getenv(OUTER_RUN_VARIABLE);
    if (!at)
        return true;
    pid_t outer = (pid_t)strtol(at, &at, 10);
    bool same_node = *at == ':' && strtoull(at + 1, &at, 16) == identity->node_key;
    if (same_node && is_ancestor(outer))
        return false;
    /* The variable can outlive its run, as in a batch script that the job submitted. */
    if (*at != ':' || access(at + 1, W_OK) < 0 || run_folder_has_report(at + 1) ||
        (same_node && !process_parent(outer)))
        return true;
    identity->folder = xstrdup(at + 1);
    identity->nested = true;
    return true;
}

static char *default_folder(const struct run_request *request, const struct rank_identity *rank)
{
    const char *scheduled = getenv("SLURM_JOB_ID") ?: getenv("PBS_JOBID") ?: getenv("LSB_JOBID");
    AUTO_FREE char *pid = xasprintf("%d", getpid());
    char *name = xasprintf("flopsight-%.*s-%.48s", LONGEST_PROGRAM_NAME, base_name(request->command[0]),
                           rank->world_size ? rank->job : scheduled ?: pid);
    make_safe_for_file_name(name);
    return name;
}

bool run_identify(const struct run_request *request, struct run_identity *identity)
{
    *identity = (struct run_identity){0};
    identify_node(identity);
    if (!join_outer_run(identity))
        return false;
    rank_detect(getpid(), &identity->rank);
    identity->wanted_folder =
        request->folder ? xstrdup(request->folder) : default_folder(request, &identity->rank);
    bool alone = identity->rank.world_size <= 1;
    identity->key =
        alone ? hash_mix(identity->node_key + getpid()) ^ (uint64_t)clock_read(CLOCK_REALTIME)
              : identity->rank.key;
    return true;
}

void run_identity_free(struct run_identity *identity)
{
    free(identity->wanted_folder);
    free(identity->folder);
}

void run_identity_advance(struct run_identity *identity)
{
    identity->key = hash_mix(identity->key + 1);
}

char *run_identity_entry(const struct run_identity *identity)
{
    return xasprintf(OUTER_RUN_VARIABLE "=%d:%" PRIx64 ":%s", getpid(), identity->node_key,
                     identity->folder);
}
