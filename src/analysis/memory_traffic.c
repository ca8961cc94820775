/* Memory traffic by NUMA node. The controllers serve everything on the host, not only the job. */
#include "analysis/run.h"

#include "base/text.h"

#include <math.h>

struct domain {
    const char *host;
    double socket, numa_node, numa_nodes;
    double read, written, bytes, seconds, coverage;
};

struct traffic {
    ARRAY(struct domain) domains;
    size_t hosts_without;
};

static double last_value(const struct node *node, const struct node_series *series,
                         const char *name)
{
    return node_series_column(node, series, name)->last;
}

/* A recorder that took over from another has series of its own for the same sockets. */
static void add_node(void *state, struct run *run, struct node *node)
{
    struct traffic *traffic = state;
    size_t first = traffic->domains.count;
    ARRAY_FOR_EACH(series, node->series) {
        if (!equals(node->layouts.items[series->layout].name, LAYOUT_MEMORY_TRAFFIC) ||
            !series->has_points)
            continue;
        double socket = last_value(node, series, "socket");
        size_t at = first;
        while (at < traffic->domains.count && traffic->domains.items[at].socket != socket)
            at++;
        if (at == traffic->domains.count)
            ARRAY_PUSH(traffic->domains, {pool_keep(&run->strings, node->host), socket,
                                          last_value(node, series, "numa_node"),
                                          last_value(node, series, "numa_nodes"), .coverage = 100});
        struct domain *domain = &traffic->domains.items[at];
        domain->read += last_value(node, series, "read_bytes");
        domain->written += last_value(node, series, "written_bytes");
        domain->bytes += last_value(node, series, "bytes");
        domain->seconds += series->time - series->first_time;
        domain->coverage = fmin(domain->coverage, last_value(node, series, "coverage_percent"));
    }
    traffic->hosts_without += first == traffic->domains.count;
}

static int compare_bytes(const void *a, const void *b)
{
    const struct domain *x = a, *y = b;
    return COMPARE(fmax(y->bytes, 0), fmax(x->bytes, 0));
}

static void report_traffic(void *state, struct run *run, struct report *report)
{
    enum { FEATURED_ROWS = 8 };
    static const struct column columns[] = {
        {"host", "Host", COLUMN_NAME},         {"numa_node", "NUMA\nnode", COLUMN_ID},
        {"numa_nodes", "Nodes", COLUMN_COUNT}, {"socket", "Socket", COLUMN_ID},
        {"read_bytes", "Read", COLUMN_BYTES},  {"written_bytes", "Written", COLUMN_BYTES},
        {"bytes", "Both", COLUMN_BYTES},       {"bytes_per_second", "Each\nsecond", COLUMN_BYTES},
        {"seconds", NULL, COLUMN_SECONDS},     {"coverage_percent", NULL, COLUMN_PERCENT},
    };
    struct traffic *traffic = state;
    struct table *table = report_add_table(report, "memory_traffic", "Memory traffic by NUMA node",
                                           columns, COUNT_OF(columns));
    struct job_metric total = {
        .name = "memory.traffic.bytes", .unit = "B", .source = "memory controllers, node-wide"};
    ARRAY_SORT(traffic->domains, compare_bytes);
    ARRAY_FOR_EACH(domain, traffic->domains) {
        table_add_row(table, table_row_count(table) < FEATURED_ROWS,
                      (struct cell[]){cell_text(domain->host), cell_number(domain->numa_node),
                                      cell_if(domain->numa_nodes > 0, domain->numa_nodes),
                                      cell_number(domain->socket), cell_number(domain->read),
                                      cell_number(domain->written), cell_number(domain->bytes),
                                      cell_number(round(domain->bytes / domain->seconds)),
                                      cell_number(domain->seconds), cell_number(domain->coverage)});
        total.value += domain->bytes;
        if (domain->coverage < 100) {
            total.status = STATUS_ESTIMATED;
            total.explanation = "the counters took turns, and are scaled up";
        }
    }
    if (traffic->hosts_without || isnan(total.value) || !traffic->domains.count) {
        const struct run_note *note = run_find_note(run, LAYOUT_MEMORY_TRAFFIC);
        total = (struct job_metric){total.name, total.unit, STATUS_UNAVAILABLE,
                                    .explanation =
                                        note ? note->reason
                                             : "not every host's memory controllers were counted"};
    }
    report_add_metric(report, &total);
    if (!traffic->domains.count)
        table_set_note(table, "Not measured: %s.", total.explanation);
    else
        table_set_note(table,
                       "Node-wide: other jobs' traffic is included. Where a socket has several "
                       "NUMA nodes, one row holds them all.%s%s%s",
                       total.explanation ? " Note that " : "", total.explanation ?: "",
                       total.explanation ? "." : "");
}

static void free_traffic(void *state)
{
    ARRAY_FREE(((struct traffic *)state)->domains);
}

const struct topic memory_traffic_topic = {sizeof(struct traffic), add_node, report_traffic,
                                           free_traffic};
