/* Looks for meters, best interface first. */
#include "source/energy/meters.h"

#include "base/file.h"
#include "host/cpu.h"
#include "host/pmu.h"
#include "metric/event_code.h"

#include <fnmatch.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MICRO 1e-6

struct search {
    struct meters *meters;
    bool by_package;
    bool taken[METER_KINDS]; /* by a better interface */
};

/* Takes over the path and the descriptor. */
static void offer(struct search *search, struct meter meter, const char *fix)
{
    double count;
    bool wanted = !search->taken[meter.kind] &&
                  !(search->by_package && meter.index < 0 && meter.kind != METER_NODE);
    errno = 0;
    if (wanted && meter_read_count(&meter, &count)) {
        ARRAY_PUSH(search->meters->all, meter);
        return;
    }
    if (wanted && errno == EACCES)
        error_describe(&search->meters->missing[meter.kind], 0, "%s may not be read; %s",
                       meter.path, fix);
    free(meter.path);
    close_indirect(&meter.descriptor);
}

static void for_each_path(struct search *search, const char *pattern,
                          void (*visit)(struct search *, const char *path))
{
    struct pool paths = {0};
    machine_glob(&paths, "%s", pattern);
    ARRAY_FOR_EACH(path, paths.strings)
        visit(search, *path);
    pool_free(&paths);
}

static int number_in(const char *text)
{
    const char *digits = strpbrk(text, "0123456789");
    return digits ? (int)strtol(digits, NULL, 10) : -1;
}

static void visit_cray(struct search *search, const char *path)
{
    static const char *const prefixes[METER_KINDS] = {"energy", "cpu", "memory", "accel"};
    const char *name = base_name(path);
    for (enum meter_kind kind = 0; kind < METER_KINDS; kind++) {
        /* Where there is a total beside the parts, the total is enough. */
        AUTO_TEXT struct text total = {0};
        bool part = kind == METER_CPU && number_in(name) >= 0 && !search->by_package &&
                    machine_read(&total, "/sys/cray/pm_counters/cpu_energy");
        if (starts_with(name, prefixes[kind]) && !part)
            offer(search,
                  (struct meter){kind, number_in(name), METER_CRAY, .path = xstrdup(path),
                                 .descriptor = -1, .scale = 1},
                  "ask the site");
    }
}

