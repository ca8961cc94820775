/* Energy by part of the node, over the nodes, and the work done for it. */
#include "analysis/run.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>

/* Packages are added up, and each accelerator is a part of its own. */
struct part {
    const char *kind, *interface;
    int32_t index;
    bool from_power, stuck;
    size_t nodes;
    double joules, watts, least, most;
    const char *least_host, *most_host;
    /* For the node being added. */
    double node_joules, node_seconds, began;
    bool on_node;
};

struct energy {
    ARRAY(struct part) parts;
    size_t nodes;
};

static struct part *part_of(struct energy *energy, const struct node_meter *meter)
{
    int32_t index = equals(meter->kind, "accelerator") ? meter->index : -1;
    ARRAY_FOR_EACH(part, energy->parts)
        if (part->kind == meter->kind && part->index == index)
            return part;
    return ARRAY_PUSH(
        energy->parts,
        {.kind = meter->kind, .interface = meter->interface, .index = index, .least = INFINITY});
}

/* A node that had several recorders has a series from each. Those that began before the one under
 * way had ended watched the same meters at the same time. */
static void add_series(struct energy *energy, const struct node *node)
{
    double began = -INFINITY, until = -INFINITY;
    ARRAY_FOR_EACH(series, node->series) {
        if (node->layouts.items[series->layout].scope != REC__LAYOUT__SCOPE__METER ||
            (series->first_time != began && series->first_time < until))
            continue;
        const struct node_meter *meter = &node->meters.items[series->owner];
        struct part *part = part_of(energy, meter);
        double joules = fmax(node_series_column(node, series, "joules")->last, 0);
        part->node_seconds += part->on_node && part->began == series->first_time
                                  ? 0
                                  : series->time - series->first_time;
        part->began = began = series->first_time;
        until = fmax(until, series->time);
        part->on_node = true;
        part->from_power |= meter->from_power;
        part->node_joules += joules;
    }
}

static void add_node(void *state, struct run *run UNUSED, struct node *node)
{
    struct energy *energy = state;
    energy->nodes++;
    add_series(energy, node);
    ARRAY_FOR_EACH(part, energy->parts) {
        if (!part->on_node)
            continue;
        part->nodes++;
        part->joules += part->node_joules;
        part->watts += part->node_joules / part->node_seconds;
        part->stuck |= !(part->node_joules > 0);
        part->least_host = part->node_joules < part->least ? node->host : part->least_host;
        part->most_host = part->node_joules > part->most ? node->host : part->most_host;
        part->least = fmin(part->least, part->node_joules);
        part->most = fmax(part->most, part->node_joules);
        part->node_joules = part->node_seconds = 0;
        part->on_node = false;
    }
}

static void add_table(const struct energy *energy, struct report *report)
{
    static const struct column columns[] = {
        {"part", "Part", COLUMN_TEXT},
        {"index", "Index", COLUMN_ID},
        {"joules", "Total\nJ", COLUMN_REAL},
        {"watts", "Total\nW", COLUMN_REAL},
        {"mean_node_joules", "Mean\nnode J", COLUMN_REAL},
        {"least_joules", "Least\nJ", COLUMN_REAL},
        {"least_host", "on", COLUMN_NAME},
        {"most_joules", "Most\nJ", COLUMN_REAL},
        {"most_host", "on", COLUMN_NAME},
        {"meter", "Meter", COLUMN_TEXT},
    };
    struct table *table =
        report_add_table(report, "energy", "Energy and power", columns, COUNT_OF(columns));
    table_set_note(table, "Node-wide: each node counts once, with whatever else ran on it. The "
                          "node includes its parts.");
    ARRAY_FOR_EACH(part, energy->parts) {
        bool moved = !part->stuck, several = moved && part->nodes > 1;
        table_add_row(
            table, moved,
            (struct cell[]){
                cell_text(part->kind), cell_if(part->index >= 0, part->index),
                cell_if(moved, part->joules), cell_if(moved, part->watts),
                cell_if(several, part->joules / (double)part->nodes), cell_if(several, part->least),
                cell_text(several ? part->least_host : NULL), cell_if(several, part->most),
                cell_text(several ? part->most_host : NULL), cell_text(part->interface)});
    }
}

