/* The nodes, and how well the job fits them: cores, memory and NUMA placement. */
#include "analysis/run.h"

#include "table/quantity.h"

#include <math.h>

#define NEAR_MEMORY_LIMIT 0.9
/* Looks at the threads are few in a short job, so a share must be large to mean anything. */
#define FEWEST_LOOKS 3
#define CROWDED_SHARE 0.25
/* A runtime's helper threads crowd its start. */
#define CROWDED_SECONDS 0.3
#define NUMA_ROWS_SHOWN 8

struct machines {
    Rec__Machine first;
    uint32_t online_cpus;
    struct table *placement;
    /* The worst node for each. */
    struct {
        const char *host;
        double share, threads;
    } crowded;
    struct {
        const char *host;
        uint32_t used, cores;
    } idle;
    struct {
        const char *host;
        double share, limit;
        bool cgroup;
    } full;
};

static int compare_numa_nodes(const void *a, const void *b)
{
    return COMPARE(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

static void add_placement(struct machines *machines, const struct node *node)
{
    static const struct column columns[] = {{"host", "Host", COLUMN_NAME},
                                            {"numa_node", "NUMA\nnode", COLUMN_ID},
                                            {"bytes", "Memory", COLUMN_BYTES},
                                            {"percent", "Share", COLUMN_PERCENT}};
    if (!machines->placement) {
        machines->placement =
            table_new("memory_placement", "Memory by NUMA node", columns, COUNT_OF(columns));
        table_set_note(machines->placement,
                       "Where the job's pages lay when it was seen at its largest on each host.");
    }
    ARRAY(struct map_entry) nodes = {0};
    MAP_FOR_EACH(entry, &node->numa_bytes)
        ARRAY_PUSH(nodes, *entry);
    ARRAY_SORT(nodes, compare_numa_nodes);
    ARRAY_FOR_EACH(entry, nodes)
        table_add_row(
            machines->placement,
            nodes.count > 1 && table_row_count(machines->placement) < NUMA_ROWS_SHOWN,
            (struct cell[]){
                cell_text(node->host), cell_number((double)entry->key),
                cell_number((double)entry->value),
                cell_number(fmin((double)entry->value / node->peak_proportional * 100, 100))});
    ARRAY_FREE(nodes);
}

static void add_node(void *state, struct run *run UNUSED, struct node *node)
{
    struct machines *machines = state;
    const Rec__Machine *machine = &node->machine;
    const Rec__Usage *usage = &node->usage;
    if (!machines->online_cpus)
        machines->first = *machine;
    machines->online_cpus = MAX(machines->online_cpus, node->online_cpus);
    add_placement(machines, node);

    double full = machine->memory_limit_bytes > 0
                      ? node->peak_bytes / (double)machine->memory_limit_bytes
                      : 0;
    if (full > machines->full.share)
        machines->full = (__typeof__(machines->full)){
            node->host, full, (double)machine->memory_limit_bytes, machine->limit_is_cgroup};
    if (usage->looks < FEWEST_LOOKS || !usage->runnable_threads)
        return;
    double crowded = (double)usage->crowded_threads / (double)usage->runnable_threads;
    /* Most of the time, and not only while the job starts. */
    if (crowded > machines->crowded.share && usage->crowded_threads * 2 > usage->looks)
        machines->crowded = (__typeof__(machines->crowded)){
            node->host, crowded, (double)usage->runnable_threads / (double)usage->looks};
    /* A serial program on someone's own machine was not meant to fill it. */
    bool parallel = usage->runnable_threads > usage->looks * 3 / 2;
    if ((machine->scheduled || (parallel && node->launches.count > 1)) &&
        usage->peak_runnable_threads * 2 <= machine->job_cores && !machines->idle.host)
        machines->idle = (__typeof__(machines->idle)){node->host, usage->peak_runnable_threads,
                                                      machine->job_cores};
}

static void observe(const struct machines *machines, const struct run *run, struct report *report)
{
    if (machines->crowded.share >= CROWDED_SHARE &&
        run->wall_seconds * machines->crowded.share >= CROWDED_SECONDS)
        report_observe(report,
                       (struct observation){
                           "shared_cores", run->wall_seconds * machines->crowded.share,
                           report_string(report,
                                         "On %s, %.1f threads are ready to run on average, and "
                                         "their affinity leaves %.0f%% of them without a CPU.",
                                         machines->crowded.host, machines->crowded.threads,
                                         machines->crowded.share * 100),
                           "Use fewer ranks or threads, or bind them apart: --bind-to and --map-by "
                           "for mpirun, --cpus-per-task for srun, OMP_NUM_THREADS."});
    if (machines->idle.host)
        report_observe(
            report,
            (struct observation){
                "idle_cores",
                run->wall_seconds * (1 - (double)machines->idle.used / machines->idle.cores),
                report_string(report, "On %s the job has %u cores, and never ran on more than %u.",
                              machines->idle.host, machines->idle.cores, machines->idle.used),
                "Run more ranks or threads on each node, or ask for fewer cores."});
    /* If it runs out, the whole run is lost. */
    if (machines->full.share >= NEAR_MEMORY_LIMIT)
        report_observe(report,
                       (struct observation){
                           "memory_near_limit", run->wall_seconds,
                           report_string(report, "On %s the job's memory reached %.0f%% of %s, %s.",
                                         machines->full.host, machines->full.share * 100,
                                         machines->full.cgroup ? "its limit" : "the machine's",
                                         quantity_bytes(machines->full.limit).text),
                           "Ask for more memory, or spread the job over more nodes, before a "
                           "larger input gets it killed."});
}

static void summarize(const struct machines *machines, const struct run *run, struct report *report)
{
    const Rec__Machine *machine = &machines->first;
    bool boosts =
        machine->boost == REC__MACHINE__BOOST__ON && machine->boost_mhz > machine->nominal_mhz;
    report_summarize(
        report, "CPU", "%s%s; %u online per node%s%s%s%s",
        run->cpu_models.count ? join_briefly(report, &run->cpu_models, 3) : "unknown model",
        machine->cpu_family
            ? report_string(report, " (family %u, model %u, stepping %u)", machine->cpu_family,
                            machine->cpu_model, machine->cpu_stepping)
            : "",
        machines->online_cpus,
        machine->cores_per_socket
            ? report_string(report, ", %u core%s per socket", machine->cores_per_socket,
                            plural(machine->cores_per_socket))
            : "",
        machine->nominal_mhz
            ? report_string(report, "; %.3f GHz nominal", machine->nominal_mhz / 1e3)
            : "",
        machine->boost == REC__MACHINE__BOOST__ON    ? ", boost on"
        : machine->boost == REC__MACHINE__BOOST__OFF ? ", boost off"
                                                     : "",
        boosts ? report_string(report, " up to %.3f GHz", machine->boost_mhz / 1e3) : "");
}

static void report_machines(void *state, struct run *run, struct report *report)
{
    static const struct column columns[] = {
        {"cpu_family", "Family", COLUMN_ID},
        {"cpu_model", "Model", COLUMN_ID},
        {"cpu_stepping", "Stepping", COLUMN_ID},
        {"nominal_mhz", "Nominal\nMHz", COLUMN_COUNT},
        {"boost", "Boost", COLUMN_FLAG},
        {"boost_mhz", "Highest\nMHz", COLUMN_COUNT},
        {"cores_per_socket", "Cores a\nsocket", COLUMN_COUNT},
        {"job_cores", "The job's\ncores", COLUMN_COUNT},
        {"memory_limit_bytes", "Memory\nlimit", COLUMN_BYTES},
    };
    struct machines *machines = state;
    const Rec__Machine *first = &machines->first;
    summarize(machines, run, report);
    observe(machines, run, report);
    struct table *table =
        report_add_table(report, "machine", "The first node", columns, COUNT_OF(columns));
    table_set_note(
        table,
        "On Arm, family, model and stepping are the implementer, the part and the revision.");
    table_add_row(
        table, false,
        (struct cell[]){cell_if(first->cpu_family, first->cpu_family),
                        cell_if(first->cpu_family, first->cpu_model),
                        cell_if(first->cpu_family, first->cpu_stepping),
                        cell_if(first->nominal_mhz, first->nominal_mhz),
                        cell_if(first->boost, first->boost == REC__MACHINE__BOOST__ON),
                        cell_if(first->boost_mhz, first->boost_mhz),
                        cell_if(first->cores_per_socket, first->cores_per_socket),
                        cell_if(first->job_cores, first->job_cores),
                        cell_if(first->memory_limit_bytes, (double)first->memory_limit_bytes)});
    ARRAY_PUSH(report->tables, TAKE(machines->placement));
}

static void free_machines(void *state)
{
    table_free(((struct machines *)state)->placement);
}

const struct topic machine_topic = {sizeof(struct machines), add_node, report_machines,
                                    free_machines};
