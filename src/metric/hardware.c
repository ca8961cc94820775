#include "metric/hardware.h"

#include "base/file.h"
#include "host/cpu.h"
#include "host/pmu.h"
#include "metric/json.h"
#include "metric/names.h"

#include <string.h>
#include <unistd.h>

struct hardware *hardware_new(const char *kind, const char *id)
{
    struct hardware *hardware = NEW(struct hardware);
    hardware->kind = pool_keep(&hardware->strings, kind);
    hardware->id = pool_keep(&hardware->strings, id);
    /* As for one process. A view of whole CPUs sets its own. */
    hardware_set_constant(hardware, "core_wide", 0);
    hardware_set_constant(hardware, "target_cpu", 0);
    hardware_set_constant(hardware, "aggr_nr", 1);
    return hardware;
}

void hardware_free(struct hardware *hardware)
{
    if (!hardware)
        return;
    ARRAY_FREE(hardware->constants);
    pool_free(&hardware->pmus);
    pool_free(&hardware->core_pmus);
    pool_free(&hardware->events);
    pool_free(&hardware->strings);
    free(hardware);
}

struct hardware *hardware_of_this_machine(void)
{
    struct cpu_identity cpu;
    cpu_identify(&cpu);
    struct hardware *hardware = hardware_new("cpu", cpu.id);
    hardware->features = pool_keep(&hardware->strings, cpu.features);
    hardware->live = hardware->pmus_known = true;
    pmu_list(&hardware->pmus);
    ARRAY_FOR_EACH(pmu, hardware->pmus.strings)
        if (pmu_is_core(*pmu))
            pool_add(&hardware->core_pmus, *pmu);
    hardware_set_constant(hardware, "num_cpus_online", cpu.online_cpus);
    hardware_set_constant(hardware, "smt_on", cpu_smt_is_on());
    hardware_set_constant(hardware, "nmi_watchdog", pmu_watchdog_is_on());
    int64_t bytes;
    if (machine_read_integer(&bytes, "/proc/sys/abi/sve_default_vector_length"))
        hardware_set_constant(hardware, "sve_bits", (double)bytes * 8);
    return hardware;
}

static struct hardware_constant *find_constant(const struct hardware *hardware, const char *name)
{
    ARRAY_FOR_EACH(constant, hardware->constants)
        if (same_name(constant->name, name))
            return constant;
    return NULL;
}

void hardware_set_constant(struct hardware *hardware, const char *name, double value)
{
    struct hardware_constant *constant = find_constant(hardware, name);
    if (!constant)
        constant = ARRAY_PUSH(hardware->constants, {pool_keep(&hardware->strings, name), 0});
    constant->value = value;
}

void hardware_suggest_constant(struct hardware *hardware, const char *name, double value)
{
    if (!find_constant(hardware, name))
        hardware_set_constant(hardware, name, value);
}

/* Zero means that the machine did not say. */
static void learn(struct hardware *hardware, const char *name, double value)
{
    if (value > 0)
        hardware_suggest_constant(hardware, name, value);
}

static void read_costly_constants(struct hardware *hardware)
{
    if (!hardware->live || hardware->topology_read)
        return;
    hardware->topology_read = true;
    struct cpu_topology topology;
    cpu_read_topology(&topology);
    learn(hardware, "num_cpus", topology.present_cpus);
    learn(hardware, "num_cores", topology.cores);
    learn(hardware, "num_dies", topology.dies);
    learn(hardware, "num_packages", topology.packages);
    struct cpu_identity cpu;
    cpu_identify(&cpu);
    learn(hardware, "system_tsc_freq", cpu_tsc_frequency(&cpu));
    AUTO_TEXT struct text content = {0};
    ARRAY_FOR_EACH(pmu, hardware->core_pmus.strings)
        if (machine_read(&content, "/sys/bus/event_source/devices/%s/caps/slots", *pmu))
            learn(hardware, "slots", (double)strtol(text_string(&content), NULL, 0));
    /* The firmware describes persistent memory in this table, which only root may read. */
    AUTO_FREE char *table = machine_path("/sys/firmware/acpi/tables/NFIT");
    hardware_suggest_constant(hardware, "has_pmem", access(table, F_OK) == 0);
}

bool hardware_get_constant(struct hardware *hardware, const char *name, double *value)
{
    if (!find_constant(hardware, name))
        read_costly_constants(hardware);
    const struct hardware_constant *constant = find_constant(hardware, name);
    if (constant)
        *value = constant->value;
    return constant;
}

void hardware_add_pmu(struct hardware *hardware, const char *name, bool core)
{
    pool_add(&hardware->pmus, name);
    if (core)
        pool_add(&hardware->core_pmus, name);
}