static void add_metric(const struct energy *energy, const struct run *run, struct report *report,
                       const char *kind, const char *name)
{
    const struct run_note *note = run_find_note(run, name);
    struct job_metric metric = {
        name, "J", STATUS_UNAVAILABLE, 0, NULL, note ? note->reason : "no meter was read", NULL};
    ARRAY_FOR_EACH(part, energy->parts) {
        if (!equals(part->kind, kind))
            continue;
        metric.value += part->joules;
        metric.source = report_string(report, "%s, node-wide", part->interface);
        metric.status = part->stuck || part->nodes < energy->nodes ? STATUS_UNAVAILABLE
                        : part->from_power                         ? STATUS_ESTIMATED
                                                                   : STATUS_MEASURED;
        metric.explanation =
            part->stuck ? "the meter never moved: it is not real, as in some virtual machines, or "
                          "the job was too short"
            : part->nodes < energy->nodes
                ? "some nodes have no such meter; the table `energy` has the others"
                : "readings of power, integrated over time";
        if (metric.status == STATUS_UNAVAILABLE)
            break;
    }
    report_add_metric(report, &metric);
}

static double value_of(const struct report *report, const char *name, enum status *status)
{
    const struct cell *metric = report_find_metric(report, name);
    *status = status_weakest(*status, metric && metric[METRIC_METHOD].present ? STATUS_ESTIMATED
                                                                              : STATUS_MEASURED);
    return metric && metric[METRIC_VALUE].present ? metric[METRIC_VALUE].number : NAN;
}

/* Gives words for the summary. */
static const char *add_efficiency(struct report *report, const char *part, const char *label,
                                  bool cpu, bool gpu)
{
    enum status status = STATUS_MEASURED;
    double joules = value_of(report, report_string(report, "energy.%s", part), &status);
    double flops = (cpu ? value_of(report, "cpu.flops.total", &status) : 0) +
                   (gpu ? value_of(report, "gpu.flops.total", &status) : 0);
    report_add_metric(
        report, &(struct job_metric){report_string(report, "energy.%s.flops_per_joule", part),
                                     "flop/J", isnan(flops / joules) ? STATUS_UNAVAILABLE : status,
                                     flops / joules, "derived",
                                     isnan(joules)  ? "the energy is unavailable"
                                     : isnan(flops) ? "the FLOPs are unavailable"
                                                    : "the FLOPs or the energy are estimated",
                                     NULL});
    if (isnan(joules))
        return NULL;
    return report_string(
        report, "%s %s%s", label, quantity_scaled(joules, "J").text,
        flops > 0 ? report_string(report, " (%s)", quantity_scaled(flops / joules, "FLOP/J").text)
                  : "");
}

static void report_energy(void *state, struct run *run, struct report *report)
{
    const struct energy *energy = state;
    static const char *const kinds[][2] = {{"node", "energy.node"},
                                           {"cpu", "energy.cpu"},
                                           {"memory", "energy.memory"},
                                           {"accelerator", "energy.gpu"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        add_metric(energy, run, report, kinds[i][0], kinds[i][1]);
    add_table(energy, report);

    const struct table *gpus = report_find_table(report, "gpus");
    const char *words[] = {
        add_efficiency(report, "node", "nodes", true, gpus && table_row_count(gpus)),
        add_efficiency(report, "cpu", "CPUs", true, false),
        add_efficiency(report, "gpu", "GPUs", false, true)};
    string_list known = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (words[i])
            ARRAY_PUSH(known, words[i]);
    if (known.count)
        report_summarize(report, "Energy", "%s", join_briefly(report, &known, SIZE_MAX));
    ARRAY_FREE(known);
}

static void free_energy(void *state)
{
    ARRAY_FREE(((struct energy *)state)->parts);
}

const struct topic energy_topic = {sizeof(struct energy), add_node, report_energy, free_energy};
