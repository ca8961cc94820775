/* Sets up the rows and what feeds them, and turns each interval's counts into values. */
#include "monitor/state.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/cpu.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* The kernel's one shared PMU whose counts belong to a core's threads. */
#define CORE_STATE_PMU "cstate_core"

static size_t add_row(struct monitor *monitor, enum scope scope, int id, int socket, int core)
{
    struct sheet *sheet = &monitor->snapshot.sheets[scope];
    ARRAY_PUSH(sheet->rows, {.id = id, .socket = socket, .core = core});
    return sheet->rows.count - 1;
}

static int add_cpu_rows(struct monitor *monitor, struct error *error)
{
    const struct topology *topology = &monitor->topology;
    const char *wanted = monitor->request->cpus;
    for (int cpu = -1; wanted && (cpu = cpu_list_next(wanted, cpu)) >= 0;)
        if (topology_find_cpu(topology, cpu) < 0)
            return error_set(error, EINVAL, "CPU %d was asked for, but it is offline or absent",
                             cpu);
    monitor->cpus = xcalloc(topology->cpus.count, sizeof *monitor->cpus);
    AUTO_FREE size_t *last_of_core = xcalloc(topology->cores, sizeof *last_of_core);
    ARRAY_FOR_EACH(place, topology->cpus) {
        size_t row = add_row(monitor, SCOPE_CPU, place->cpu, place->socket, place->core);
        monitor->snapshot.sheets[SCOPE_CPU].rows.items[row].hidden =
            wanted && !cpu_list_has(wanted, place->cpu);
        monitor->cpus[row] =
            (struct cpu_state){topology_find_socket(topology, place->socket), -1, .online = true};
        if (last_of_core[place->core])
            monitor->cpus[last_of_core[place->core] - 1].next_sibling = (int)row;
        last_of_core[place->core] = row + 1;
    }
    return 0;
}

static void add_other_rows(struct monitor *monitor)
{
    add_row(monitor, SCOPE_SYSTEM, -1, -1, -1);
    ARRAY_FOR_EACH(socket, monitor->topology.sockets)
        add_row(monitor, SCOPE_SOCKET, *socket, -1, -1);
    AUTO_TEXT struct text nodes = {0};
    topology_list_numa_nodes(&nodes);
    for (int node = -1; (node = cpu_list_next(nodes.length ? nodes.bytes : "0", node)) >= 0;)
        add_row(monitor, SCOPE_NUMA, node, -1, -1);
}

static int select_metrics(struct monitor *monitor, struct selection *all,
                          struct selection *of_links, struct error *error)
{
    const struct monitor_request *request = monitor->request;
    unsigned shown = 0;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        shown |= request->hidden[scope] ? 0 : 1U << scope;
    for (size_t i = 0; i < column_spec_count; i++) {
        const struct column_spec *spec = &column_specs[i];
        bool of_link = spec->group == PCM_LINK_TOTALS || spec->group >= PCM_LINK_IN;
        if (!(spec->scopes & shown) || (request->pcm_columns_only && spec->group == BEYOND_PCM) ||
            (of_link && monitor->topology.sockets.count < 2))
            continue;
        struct selection one = {0};
        int result = engine_select(monitor->engine, spec->metric, &one, error);
        if (result == 0)
            monitor->metrics[i] = *ARRAY_PUSH(*all, one.items[0]);
        if (result == 0 && of_link && !of_links->count)
            ARRAY_PUSH(*of_links, one.items[0]);
        ARRAY_FREE(one);
        if (result < 0)
            return result;
    }
    return 0;
}

/* A link is a PMU that link metrics use: "uncore_upi_2" is the link UPI2. */
static int add_link_row(struct monitor *monitor, const struct plan *links,
                        const struct pmu_unit *unit)
{
    bool is_link = false;
    ARRAY_FOR_EACH(slot, links->slots)
        is_link |= equals(slot->pmu, unit->pmu);
    const char *first = strchr(unit->pmu, '_'), *last = strrchr(unit->pmu, '_');
    if (!is_link || first == last)
        return -1;
    AUTO_FREE char *name = xstrndup(first + 1, last - first - 1);
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    monitor->snapshot.link_name = pool_keep(&monitor->strings, name);
    int id = (int)strtol(last + 1, NULL, 10);
    const struct sheet *sheet = &monitor->snapshot.sheets[SCOPE_LINK];
    ARRAY_FOR_EACH(row, sheet->rows)
        if (row->id == id && row->socket == unit->socket)
            return (int)(row - sheet->rows.items);
    return (int)add_row(monitor, SCOPE_LINK, id, unit->socket, -1);
}

