/* Collects one interval's counts for every row, and adds them up by socket and for the system. */
#include "monitor/state.h"

#include "base/clock.h"

#include <string.h>

/* Temperatures, clock rates, memory use and the list of online CPUs are read no more often. */
#define LEVEL_LIFETIME (95 * MILLISECOND)

static size_t row_count(const struct monitor *monitor, enum scope scope)
{
    return monitor->snapshot.sheets[scope].rows.count;
}

static void clear(struct monitor *monitor, enum scope scope)
{
    monitor->blank_row[INPUT_SECONDS] = count_exact(monitor->snapshot.seconds);
    for (size_t row = 0; row < row_count(monitor, scope); row++)
        memcpy(counts_of(monitor, scope, row), monitor->blank_row,
               monitor->width * sizeof(struct count));
}

static void put_unit(const struct monitor *monitor, const struct pmu_unit *unit, enum scope scope,
                     int row)
{
    struct count *counts = counts_of(monitor, scope, row) + INPUT_COUNT + unit->first_slot;
    for (size_t i = 0; i < unit->slot_count; i++)
        count_put(&counts[i], unit->counts[i]);
}

/* Gives whether any has stopped. */
static bool read_units(struct monitor *monitor, bool probing)
{
    bool stopped = false;
    ARRAY_FOR_EACH(unit, monitor->counters.units) {
        pmu_unit_read(unit);
        stopped |= unit->stopped;
        for (size_t i = 0; probing && i < unit->slot_count; i++)
            unit->counts[i] =
                unit->counting->columns[i].failure ? (struct count){0} : count_exact(1);
    }
    return stopped;
}

static void book_unit(struct monitor *monitor, struct pmu_unit *unit, struct unit_rows rows,
                      bool probing)
{
    /* The kernel moves a shared PMU's events to another CPU, but never restarts a CPU's own. */
    if (rows.cpu >= 0 && !probing) {
        const struct cpu_state *cpu = &monitor->cpus[rows.cpu];
        if (cpu->online && (unit->stopped || (!cpu->was_online && !unit->shared))) {
            pmu_unit_reopen(unit);
            monitor->snapshot.sheets[SCOPE_CPU].rows.items[rows.cpu].offline = true;
        }
    }
    for (int cpu = rows.cpu; cpu >= 0; cpu = unit->shared ? monitor->cpus[cpu].next_sibling : -1)
        put_unit(monitor, unit, SCOPE_CPU, cpu);
    if (rows.socket >= 0)
        put_unit(monitor, unit, SCOPE_SOCKET, rows.socket);
    if (rows.link >= 0)
        put_unit(monitor, unit, SCOPE_LINK, rows.link);
}

static void read_energy(struct monitor *monitor)
{
    meters_read(&monitor->meters);
    for (size_t i = 0; i < monitor->meters.all.count; i++) {
        const struct meter *meter = &monitor->meters.all.items[i];
        int row = topology_find_socket(&monitor->topology, meter->index);
        enum input input = meter->kind == METER_CPU ? INPUT_PACKAGE_JOULES : INPUT_DRAM_JOULES;
        if (row >= 0 && (meter->kind == METER_CPU || meter->kind == METER_MEMORY))
            count_put(&counts_of(monitor, SCOPE_SOCKET, row)[input],
                      count_of_reading(meter->joules - monitor->last_joules[i]));
        monitor->last_joules[i] = meter->joules;
    }
}

/* A part that has no such input leaves the sum incomplete, and so unavailable. */
static void add_inputs(struct count *total, const struct count *part, size_t count)
{
    for (size_t i = 0; i < count; i++)
        count_put(&total[i], part[i].weight < 0 ? (struct count){0} : part[i]);
}

static void add_up(struct monitor *monitor)
{
    struct sheet *sheets = monitor->snapshot.sheets;
    size_t slots = monitor->width - INPUT_COUNT;
    ARRAY_FOR_EACH(socket, sheets[SCOPE_SOCKET].rows)
        socket->offline = true;
    for (size_t row = 0; row < row_count(monitor, SCOPE_CPU); row++) {
        struct count *cpu = counts_of(monitor, SCOPE_CPU, row);
        struct count *socket = counts_of(monitor, SCOPE_SOCKET, monitor->cpus[row].socket_row);
        cpu[INPUT_CPUS] = count_exact(1);
        if (sheets[SCOPE_CPU].rows.items[row].offline)
            continue;
        sheets[SCOPE_SOCKET].rows.items[monitor->cpus[row].socket_row].offline = false;
        add_inputs(socket, cpu, INPUTS_OF_CPUS);
        for (size_t slot = 0; slot < slots; slot++)
            if (monitor->slot_of_cpus[slot])
                count_put(&socket[INPUT_COUNT + slot], cpu[INPUT_COUNT + slot]);
    }
    struct count *system = counts_of(monitor, SCOPE_SYSTEM, 0);
    for (size_t row = 0; row < row_count(monitor, SCOPE_SOCKET); row++) {
        struct count *socket = counts_of(monitor, SCOPE_SOCKET, row);
        socket[INPUT_SOCKETS] = count_exact(1);
        if (sheets[SCOPE_SOCKET].rows.items[row].offline)
            continue;
        add_inputs(system, socket, INPUTS_THAT_ADD_UP);
        add_inputs(system + INPUT_COUNT, socket + INPUT_COUNT, slots);
    }
}

static void count_inputs_as_one(struct monitor *monitor, enum scope scope)
{
    for (size_t row = 0; row < row_count(monitor, scope); row++)
        for (size_t input = 0; input < INPUT_COUNT; input++)
            counts_of(monitor, scope, row)[input].value = 1;
}

void gather(struct monitor *monitor, int64_t now, bool probing)
{
    monitor->snapshot.seconds = to_seconds(now - monitor->last_tick);
    monitor->snapshot.wall_time = clock_read(CLOCK_REALTIME);
    monitor->last_tick = now;
    for (enum scope scope = 0; scope < SCOPE_GPU; scope++)
        clear(monitor, scope);
    bool levels_due = now - monitor->levels_read >= LEVEL_LIFETIME;
    monitor->levels_read = levels_due ? now : monitor->levels_read;
    bool stopped = read_units(monitor, probing);
    cpus_update_online(monitor, levels_due || stopped);
    for (size_t i = 0; i < monitor->counters.units.count; i++)
        book_unit(monitor, &monitor->counters.units.items[i], monitor->unit_rows[i], probing);
    read_energy(monitor);
    if (probing || monitor->input_wanted[INPUT_ALL_TICKS])
        cpus_read_times(monitor);
    taps_read(monitor, levels_due);
    if (probing || monitor->input_wanted[INPUT_HERTZ])
        cpus_read_clocks(monitor, now);
    add_up(monitor);
    for (enum scope scope = 0; probing && scope < SCOPE_GPU; scope++)
        count_inputs_as_one(monitor, scope);
}

void gather_gpus(struct monitor *monitor, bool probing)
{
    clear(monitor, SCOPE_GPU);
    for (size_t row = 0; row < row_count(monitor, SCOPE_GPU); row++) {
        double values[GPU_COLUMNS];
        gpu_watch_take(monitor->gpus, row, probing, values);
        for (size_t i = 0; i < GPU_COLUMNS; i++)
            counts_of(monitor, SCOPE_GPU, row)[INPUT_FIRST_GPU + i] = count_of_reading(values[i]);
    }
}
