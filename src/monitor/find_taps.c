/* Finds the kernel's files that tell something about a row. */
#include "monitor/state.h"

#include "base/file.h"
#include "host/cpu.h"

#include <ctype.h>
#include <string.h>

#define RESCTRL_FOLDER "/sys/fs/resctrl"
#define HWMON_FOLDER "/sys/class/hwmon"

/* Headings and labels are made of it, so it keeps only what is safe in all of them. */
static const char *read_idle_state_name(struct monitor *monitor, int cpu, int state)
{
    AUTO_TEXT struct text name = {0};
    machine_read(&name, CPU_FOLDER "/cpu%d/cpuidle/state%d/name", cpu, state);
    text_truncate(&name, MIN(name.length, 16));
    for (size_t i = 0; i < name.length; i++)
        name.bytes[i] = isalnum((unsigned char)name.bytes[i]) ? name.bytes[i] : '_';
    for (int earlier = 0; earlier < state; earlier++)
        if (equals(monitor->idle_states[earlier] ?: "", text_string(&name)))
            text_printf(&name, "_%d", state);
    return pool_keep(&monitor->strings, text_string(&name));
}

static void find_in_cpu(struct monitor *monitor, size_t row, int cpu)
{
    struct tap tap = {SCOPE_CPU, row, INPUT_HERTZ, 1e3, .kind = TAP_LEVEL};
    tap_add(monitor, tap, CPU_FOLDER "/cpu%d/cpufreq/scaling_cur_freq", cpu);

    static const struct {
        const char *file;
        double hertz;
    } nominal[] = {{"cpufreq/base_frequency", 1e3},
                   {"acpi_cppc/nominal_freq", 1e6},
                   {"cpufreq/cpuinfo_max_freq", 1e3}};
    for (size_t i = 0; i < COUNT_OF(nominal); i++) {
        int64_t rate;
        tap =
            (struct tap){SCOPE_CPU, row, INPUT_NOMINAL_CYCLES, nominal[i].hertz, .kind = TAP_RATE};
        if (machine_read_integer(&rate, CPU_FOLDER "/cpu%d/%s", cpu, nominal[i].file) && rate > 0 &&
            tap_add(monitor, tap, CPU_FOLDER "/cpu%d/%s", cpu, nominal[i].file))
            break;
    }
    for (int state = 0; state < IDLE_STATE_LIMIT; state++) {
        tap =
            (struct tap){SCOPE_CPU, row, INPUT_FIRST_IDLE_STATE + state, 1e-6, .kind = TAP_COUNTER};
        if (!tap_add(monitor, tap, CPU_FOLDER "/cpu%d/cpuidle/state%d/time", cpu, state))
            break;
        if (!monitor->idle_states[state])
            monitor->idle_states[state] = read_idle_state_name(monitor, cpu, state);
    }
}

static void add_sensor(struct monitor *monitor, enum scope scope, size_t row, const char *stem)
{
    ARRAY_FOR_EACH(tap, monitor->taps)
        if (tap->input == INPUT_CELSIUS && tap->scope == scope && tap->row == row)
            return;
    tap_add(monitor, (struct tap){scope, row, INPUT_CELSIUS, 1e-3, .kind = TAP_LEVEL}, "%s_input",
            stem);
    tap_add(monitor, (struct tap){scope, row, INPUT_CRITICAL_CELSIUS, 1e-3, .kind = TAP_CONSTANT},
            "%s_crit", stem);
}

/* A device has one package's sensors: "Package id 0" and "Core 8", or AMD's "Tctl". */
static void find_sensors(struct monitor *monitor, const char *device, size_t *devices_seen)
{
    const struct topology *topology = &monitor->topology;
    AUTO_TEXT struct text label = {0};
    if (!machine_read(&label, "%s/name", device) ||
        (!equals(text_string(&label), "coretemp") && !equals(text_string(&label), "k10temp")))
        return;
    int socket = *devices_seen < topology->sockets.count ? (int)*devices_seen : -1;
    ++*devices_seen;
    if (machine_read(&label, "%s/temp1_label", device) && strstr(text_string(&label), " id "))
        socket = topology_find_socket(topology, (int)strtol(strrchr(label.bytes, ' '), NULL, 10));
    struct pool labels = {0};
    machine_glob(&labels, "%s/temp*_label", device);
    ARRAY_FOR_EACH(path, labels.strings) {
        AUTO_FREE char *stem = xstrndup(*path, strlen(*path) - strlen("_label"));
        if (socket < 0 || !machine_read(&label, "%s", *path))
            continue;
        if (ends_with(stem, "/temp1") && !starts_with(text_string(&label), "Core "))
            add_sensor(monitor, SCOPE_SOCKET, socket, stem);
        if (!starts_with(text_string(&label), "Core "))
            continue;
        long core_id = strtol(label.bytes + strlen("Core "), NULL, 10);
        for (size_t row = 0; row < topology->cpus.count; row++)
            if (monitor->cpus[row].socket_row == (size_t)socket &&
                topology->cpus.items[row].core_id == core_id)
                add_sensor(monitor, SCOPE_CPU, row, stem);
    }
    pool_free(&labels);
}