/* The PMU may name any thread of the core, even one outside the cpuset. */
static int first_row_of_core(const struct topology *topology, int cpu)
{
    AUTO_TEXT struct text threads = {0};
    machine_read(&threads, CPU_FOLDER "/cpu%d/topology/thread_siblings_list", cpu);
    for (int thread = -1; (thread = cpu_list_next(text_string(&threads), thread)) >= 0;)
        if (topology_find_cpu(topology, thread) >= 0)
            return topology_find_cpu(topology, thread);
    return topology_find_cpu(topology, cpu);
}

static void place_units(struct monitor *monitor, const struct selection *link_metrics)
{
    const struct machine_counters *counters = &monitor->counters;
    struct plan *links = plan_new(monitor->engine, link_metrics);
    monitor->unit_rows = xcalloc(counters->units.count + 1, sizeof *monitor->unit_rows);
    monitor->slot_of_cpus = xcalloc(counters->plan->slots.count + 1, sizeof *monitor->slot_of_cpus);
    const struct topology *topology = &monitor->topology;
    ARRAY_FOR_EACH(unit, counters->units) {
        struct unit_rows rows = {-1, -1, -1};
        bool of_core = equals(unit->pmu, CORE_STATE_PMU);
        memset(monitor->slot_of_cpus + unit->first_slot, of_core || !unit->shared,
               unit->slot_count);
        if (of_core)
            rows.cpu = first_row_of_core(topology, unit->cpu);
        else if (!unit->shared)
            rows.cpu = topology_find_cpu(topology, unit->cpu);
        else
            rows.socket = topology_find_socket(topology, unit->socket);
        monitor->unit_rows[unit - counters->units.items] = rows;
    }
    /* By socket, so that a socket's links are together. */
    for (int socket = 0; socket < (int)topology->sockets.count; socket++)
        for (size_t i = 0; i < counters->units.count; i++)
            if (monitor->unit_rows[i].socket == socket)
                monitor->unit_rows[i].link =
                    add_link_row(monitor, links, &counters->units.items[i]);
    plan_free(links);
}

static int open_counters(struct monitor *monitor, struct error *error)
{
    struct hardware *hardware = engine_hardware(monitor->engine);
    hardware_set_constant(hardware, "threads_per_core", monitor->topology.threads_per_core);
    for (enum input input = 0; input < INPUT_COUNT; input++) {
        AUTO_FREE char *name = input_name(input);
        monitor->input_names[input] = pool_keep(&monitor->strings, name);
        hardware_add_event(hardware, name);
    }
    struct selection all = {0}, of_links = {0};
    int result = select_metrics(monitor, &all, &of_links, error);
    if (result == 0) {
        machine_counters_open(&monitor->counters, monitor->engine, &all, &monitor->topology);
        place_units(monitor, &of_links);
    }
    ARRAY_FREE(all);
    ARRAY_FREE(of_links);
    return result;
}

static void make_ledger(struct monitor *monitor, enum scope scope)
{
    monitor->ledgers[scope].counts = xcalloc(
        monitor->snapshot.sheets[scope].rows.count * monitor->width + 1, sizeof(struct count));
}

static void start(struct monitor *monitor)
{
    monitor->width = INPUT_COUNT + monitor->counters.plan->slots.count;
    monitor->blank_row = xcalloc(monitor->width, sizeof *monitor->blank_row);
    /* A counter that another row's CPU or socket has counts nothing in this one. */
    for (size_t i = 0; i < monitor->width; i++)
        monitor->blank_row[i] = i < INPUT_COUNT ? COUNT_UNWRITTEN : count_exact(0);
    for (enum scope scope = 0; scope < SCOPE_GPU; scope++)
        make_ledger(monitor, scope);
    taps_find(monitor);
    gather(monitor, clock_now(), true);
    for (enum scope scope = 0; scope < SCOPE_GPU; scope++)
        choose_columns(monitor, scope);
    /* Formulas reach this one only through other metrics, and it costs no reading. */
    monitor->input_wanted[INPUT_NOMINAL_CYCLES] = true;
    taps_prune(monitor);
}