void hardware_add_event(struct hardware *hardware, const char *name)
{
    AUTO_FREE char *lower = lower_case(name);
    pool_add(&hardware->events, lower);
}

bool hardware_lists_event(const struct hardware *hardware, const char *name)
{
    AUTO_FREE char *lower = lower_case(name);
    uint32_t number;
    return pool_find(&hardware->events, lower, &number);
}

bool hardware_has_feature(const struct hardware *hardware, const char *feature)
{
    if (!hardware->features)
        return true;
    AUTO_FREE char *all = xasprintf(" %s ", hardware->features);
    AUTO_FREE char *word = xasprintf(" %s ", feature);
    return strstr(all, word);
}

bool hardware_pmu_is_core(const struct hardware *hardware, const char *pmu)
{
    uint32_t number;
    return pmu && pool_find(&hardware->core_pmus, pmu, &number);
}

bool hardware_id_matches(const struct hardware *hardware, const char *id)
{
    if (starts_with(hardware->id, "0x")) {
        const uint64_t version = 0xf0000f; /* MIDR's variant and revision */
        uint64_t ours = strtoull(hardware->id, NULL, 16), theirs = strtoull(id, NULL, 16);
        return (ours & ~version) == (theirs & ~version) && (ours & version) >= (theirs & version);
    }
    size_t length = strlen(id);
    return strncasecmp(hardware->id, id, length) == 0 &&
           (!hardware->id[length] || hardware->id[length] == '-');
}

static json_t *save_names(const struct pool *names)
{
    json_t *array = json_array();
    ARRAY_FOR_EACH(name, names->strings)
        json_array_append_new(array, json_string(*name));
    return array;
}

void hardware_read_events(struct hardware *hardware)
{
    if (!hardware->live || hardware->events_read)
        return;
    hardware->events_read = true;
    ARRAY_FOR_EACH(pmu, hardware->pmus.strings) {
        struct pool events = {0};
        pmu_list_events(*pmu, &events);
        ARRAY_FOR_EACH(event, events.strings) {
            AUTO_FREE char *name = xasprintf("%s/%s", *pmu, *event);
            hardware_add_event(hardware, name);
        }
        pool_free(&events);
    }
}

char *hardware_save(struct hardware *hardware)
{
    read_costly_constants(hardware);
    hardware_read_events(hardware);
    json_t *constants = json_object();
    ARRAY_FOR_EACH(constant, hardware->constants)
        json_object_set_new(constants, constant->name, json_real(constant->value));
    AUTO_JSON json_t *saved =
        json_pack("{s:s, s:s, s:s*, s:o, s:o*, s:o, s:o}", "kind", hardware->kind, "id",
                  hardware->id, "features", hardware->features, "constants", constants, "pmus",
                  hardware->pmus_known ? save_names(&hardware->pmus) : NULL, "core_pmus",
                  save_names(&hardware->core_pmus), "events", save_names(&hardware->events));
    char *line = json_dumps(saved, JSON_COMPACT);
    return line ? line : xstrdup("{}");
}

int hardware_restore(const char *saved, struct hardware **restored, struct error *error)
{
    json_error_t fault;
    AUTO_JSON json_t *root = json_loads(saved, 0, &fault);
    const char *id, *kind = "cpu", *features = NULL, *name;
    if (!root || json_unpack_ex(root, &fault, 0, "{s:s, s?s, s?s}", "id", &id, "kind", &kind,
                                "features", &features) < 0)
        return error_set(error, EINVAL, "cannot read the description of the hardware: %s",
                         fault.text);
    if (!equals(kind, "cpu") && !equals(kind, "gpu"))
        return error_set(error, EINVAL, "the hardware's kind is '%s', not cpu or gpu", kind);
    struct hardware *hardware = hardware_new(kind, id);
    hardware->features = features ? pool_keep(&hardware->strings, features) : NULL;
    hardware->pmus_known = json_object_get(root, "pmus");
    json_t *item;
    json_object_foreach(json_object_get(root, "constants"), name, item)
        if (json_is_number(item))
            hardware_set_constant(hardware, name, json_number_value(item));
    JSON_FOR_EACH(item, json_object_get(root, "pmus"))
        if (json_is_string(item))
            hardware_add_pmu(hardware, json_string_value(item), false);
    JSON_FOR_EACH(item, json_object_get(root, "core_pmus"))
        if (json_is_string(item))
            hardware_add_pmu(hardware, json_string_value(item), true);
    JSON_FOR_EACH(item, json_object_get(root, "events"))
        if (json_is_string(item))
            hardware_add_event(hardware, json_string_value(item));
    *restored = hardware;
    return 0;
}