static void add_cache_domain(struct monitor *monitor, enum scope scope, size_t row,
                             const char *folder)
{
    tap_add(monitor, (struct tap){scope, row, INPUT_L3_BYTES, 1, .kind = TAP_LEVEL},
            "%s/llc_occupancy", folder);
    tap_add(monitor, (struct tap){scope, row, INPUT_MBM_LOCAL, 1, .kind = TAP_COUNTER},
            "%s/mbm_local_bytes", folder);
    tap_add(monitor, (struct tap){scope, row, INPUT_MBM_TOTAL, 1, .kind = TAP_COUNTER},
            "%s/mbm_total_bytes", folder);
}

/* Control groups share the machine out between them. A monitoring group is a part of one, and if
 * it has a single CPU, it is that CPU's. */
static void find_cache_use(struct monitor *monitor)
{
    const struct topology *topology = &monitor->topology;
    struct pool folders = {0};
    machine_glob(&folders, RESCTRL_FOLDER "/mon_data/mon_L3_*");
    if (!folders.strings.count)
        return;
    machine_glob(&folders, RESCTRL_FOLDER "/*/mon_data/mon_L3_*");
    machine_glob(&folders, RESCTRL_FOLDER "/mon_groups/*/mon_data/mon_L3_*");
    struct map socket_by_cache = {0};
    AUTO_FREE int64_t *caches = xcalloc(topology->cpus.count, sizeof *caches);
    for (size_t row = 0; row < topology->cpus.count; row++)
        if (machine_read_integer(&caches[row], CPU_FOLDER "/cpu%d/cache/index3/id",
                                 topology->cpus.items[row].cpu))
            map_put(&socket_by_cache, caches[row], monitor->cpus[row].socket_row + 1);
    AUTO_TEXT struct text cpus = {0};
    ARRAY_FOR_EACH(folder, folders.strings) {
        long cache = strtol(strrchr(*folder, '_') + 1, NULL, 10);
        uint64_t socket = map_get(&socket_by_cache, cache);
        if (!starts_with(*folder, RESCTRL_FOLDER "/mon_groups/")) {
            if (socket)
                add_cache_domain(monitor, SCOPE_SOCKET, socket - 1, *folder);
        } else if (machine_read(&cpus, "%s/../../cpus_list", *folder) &&
                   cpu_list_count(text_string(&cpus)) == 1) {
            int row = topology_find_cpu(topology, cpu_list_next(cpus.bytes, -1));
            if (row >= 0 && caches[row] == cache)
                add_cache_domain(monitor, SCOPE_CPU, row, *folder);
        }
    }
    map_free(&socket_by_cache);
    pool_free(&folders);
}

static void find_memory(struct monitor *monitor, size_t row, int node)
{
    AUTO_FREE char *path = xasprintf(NUMA_FOLDER "/node%d/meminfo", node);
    struct tap tap = {SCOPE_NUMA, row, INPUT_INSTALLED, KIB, TAP_LEVEL, .key = "MemTotal:"};
    bool by_node = tap_add(monitor, tap, "%s", path);
    /* A kernel without NUMA has the one node. */
    if (!by_node && monitor->snapshot.sheets[SCOPE_NUMA].rows.count > 1)
        return;
    const char *file = by_node ? path : "/proc/meminfo";
    if (!by_node)
        tap_add(monitor, tap, "%s", file);
    tap.input = INPUT_FREE;
    tap.key = "MemFree:";
    tap_add(monitor, tap, "%s", file);
    tap.input = INPUT_CACHED;
    tap.key = by_node ? "FilePages:" : "\nCached:";
    tap_add(monitor, tap, "%s", file);
}

void taps_find(struct monitor *monitor)
{
    for (size_t row = 0; row < monitor->topology.cpus.count; row++)
        find_in_cpu(monitor, row, monitor->topology.cpus.items[row].cpu);

    struct pool devices = {0};
    size_t devices_seen = 0;
    machine_glob(&devices, HWMON_FOLDER "/hwmon*");
    ARRAY_FOR_EACH(device, devices.strings)
        find_sensors(monitor, *device, &devices_seen);
    pool_free(&devices);
    find_cache_use(monitor);

    static const char *const resources[] = {"cpu", "memory", "io"};
    for (int i = 0; i < (int)COUNT_OF(resources); i++)
        tap_add(
            monitor,
            (struct tap){SCOPE_SYSTEM, 0, INPUT_CPU_STALL + i, 1e-6, TAP_COUNTER, .key = "total="},
            "/proc/pressure/%s", resources[i]);
    const struct sheet *nodes = &monitor->snapshot.sheets[SCOPE_NUMA];
    for (size_t row = 0; row < nodes->rows.count; row++)
        find_memory(monitor, row, nodes->rows.items[row].id);
}
