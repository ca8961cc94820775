#include "source/source.h"

#include "base/file.h"
#include "source/amd/amd.h"
#include "source/cuda/cuda.h"
#include "source/energy/energy.h"
#include "source/exact/exact.h"
#include "source/files/files.h"
#include "source/job_counters/job_counters.h"
#include "source/machine/memory_traffic.h"
#include "source/memory/memory.h"
#include "source/nvml/nvml.h"
#include "source/sampler/sampler.h"
#include "source/usage/usage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* The sampler needs to know the code caches before it meets an address in one. */
const struct source_ops *const all_sources[] = {
    &exact_source,          &sampler_source, &job_counters_source,
    &usage_source,          &memory_source,  &files_source,
    &memory_traffic_source, &energy_source,  &nvml_source,
    &cuda_source,           &amd_source,     NULL};
_Static_assert(COUNT_OF(all_sources) <= SOURCE_LIMIT, "raise SOURCE_LIMIT");

bool handover_get(const struct handover *handover, void *structure, size_t size)
{
    if (handover->bytes.length != size)
        return false;
    memcpy(structure, handover->bytes.bytes, size);
    return true;
}

void source_watch(const struct source_context *context, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(context->waiter, EPOLL_CTL_ADD, descriptor, &event);
}

static char *path_of_descriptor(int descriptor)
{
    return xasprintf("/proc/%d/fd/%d", getpid(), descriptor);
}

enum preload_obstacle job_preload_obstacle(const struct job_view *job)
{
    char path[PATH_MAX];
    return find_program(job->program, getenv("PATH"), path) ? preload_obstacle(AT_FDCWD, path)
                                                            : OBSTACLE_NO_PROGRAM;
}

int job_offer_agent(struct job_view *job, const char *agent, const char *variable, int memory,
                    char **path, struct error *error)
{
    AUTO_FREE char *relative = xasprintf("lib/flopsight/libflopsight-%s.so", agent);
    AUTO_FREE char *library = installed_path(relative);
    AUTO_FREE char *memory_path = path_of_descriptor(memory);
    if (access(memory_path, R_OK | W_OK) < 0)
        return error_from_errno(error, "cannot reach %s", memory_path);
    if (access(library, R_OK) < 0)
        return error_from_errno(error, "cannot read %s", library);
    /* Lists of libraries have no quoting. The descriptor stays open for as long as the job runs. */
    if (strpbrk(library, " :$")) {
        int file = open(library, O_RDONLY | O_CLOEXEC);
        if (file < 0)
            return error_from_errno(error, "cannot open %s", library);
        free(library);
        library = path_of_descriptor(file);
    }
    ARRAY_PUSH(job->environment, xasprintf("%s=%s", variable, memory_path));
    *path = TAKE(library);
    return 0;
}

int job_preload_agent(struct job_view *job, const char *agent, const char *variable, int memory,
                      struct error *error)
{
    AUTO_FREE char *library = NULL;
    int result = job_offer_agent(job, agent, variable, memory, &library, error);
    if (result < 0)
        return result;
    const char *others = getenv("LD_PRELOAD");
    ARRAY_FOR_EACH(entry, job->environment)
        if (starts_with(*entry, "LD_PRELOAD="))
            others = strchr(*entry, '=') + 1;
    ARRAY_PUSH(job->environment,
               xasprintf("LD_PRELOAD=%s%s%s", others ?: "", others ? ":" : "", library));
    return 0;
}
