/* Metrics from raw counts, as counters.c gathers them and counter_tables.c shows them. */
#pragma once

#include "analysis/run.h"
#include "metric/evaluator.h"
#include "metric/plan.h"

/* Nodes with the same CPU that counted the same things. Their counts can be added. */
struct node_kind {
    const char *cpu;
    const char *selection_list;
    struct engine *engine;
    struct selection metrics;
    ARRAY(struct count_column) columns; /* the counters, then the times */
    struct count *totals;
};

struct counters {
    ARRAY(struct node_kind) kinds;
    bool user_mode_only, includes_default, cut_short;
    size_t counted_nodes, nodes;
    struct table *by_rank, *timeline;
    string_list gaps;     /* why metrics that were asked for are unavailable */
    struct error failure; /* why the run's counts cannot be used */
};

struct node_kind *counters_kind_of(struct counters *counters, struct run *run,
                                   const struct node *node);
/* A count for each of the kind's columns. Times that are NaN are unavailable. */
void counters_fill_row(struct count *row, const struct node_kind *kind,
                       const struct reading *readings, double elapsed, struct cpu_time cpu);

/* From counter_tables.c. A row has a value for each of the kind's metrics. */
void counters_add_row(struct table **table, bool timeline, const struct node_kind *kind,
                      const char *host, int32_t rank, double seconds, const struct value *values);
void counters_report(void *state, struct run *run, struct report *report);
