/* The compiled form of metrics: operations on counters, in which equal parts are shared. */
#pragma once

#include "base/pool.h"
#include "metric/operation.h"

struct node {
    enum operation operation;
    uint32_t operands[3]; /* earlier nodes */
    union operand value;  /* a number, or the index of a counter */
    const char *reason;   /* for a node without a value, and for an estimate */
};

/* A zeroed one is empty. */
struct graph {
    ARRAY(struct node) nodes;
    struct map numbers;
    struct pool reasons;
};

struct node_list {
    uint32_t *items;
    size_t count, capacity;
};

/* Gives the number of the node, or of a simpler one that means the same: constants are folded,
 * absent terms drop out of sums, and a term without a value is the result. */
uint32_t graph_add(struct graph *graph, struct node node);
uint32_t graph_number(struct graph *graph, double number);
/* A node without a value. */
uint32_t graph_refusal(struct graph *graph, enum operation operation, const char *format, ...)
    PRINTF_LIKE(3);
/* Replaces the list with the nodes that the root depends on, operands first, and the root. */
void graph_reach(const struct graph *graph, uint32_t root, struct node_list *list);
void graph_free(struct graph *graph);

static inline bool node_has_no_value(const struct node *node)
{
    return node->operation >= OP_ABSENT && node->operation <= OP_BROKEN;
}
