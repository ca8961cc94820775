#include "host/rank.h"

#include "base/file.h"
#include "base/hash.h"
#include "host/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ANCESTOR_LIMIT 64
#define WORLD_SIZE_LIMIT (1 << 24)
/* Slurm numbers the batch script and the interactive shell as steps from here up. */
#define SLURM_FIRST_SPECIAL_STEP 0xfffffff0

/* Each list holds names in order of preference, except `keys`, which all count. */
struct launcher {
    const char *name;
    const char *marks[3]; /* one must be set; none: no condition */
    const char *ranks[2], *sizes[4], *local_sizes[3];
    const char *jobs[4], *keys[7];
};

/* Where one launcher sets several launchers' variables at once, the first of them here wins. */
static const struct launcher launchers[] = {
    {.name = "torchrun",
     .marks = {"TORCHELASTIC_RUN_ID", "LOCAL_RANK"},
     .ranks = {"RANK"},
     .sizes = {"WORLD_SIZE"},
     .local_sizes = {"LOCAL_WORLD_SIZE"},
     .keys = {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT",
              "SLURM_JOB_ID", "SLURM_RESTART_COUNT"}},
    {.name = "Open MPI",
     .ranks = {"OMPI_COMM_WORLD_RANK"},
     .sizes = {"OMPI_COMM_WORLD_SIZE"},
     .local_sizes = {"OMPI_COMM_WORLD_LOCAL_SIZE"},
     .keys = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
              "OMPI_MCA_orte_precondition_transports"}},
    {.name = "MVAPICH",
     .ranks = {"MV2_COMM_WORLD_RANK"},
     .sizes = {"MV2_COMM_WORLD_SIZE"},
     .local_sizes = {"MV2_COMM_WORLD_LOCAL_SIZE"},
     .keys = {"MPIRUN_ID", "MPISPAWN_MPIRUN_ID", "MPISPAWN_MPIRUN_HOST"}},
    {.name = "Hydra",
     .marks = {"MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
     .ranks = {"PMI_RANK"},
     .sizes = {"PMI_SIZE"},
     .local_sizes = {"MPI_LOCALNRANKS"}},
    {.name = "Flux",
     .ranks = {"FLUX_TASK_RANK"},
     .sizes = {"FLUX_JOB_SIZE"},
     .jobs = {"FLUX_JOB_ID"},
     .keys = {"FLUX_JOB_ID"}},
    {.name = "PALS",
     .ranks = {"PALS_RANKID"},
     .sizes = {"PALS_WORLD_SIZE", "PMI_SIZE"},
     .local_sizes = {"PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"},
     .keys = {"PALS_APID"}},
    {.name = "ALPS",
     .ranks = {"ALPS_APP_PE"},
     .sizes = {"PMI_SIZE"},
     .jobs = {"ALPS_APP_ID"},
     .keys = {"ALPS_APP_ID"}},
    {.name = "Slurm",
     .marks = {"SLURM_STEP_ID", "SLURM_STEPID"},
     .ranks = {"SLURM_PROCID"},
     .sizes = {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"},
     .jobs = {"SLURM_JOB_ID", "SLURM_STEP_ID"},
     .keys = {"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_STEP_ID", "SLURM_STEPID",
              "SLURM_RESTART_COUNT"}},
    {.name = "PMI", .ranks = {"PMI_RANK"}, .sizes = {"PMI_SIZE"}, .keys = {"PMI_JOBID"}},
};
#define LAUNCHER_COUNT COUNT_OF(launchers)

static const char *variable(const struct text *environment, const char *name)
{
    size_t length = strlen(name);
    for (size_t at = 0; at < environment->length; at += strlen(environment->bytes + at) + 1) {
        const char *entry = environment->bytes + at;
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return NULL;
}

static const char *first_set(const struct text *environment, const char *const *names)
{
    const char *value = NULL;
    for (; !value && *names; names++)
        value = variable(environment, *names);
    return value;
}

/* -1 if none is set to a sensible count. */
static int32_t first_count(const struct text *environment, const char *const *names)
{
    const char *value = first_set(environment, names);
    int64_t count;
    bool valid = value && parse_integer(value, &count) && count >= 0 && count <= WORLD_SIZE_LIMIT;
    return valid ? (int32_t)count : -1;
}

static bool is_special_slurm_step(const char *step)
{
    int64_t number;
    return !parse_integer(step, &number) || number < 0 || number >= SLURM_FIRST_SPECIAL_STEP;
}

/* SLURM_STEP_TASKS_PER_NODE reads like "4(x2),3". */
static uint32_t slurm_local_size(const struct text *environment)
{
    const char *list = variable(environment, "SLURM_STEP_TASKS_PER_NODE");
    int64_t node = first_count(environment, (const char *[]){"SLURM_NODEID", NULL});
    while (list && node >= 0) {
        char *end;
        long tasks = strtol(list, &end, 10);
        long nodes = starts_with(end, "(x") ? strtol(end + 2, &end, 10) : 1;
        if (node < nodes)
            return (uint32_t)CLAMP(tasks, 0, WORLD_SIZE_LIMIT);
        node -= MAX(nodes, 0);
        list = strchr(end, ',');
        list += list != NULL;
    }
    return 0;
}

static struct rank_identity identify(const struct launcher *launcher,
                                     const struct text *environment)
{
    struct rank_identity identity = {0};
    const char *mark = first_set(environment, launcher->marks);
    bool slurm = equals(launcher->name, "Slurm");
    int32_t rank = first_count(environment, launcher->ranks);
    int32_t size = first_count(environment, launcher->sizes);
    int32_t local_size = first_count(environment, launcher->local_sizes);
    if (rank < 0 || (launcher->marks[0] && !mark) || (slurm && is_special_slurm_step(mark)))
        return identity;

    identity.rank = rank;
    identity.world_size = size > rank ? (uint32_t)size : WORLD_SIZE_UNKNOWN;
    identity.local_size = slurm ? slurm_local_size(environment) : (uint32_t)MAX(local_size, 0);
    snprintf(identity.launcher, sizeof identity.launcher, "%s", launcher->name);
    identity.key = hash_string(identity.world_size, launcher->name);
    for (const char *const *name = launcher->keys; *name; name++)
        identity.key = hash_string(identity.key, variable(environment, *name) ?: "");
    for (const char *const *name = launcher->jobs; *name; name++) {
        size_t length = strlen(identity.job);
        if (variable(environment, *name))
            snprintf(identity.job + length, sizeof identity.job - length, "%s%s", length ? "." : "",
                     variable(environment, *name));
    }
    return identity;
}

/* Hydra puts nothing in the environment that names the launch. Its proxy on each node is told
 * where to report back, which does. */
static uint64_t add_hydra_control_port(pid_t pid, uint64_t key)
{
    AUTO_TEXT struct text command = {0};
    for (int level = 0; level < ANCESTOR_LIMIT && (pid = process_parent(pid)) > 0; level++) {
        if (!process_read(&command, "/proc/%d/cmdline", pid))
            break;
        const char *word = command.bytes, *end = word + command.length;
        bool found = false;
        for (; word < end && strstr(base_name(command.bytes), "pmi_proxy");
             word += strlen(word) + 1)
            if ((equals(word, "--control-port") || equals(word, "--pgid")) &&
                word + strlen(word) + 1 < end) {
                key = hash_string(key, word + strlen(word) + 1);
                found = true;
            }
        if (found)
            break;
    }
    return key;
}

static bool same_place(const struct rank_identity *a, const struct rank_identity *b)
{
    return a->world_size == b->world_size && a->rank == b->rank && a->key == b->key;
}

/* The innermost launcher is the one whose variables the nearest ancestor lacks. */
static size_t innermost(pid_t pid, const struct rank_identity *found, size_t first)
{
    AUTO_TEXT struct text environment = {0};
    for (int level = 0; level < ANCESTOR_LIMIT && (pid = process_parent(pid)) > 0; level++) {
        if (!process_read(&environment, "/proc/%d/environ", pid))
            break;
        for (size_t i = first; i < LAUNCHER_COUNT; i++) {
            struct rank_identity outer = identify(&launchers[i], &environment);
            if (found[i].world_size && !same_place(&found[i], &outer))
                return i;
        }
    }
    return first;
}

bool rank_detect(pid_t pid, struct rank_identity *identity)
{
    *identity = (struct rank_identity){0};
    AUTO_TEXT struct text environment = {0};
    if (!process_read(&environment, "/proc/%d/environ", pid) || !environment.length)
        return false;

    struct rank_identity found[LAUNCHER_COUNT];
    size_t first = LAUNCHER_COUNT, count = 0;
    for (size_t i = 0; i < LAUNCHER_COUNT; i++) {
        found[i] = identify(&launchers[i], &environment);
        if (found[i].world_size && count++ == 0)
            first = i;
    }
    if (!count)
        return true;
    *identity = found[count > 1 ? innermost(pid, found, first) : first];
    if (equals(identity->launcher, "Hydra") || equals(identity->launcher, "MVAPICH"))
        identity->key = add_hydra_control_port(pid, identity->key);
    if (!identity->job[0])
        snprintf(identity->job, sizeof identity->job, "%06" PRIx64, identity->key >> 40);
    return true;
}

bool launcher_detaches_ranks(char *const *command)
{
    const char *name = base_name(command[0]);
    if (equals(name, "flux"))
        return command[1] && (equals(command[1], "run") || equals(command[1], "submit"));
    return equals(name, "srun") || equals(name, "aprun") || equals(name, "jsrun");
}