int monitor_open(const struct monitor_request *request, struct monitor **made, struct error *error)
{
    struct monitor *monitor = NEW(struct monitor);
    struct cpu_identity identity;
    cpu_identify(&identity);
    monitor->request = request;
    monitor->snapshot.cpu_model = pool_keep(&monitor->strings, identity.model_name);
    monitor->snapshot.link_name = "Link";
    monitor->snapshot.pcm_columns_only = request->pcm_columns_only;
    monitor->metrics = xcalloc(column_spec_count, sizeof *monitor->metrics);
    monitor->absences = xcalloc(column_spec_count, sizeof *monitor->absences);
    monitor->online_file = kernel_file_open(CPU_FOLDER "/online");
    monitor->stat_file = kernel_file_open("/proc/stat");
    meters_open(&monitor->meters, true);
    monitor->last_joules = xcalloc(monitor->meters.all.count + 1, sizeof *monitor->last_joules);
    int result = topology_read(&monitor->topology, request->in_cpuset, error);
    result = result ?: add_cpu_rows(monitor, error);
    result = result ?: machine_engine_new(&monitor->engine, error);
    add_other_rows(monitor);
    result = result ?: open_counters(monitor, error);
    if (result < 0) {
        monitor_close(monitor);
        return result;
    }
    monitor->snapshot.cores = monitor->topology.cores;
    start(monitor);
    if (!request->hidden[SCOPE_GPU] && !request->pcm_columns_only)
        monitor->gpus = gpu_watch_start(request->gpus, request->interval);
    *made = monitor;
    return 0;
}

void monitor_close(struct monitor *monitor)
{
    if (!monitor)
        return;
    gpu_watch_stop(monitor->gpus);
    for (enum scope scope = 0; scope < SCOPES; scope++) {
        ARRAY_FREE(monitor->snapshot.sheets[scope].rows);
        ARRAY_FREE(monitor->snapshot.sheets[scope].columns);
        free(monitor->snapshot.sheets[scope].values);
        free(monitor->ledgers[scope].counts);
        evaluator_free(monitor->ledgers[scope].evaluator);
    }
    memset(monitor->input_wanted, 0, sizeof monitor->input_wanted);
    taps_prune(monitor);
    ARRAY_FREE(monitor->taps);
    close_indirect(&monitor->online_file);
    close_indirect(&monitor->stat_file);
    machine_counters_close(&monitor->counters);
    meters_close(&monitor->meters);
    engine_free(monitor->engine);
    topology_free(&monitor->topology);
    text_free(&monitor->content);
    text_free(&monitor->online);
    pool_free(&monitor->strings);
    void *arrays[] = {
        monitor->blank_row,    monitor->metrics, monitor->absences,    monitor->unit_rows,
        monitor->slot_of_cpus, monitor->cpus,    monitor->last_joules, monitor};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

const struct snapshot *monitor_snapshot(const struct monitor *monitor)
{
    return &monitor->snapshot;
}

int64_t monitor_interval_start(const struct monitor *monitor)
{
    return monitor->last_tick;
}

void monitor_keep_up(struct monitor *monitor)
{
    meters_read(&monitor->meters);
}

/* A GPU's driver is slow to start, so it has had the first interval for that. */
static void finish_layout(struct monitor *monitor)
{
    const char *trouble =
        monitor->gpus ? gpu_watch_list(monitor->gpus, &monitor->snapshot.sheets[SCOPE_GPU]) : "";
    make_ledger(monitor, SCOPE_GPU);
    gather_gpus(monitor, true);
    choose_columns(monitor, SCOPE_GPU);
    for (size_t i = 0; *trouble && i < column_spec_count; i++)
        if (column_specs[i].scopes == 1U << SCOPE_GPU && !monitor->absences[i])
            monitor->absences[i] = trouble;
    explain_left_out(monitor);
}

static void evaluate_sheet(struct monitor *monitor, enum scope scope)
{
    struct sheet *sheet = &monitor->snapshot.sheets[scope];
    evaluate(monitor->ledgers[scope].evaluator, monitor->ledgers[scope].counts, sheet->rows.count,
             sheet->values);
    struct value *value = sheet->values;
    ARRAY_FOR_EACH(row, sheet->rows) {
        for (size_t i = 0; i < sheet->columns.count; i++, value++) {
            if (row->offline)
                *value = (struct value){NAN, STATUS_UNAVAILABLE, .reason = "offline"};
            /* The evaluator takes an input for a counter that had no turn. */
            else if (value->status == STATUS_UNAVAILABLE &&
                     (starts_with(value->reason, "os.") || starts_with(value->reason, "driver.")))
                value->reason = "there is no reading for this row and interval";
        }
    }
}

void monitor_tick(struct monitor *monitor)
{
    gather(monitor, clock_now(), false);
    if (!monitor->ticked)
        finish_layout(monitor);
    monitor->ticked = true;
    gather_gpus(monitor, false);
    for (enum scope scope = 0; scope < SCOPES; scope++)
        if (monitor->snapshot.sheets[scope].columns.count)
            evaluate_sheet(monitor, scope);
}
