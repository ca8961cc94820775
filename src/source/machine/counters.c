#include "source/machine/counters.h"

#include "base/file.h"
#include "host/cpu.h"
#include "metric/request.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 32

int machine_engine_new(struct engine **made, struct error *error)
{
    AUTO_FREE char *folder = installed_path(CATALOG_FOLDER "/machine");
    int result = engine_new_installed(hardware_of_this_machine(), made, error);
    return result < 0 ? result : engine_load_catalog_folder(*made, folder, error);
}

/* It borrows the whole plan's text. */
static struct plan *slice_plan(const struct plan *whole, size_t first, size_t count)
{
    struct plan *slice = NEW(struct plan);
    for (size_t i = first; i < first + count; i++) {
        struct slot *slot = ARRAY_PUSH(slice->slots, whole->slots.items[i]);
        slot->anchor -= slot->anchor >= 0 ? (int)first : 0;
        ARRAY_PUSH(slice->columns, whole->columns.items[i]);
    }
    return slice;
}

bool descriptors_are_short(int needed)
{
    AUTO_CLOSE int lowest_free = open("/", O_PATH | O_CLOEXEC);
    return lowest_free < 0 || lowest_free + needed + SPARE_DESCRIPTORS > sysconf(_SC_OPEN_MAX);
}

static struct counting *open_slice(const struct plan *slice, int cpu)
{
    if (!descriptors_are_short((int)slice->slots.count))
        return counting_open(slice, COUNT_CPU, cpu);
    AUTO_FREE int *refusals = xcalloc(slice->slots.count + 1, sizeof *refusals);
    for (size_t i = 0; i < slice->slots.count; i++)
        refusals[i] = -EMFILE;
    return counting_adopt(slice, COUNT_CPU, refusals);
}

/* Gives whether anything opened. */
static bool open_unit(struct machine_counters *counters, const struct plan *slice,
                      struct pmu_unit unit, bool first)
{
    unit.counting = open_slice(slice, unit.cpu);
    unit.counts = xcalloc(unit.slot_count, sizeof *unit.counts);
    unit.readings = xcalloc(unit.slot_count, sizeof *unit.readings);
    unit.earlier = xcalloc(unit.slot_count, sizeof *unit.earlier);
    ARRAY_PUSH(counters->units, unit);
    bool opened = false;
    for (size_t i = 0; i < unit.slot_count; i++) {
        const char *failure = unit.counting->columns[i].failure;
        opened |= !failure;
        failure = failure ? pool_keep(&counters->failures, failure) : NULL;
        if (first)
            counters->columns[unit.first_slot + i].failure = failure;
    }
    return opened;
}

static void open_pmu(struct machine_counters *counters, size_t first, size_t count,
                     const struct topology *topology)
{
    struct pmu_unit unit = {counters->plan->slots.items[first].pmu, .first_slot = first,
                            .slot_count = count};
    const struct plan *slice =
        *ARRAY_PUSH(counters->plans_by_pmu, slice_plan(counters->plan, first, count));
    AUTO_TEXT struct text cpus = {0};
    if (!pmu_read_cpus(unit.pmu, &cpus, &unit.shared))
        machine_read(&cpus, CPU_FOLDER "/online");
    bool none_yet = true;
    for (unit.cpu = -1; (unit.cpu = cpu_list_next(text_string(&cpus), unit.cpu)) >= 0;) {
        int place = topology_find_cpu(topology, unit.cpu);
        if (place < 0 && !unit.shared)
            continue;
        unit.socket = place < 0 ? topology_socket_of(unit.cpu) : topology->cpus.items[place].socket;
        /* What the first CPU is refused, all are. */
        if (!open_unit(counters, slice, unit, none_yet) && none_yet)
            return;
        none_yet = false;
    }
}

void machine_counters_open(struct machine_counters *counters, struct engine *engine,
                           const struct selection *metrics, const struct topology *topology)
{
    struct plan *plan = plan_new(engine, metrics);
    *counters = (struct machine_counters){
        plan,
        .columns = xmemdup(plan->columns.items, plan->columns.count * sizeof *counters->columns)};
    const struct slot *slots = plan->slots.items;
    for (size_t first = 0, end = 0; first < plan->slots.count; first = end) {
        while (end < plan->slots.count && slots[end].pmu == slots[first].pmu)
            end++;
        open_pmu(counters, first, end - first, topology);
    }
}

void machine_counters_close(struct machine_counters *counters)
{
    ARRAY_FOR_EACH(unit, counters->units) {
        counting_close(unit->counting);
        free(unit->counts);
        free(unit->readings);
        free(unit->earlier);
    }
    ARRAY_FOR_EACH(slice, counters->plans_by_pmu)
        plan_free(*slice);
    ARRAY_FREE(counters->units);
    ARRAY_FREE(counters->plans_by_pmu);
    plan_free(counters->plan);
    free(counters->columns);
    pool_free(&counters->failures);
}

void pmu_unit_read(struct pmu_unit *unit)
{
    memcpy(unit->earlier, unit->readings, unit->slot_count * sizeof *unit->earlier);
    counting_read(unit->counting, unit->readings);
    unit->stopped = unit->readings[0].enabled == unit->earlier[0].enabled;
    for (size_t i = 0; i < unit->slot_count; i++)
        unit->counts[i] = unit->stopped
                              ? (struct count){0}
                              : count_scale(reading_since(unit->readings[i], unit->earlier[i]));
}

void pmu_unit_reopen(struct pmu_unit *unit)
{
    const struct plan *slice = unit->counting->plan;
    counting_close(unit->counting);
    unit->counting = open_slice(slice, unit->cpu);
    memset(unit->readings, 0, unit->slot_count * sizeof *unit->readings);
}