static void open_rapl_event(struct search *search, const char *event, enum meter_kind kind)
{
    AUTO_TEXT struct text terms = {0}, scale = {0}, cpus = {0};
    struct event_code code;
    bool shared;
    if (search->taken[kind] || !pmu_read_event("power", event, &terms) ||
        !pmu_read_cpus("power", &cpus, &shared) ||
        !machine_read(&scale, "/sys/bus/event_source/devices/power/events/%s.scale", event) ||
        event_encode("power", false, NULL, terms.bytes, "", &code, NULL) < 0)
        return;
    for (int cpu = -1; (cpu = cpu_list_next(text_string(&cpus), cpu)) >= 0;) {
        struct perf_event_attr attributes = {
            .size = sizeof attributes, .type = code.type, .config = code.config[0]};
        int descriptor =
            (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        int64_t package = 0;
        if (descriptor < 0) {
            error_describe(&search->meters->missing[kind], 0,
                           "RAPL may not be read through perf; as root, run: sysctl "
                           "kernel.perf_event_paranoid=0");
            return;
        }
        machine_read_integer(&package, "/sys/devices/system/cpu/cpu%d/topology/physical_package_id",
                             cpu);
        offer(search,
              (struct meter){kind, (int)package, METER_PERF, .descriptor = descriptor,
                             .scale = strtod(text_string(&scale), NULL)},
              "");
    }
}

static void visit_powercap(struct search *search, const char *zone)
{
    AUTO_TEXT struct text name = {0}, package = {0};
    int64_t range = 0;
    /* "core" and "uncore" are inside the package. A zone's own number is not its package's. */
    int parent_length = (int)(strchr(base_name(zone), ':') + 1 - zone);
    parent_length += (int)strcspn(zone + parent_length, ":");
    if (!machine_read(&name, "%s/name", zone) ||
        !machine_read(&package, "%.*s/name", parent_length, zone))
        return;
    enum meter_kind kind = starts_with(text_string(&name), "package") ? METER_CPU
                           : equals(text_string(&name), "dram")       ? METER_MEMORY
                           : equals(text_string(&name), "psys")       ? METER_NODE
                                                                      : METER_KINDS;
    machine_read_integer(&range, "%s/max_energy_range_uj", zone);
    if (kind != METER_KINDS)
        offer(search,
              (struct meter){kind, number_in(text_string(&package)), METER_POWERCAP,
                             .path = xasprintf("%s/energy_uj", zone), .descriptor = -1,
                             .scale = MICRO, .range = (double)range},
              "as root, run: chmod a+r /sys/class/powercap/intel-rapl:*/energy_uj");
}

/* The sensors that are known to cover one whole part. Others overlap, or belong to GPUs. */
static const struct sensor {
    const char *driver, *file, *label;
    enum meter_kind kind;
} sensors[] = {
    {"amd_energy", "energy*_input", "Esocket*", METER_CPU},
    {"amd_hsmp_hwmon", "power1_input", "", METER_CPU},
    {"occ", "power*_input", "system", METER_NODE},
    {"power_meter", "power1_average", "CPU Power Socket *", METER_CPU}, /* NVIDIA Grace */
    {"power_meter", "power1_average", "", METER_NODE},
};

static void visit_hwmon(struct search *search, const char *path)
{
    AUTO_TEXT struct text driver = {0}, label = {0};
    const char *file = base_name(path);
    int folder = (int)(file - path), stem = folder + (int)strcspn(file, "_");
    if (!machine_read(&driver, "%.*sname", folder, path) &&
        !machine_read(&driver, "%.*s../name", folder, path))
        return;
    if (!machine_read(&label, "%.*s_label", stem, path) &&
        machine_read(&label, "%.*s_oem_info", stem, path) &&
        !strstr(text_string(&label), " Socket "))
        text_truncate(&label, 0);
    for (const struct sensor *sensor = sensors; sensor < sensors + COUNT_OF(sensors); sensor++) {
        if (!equals(text_string(&driver), sensor->driver) || fnmatch(sensor->file, file, 0) != 0 ||
            fnmatch(sensor->label, text_string(&label), 0) != 0)
            continue;
        int index = number_in(text_string(&label));
        ARRAY_FOR_EACH(meter, search->meters->all)
            index += !label.length && meter->kind == sensor->kind;
        offer(search,
              (struct meter){sensor->kind, sensor->kind == METER_NODE ? -1 : index + !label.length,
                             starts_with(file, "energy") ? METER_HWMON_ENERGY : METER_HWMON_POWER,
                             .path = xstrdup(path), .descriptor = -1, .scale = MICRO},
              "ask for read permission");
    }
}

static void settle(struct search *search)
{
    ARRAY_FOR_EACH(meter, search->meters->all)
        search->taken[meter->kind] = true;
}

void meters_open(struct meters *meters, bool by_package)
{
    *meters = (struct meters){0};
    struct search search = {.meters = meters, .by_package = by_package};
    for (enum meter_kind kind = 0; kind < METER_KINDS; kind++)
        error_describe(&meters->missing[kind], 0,
                       "this machine has no %s energy meter (Cray PM, RAPL or hwmon)",
                       meter_kind_name(kind));

    for_each_path(&search, "/sys/cray/pm_counters/*energy", visit_cray);
    settle(&search);
    open_rapl_event(&search, "energy-pkg", METER_CPU);
    open_rapl_event(&search, "energy-ram", METER_MEMORY);
    settle(&search);
    for_each_path(&search, "/sys/class/powercap/intel-rapl:*", visit_powercap);
    settle(&search);
    for_each_path(&search, "/sys/class/hwmon/hwmon*/[ep]*_[ia]*[te]", visit_hwmon);
    for_each_path(&search, "/sys/class/hwmon/hwmon*/device/power1_average", visit_hwmon);
    meters_read(meters);
}
