#include "source/machine/memory_traffic.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/cpu.h"
#include "metric/evaluator.h"
#include "record/series.h"
#include "source/machine/counters.h"

#include <math.h>

#define METRICS "machine.memory.read_bytes,machine.memory.written_bytes,machine.memory.bytes"
#define PERCENT_STEP 0.01

enum {
    SOCKET,
    FIRST_NODE,
    NODES,
    COVERAGE,
    READ,
    WRITTEN,
    ALL,
    COLUMNS,
    METRIC_COUNT = COLUMNS - READ
};

static const struct series_column columns[COLUMNS] = {
    [SOCKET] = {"socket", "", SERIES_LEVEL, 1},
    [FIRST_NODE] = {"numa_node", "", SERIES_LEVEL, 1},
    [NODES] = {"numa_nodes", "", SERIES_LEVEL, 1},
    [COVERAGE] = {"coverage_percent", "%", SERIES_LEVEL, PERCENT_STEP},
    [READ] = {"read_bytes", "B", SERIES_COUNTER, 1},
    [WRITTEN] = {"written_bytes", "B", SERIES_COUNTER, 1},
    [ALL] = {"bytes", "B", SERIES_COUNTER, 1},
};

struct socket_traffic {
    struct series series;
    int64_t values[COLUMNS];
};

struct traffic {
    const struct source_context *context;
    struct series_layout layout;
    struct machine_counters counters;
    struct evaluator *evaluator;
    ARRAY(struct socket_traffic) sockets;
};

/* Saves a machine with nothing but core and power PMUs from loading the catalog. */
static bool has_uncore_pmu(void)
{
    struct pool pmus = {0};
    AUTO_TEXT struct text cpus = {0};
    bool shared = false;
    pmu_list(&pmus);
    ARRAY_FOR_EACH(pmu, pmus.strings)
        if (!shared && !starts_with(*pmu, "power") && !starts_with(*pmu, "cstate"))
            pmu_read_cpus(*pmu, &cpus, &shared);
    pool_free(&pmus);
    return shared;
}

static struct socket_traffic *find_socket(const struct traffic *traffic, int socket)
{
    ARRAY_FOR_EACH(known, traffic->sockets)
        if (known->values[SOCKET] == socket)
            return known;
    return NULL;
}

static void find_sockets_and_nodes(struct traffic *traffic)
{
    ARRAY_FOR_EACH(unit, traffic->counters.units)
        if (!find_socket(traffic, unit->socket))
            ARRAY_PUSH(traffic->sockets, {.values = {unit->socket, SERIES_MISSING}});
    AUTO_TEXT struct text nodes = {0}, cpus = {0};
    topology_list_numa_nodes(&nodes);
    for (int node = -1; (node = cpu_list_next(text_string(&nodes), node)) >= 0;) {
        machine_read(&cpus, NUMA_FOLDER "/node%d/cpulist", node);
        int cpu = cpu_list_next(text_string(&cpus), -1);
        struct socket_traffic *socket =
            cpu < 0 ? NULL : find_socket(traffic, topology_socket_of(cpu));
        if (socket && !socket->values[NODES]++)
            socket->values[FIRST_NODE] = node;
    }
}

/* From the whole run's readings, since one short interval may have given a counter no turn. */
static void evaluate_socket(const struct traffic *traffic, int64_t socket,
                            struct value values[METRIC_COUNT])
{
    AUTO_FREE struct count *counts =
        xcalloc(traffic->counters.plan->slots.count + 1, sizeof *counts);
    for (size_t i = 0; i < traffic->counters.plan->slots.count; i++)
        counts[i] = count_exact(0);
    ARRAY_FOR_EACH(unit, traffic->counters.units)
        for (size_t i = 0; unit->socket == socket && i < unit->slot_count; i++)
            counts[unit->first_slot + i] =
                count_add(counts[unit->first_slot + i], count_scale(unit->readings[i]));
    evaluate(traffic->evaluator, counts, 1, values);
}

static void write_point(struct traffic *traffic, struct socket_traffic *socket, int64_t now)
{
    struct value values[METRIC_COUNT];
    evaluate_socket(traffic, socket->values[SOCKET], values);
    for (size_t i = 0; i < METRIC_COUNT; i++)
        socket->values[READ + i] =
            values[i].status == STATUS_UNAVAILABLE ? SERIES_MISSING : llround(values[i].number);
    socket->values[COVERAGE] = llround(100 * values[ALL - READ].coverage / PERCENT_STEP);
    series_append(traffic->context->writer, &traffic->layout, &socket->series, 0, now,
                  socket->values);
}

static void write_points(void *source, int64_t now)
{
    struct traffic *traffic = source;
    ARRAY_FOR_EACH(unit, traffic->counters.units)
        pmu_unit_read(unit);
    ARRAY_FOR_EACH(socket, traffic->sockets)
        write_point(traffic, socket, now);
}

static void free_traffic(struct traffic *traffic)
{
    ARRAY_FOR_EACH(socket, traffic->sockets)
        series_free(&socket->series);
    ARRAY_FREE(traffic->sockets);
    evaluator_free(traffic->evaluator);
    machine_counters_close(&traffic->counters);
    free(traffic);
}

static int open_counters(struct traffic *traffic, struct error *error)
{
    if (!has_uncore_pmu())
        return error_set(
            error, ENODEV,
            "the kernel offers no counters for the memory controllers, as in virtual machines");
    struct engine *engine = NULL;
    struct selection metrics = {0};
    int result =
        machine_engine_new(&engine, error) ?: engine_select(engine, METRICS, &metrics, error);
    if (result == 0) {
        machine_counters_open(&traffic->counters, engine, &metrics, &(struct topology){0});
        size_t slots = traffic->counters.plan->slots.count;
        traffic->evaluator = evaluator_new(engine, &metrics, traffic->counters.columns, slots);
        struct value values[METRIC_COUNT];
        evaluate_socket(traffic, 0, values);
        if (values[ALL - READ].status == STATUS_UNAVAILABLE)
            result = error_set(error, ENODEV, "%s", values[ALL - READ].reason);
    }
    ARRAY_FREE(metrics);
    engine_free(engine);
    return result;
}

static void *open_source(const struct source_context *context)
{
    struct traffic *traffic = NEW(struct traffic);
    struct error error;
    traffic->context = context;
    traffic->layout = (struct series_layout){LAYOUT_MEMORY_TRAFFIC, REC__LAYOUT__SCOPE__NODE,
                                             columns, COLUMNS, 0};
    if (open_counters(traffic, &error) < 0) {
        record_note(context->writer, LAYOUT_MEMORY_TRAFFIC, error.message, "");
        free_traffic(traffic);
        return NULL;
    }
    find_sockets_and_nodes(traffic);
    write_points(traffic, clock_now());
    return traffic;
}

static void close_source(void *source)
{
    write_points(source, clock_now());
    free_traffic(source);
}

const struct source_ops memory_traffic_source = {
    .open = open_source, .tick = write_points, .flush = write_points, .close = close_source};
