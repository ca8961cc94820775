/* Compiles metrics for one machine: looks up their names and builds their graph. */
#pragma once

#include "metric/graph.h"
#include "metric/resolver.h"

/* Start with the engine alone: {.resolver.engine = engine}. It keeps what it has looked up, so it
 * does not see definitions that are added later. */
struct program {
    struct resolver resolver;
    struct graph graph;
    struct name_map supplied; /* counters, plus one */
    struct name_map events;   /* nodes, plus one */
    struct map metrics;       /* nodes, plus one */
    struct map source_counts;
    int depth;
};

void program_free(struct program *program);
#define AUTO_PROGRAM __attribute__((cleanup(program_free)))

/* Says that counts of this name exist, whatever the hardware's description says, and gives their
 * counter. Call it before compiling. */
uint32_t program_supply(struct program *program, const char *name);

/* These give a node, and never fail: what is wrong is in a node without a value. */
uint32_t program_compile(struct program *program, const struct metric *metric);
uint32_t program_compile_threshold(struct program *program, const struct metric *metric);
uint32_t program_compile_event(struct program *program, const char *name, const char *core);

/* Replaces the list with the counters that a node depends on. */
void program_list_counters(const struct program *program, uint32_t root,
                           struct node_list *counters);
/* Whether the metric's counters should count at the same time on this machine. */
bool program_wants_group(const struct program *program, const struct metric *metric);

/* Adds the metrics of a set that is `depth` sets deep in others. */
int program_select_set(struct program *program, const struct set *set, int depth,
                       struct selection *selection, struct error *error);

static inline const struct node *program_node(const struct program *program, uint32_t node)
{
    return &program->graph.nodes.items[node];
}
