#include "host/topology.h"

#include "base/file.h"
#include "base/pool.h"
#include "host/cpu.h"

#include <mntent.h>
#include <stdio.h>
#include <string.h>

int topology_socket_of(int cpu)
{
    int64_t socket = 0;
    machine_read_integer(&socket, CPU_FOLDER "/cpu%d/topology/physical_package_id", cpu);
    /* Firmware that describes no packages gives -1. */
    return (int)MAX(socket, 0);
}

static void read_cpuset(struct text *list)
{
    static const char *const files[] = {"cpuset.cpus.effective", "cpuset.effective_cpus",
                                        "cpuset.cpus", "cpus"};
    AUTO_TEXT struct text group = {0};
    AUTO_FREE char *path = machine_path("/proc/mounts");
    FILE *mounts = machine_read(&group, "/proc/self/cpuset") ? setmntent(path, "re") : NULL;
    if (!mounts)
        return;
    for (const struct mntent *mount; !list->length && (mount = getmntent(mounts));) {
        bool holds_cpusets =
            starts_with(mount->mnt_type, "cgroup") || equals(mount->mnt_type, "cpuset");
        for (size_t i = 0; holds_cpusets && !list->length && i < COUNT_OF(files); i++)
            machine_read(list, "%s%s/%s", mount->mnt_dir, text_string(&group), files[i]);
    }
    endmntent(mounts);
}

/* Neither is enough alone: ids repeat between the dies of a package, and AMD's Bulldozer lists two
 * cores as siblings. */
static struct cpu_place locate(int cpu, struct pool *cores)
{
    AUTO_TEXT struct text key = {0};
    int64_t core_id = cpu;
    machine_read_integer(&core_id, CPU_FOLDER "/cpu%d/topology/core_id", cpu);
    if (!machine_read(&key, CPU_FOLDER "/cpu%d/topology/thread_siblings_list", cpu))
        machine_read(&key, CPU_FOLDER "/cpu%d/topology/core_cpus", cpu);
    int socket = topology_socket_of(cpu);
    text_printf(&key, "/%d/%d", socket, (int)core_id);
    return (struct cpu_place){cpu, socket, (int)pool_add(cores, key.bytes), (int)core_id};
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

int topology_read(struct topology *topology, bool in_cpuset, struct error *error)
{
    *topology = (struct topology){0};
    AUTO_TEXT struct text online = {0}, allowed = {0};
    machine_read(&online, CPU_FOLDER "/online");
    if (in_cpuset)
        read_cpuset(&allowed);
    struct pool cores = {0};
    struct map threads = {0};
    for (int cpu = -1; (cpu = cpu_list_next(text_string(&online), cpu)) >= 0;) {
        if (allowed.length && !cpu_list_has(allowed.bytes, cpu))
            continue;
        const struct cpu_place *place = ARRAY_PUSH(topology->cpus, locate(cpu, &cores));
        if (topology_find_socket(topology, place->socket) < 0)
            ARRAY_PUSH(topology->sockets, place->socket);
        map_add(&threads, place->core, 1);
        topology->threads_per_core =
            MAX(topology->threads_per_core, (int)map_get(&threads, place->core));
    }
    ARRAY_SORT(topology->sockets, compare_numbers);
    topology->cores = (int)cores.strings.count;
    pool_free(&cores);
    map_free(&threads);
    AUTO_FREE char *path = machine_path(CPU_FOLDER "/online");
    return topology->cpus.count ? 0 : error_set(error, ENOENT, "%s lists no CPUs", path);
}

void topology_free(struct topology *topology)
{
    ARRAY_FREE(topology->cpus);
    ARRAY_FREE(topology->sockets);
}

int topology_find_cpu(const struct topology *topology, int cpu)
{
    if (!topology->cpus.count)
        return -1;
    const struct cpu_place *place =
        bsearch(&cpu, topology->cpus.items, topology->cpus.count, sizeof *place, compare_numbers);
    return place ? (int)(place - topology->cpus.items) : -1;
}

int topology_find_socket(const struct topology *topology, int socket)
{
    for (size_t i = 0; i < topology->sockets.count; i++)
        if (topology->sockets.items[i] == socket)
            return (int)i;
    return -1;
}

void topology_list_numa_nodes(struct text *list)
{
    machine_read(list, NUMA_FOLDER "/online");
}
