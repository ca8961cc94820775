#include "metric/graph.h"

#include "base/error.h"
#include "base/hash.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void graph_free(struct graph *graph)
{
    ARRAY_FREE(graph->nodes);
    map_free(&graph->numbers);
    pool_free(&graph->reasons);
}

static bool same_node(const struct node *a, const struct node *b)
{
    return a->operation == b->operation && a->value.integer == b->value.integer &&
           a->reason == b->reason && memcmp(a->operands, b->operands, sizeof a->operands) == 0;
}

static uint32_t intern(struct graph *graph, struct node node)
{
    if (node.reason)
        node.reason = pool_keep(&graph->reasons, node.reason);
    uint64_t key = hash_mix(map_pair(node.operation, node.operands[2]) ^ (uintptr_t)node.reason);
    key =
        hash_mix(hash_mix(key ^ map_pair(node.operands[0], node.operands[1])) ^ node.value.integer);
    for (uint64_t found; (found = map_get(&graph->numbers, key)); key++)
        if (same_node(&graph->nodes.items[found - 1], &node))
            return (uint32_t)found - 1;
    ARRAY_PUSH(graph->nodes, node);
    map_put(&graph->numbers, key, graph->nodes.count);
    return (uint32_t)graph->nodes.count - 1;
}

uint32_t graph_number(struct graph *graph, double number)
{
    return intern(graph, (struct node){OP_NUMBER, .value = {number}});
}

uint32_t graph_refusal(struct graph *graph, enum operation operation, const char *format, ...)
{
    struct error reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.message, sizeof reason.message, format, arguments);
    va_end(arguments);
    return intern(graph, (struct node){operation, .reason = reason.message});
}

/* One operand is absent, and the other has a value or is absent too. */
static uint32_t drop_absent(struct graph *graph, const struct node *node, bool left_is_absent)
{
    uint32_t absent = node->operands[!left_is_absent], other = node->operands[left_is_absent];
    switch (node->operation) {
    case OP_SUBTRACT:
        return left_is_absent ? graph_add(graph, (struct node){OP_NEGATE, .operands = {other}})
                              : other;
    case OP_ADD:
    case OP_MIN:
    case OP_MAX:
    case OP_OR:
    case OP_INTEGER_ADD:
    case OP_INTEGER_MIN:
    case OP_INTEGER_MAX:
        return other;
    default:
        return absent;
    }
}

static bool decides(const struct node *operand, enum operation operation)
{
    return operand->operation == OP_NUMBER && (operation == OP_AND || operation == OP_OR) &&
           (operand->value.real != 0) == (operation == OP_OR);
}

static uint32_t add_binary(struct graph *graph, struct node node)
{
    const struct node *a = &graph->nodes.items[node.operands[0]];
    const struct node *b = &graph->nodes.items[node.operands[1]];
    if (a->operation == OP_NUMBER && b->operation == OP_NUMBER)
        return intern(graph,
                      (struct node){OP_NUMBER, .value = apply(node.operation, a->value, b->value)});
    if (decides(a, node.operation) || decides(b, node.operation))
        return graph_number(graph, node.operation == OP_OR);
    enum operation left = node_has_no_value(a) ? a->operation : OP_NUMBER;
    enum operation right = node_has_no_value(b) ? b->operation : OP_NUMBER;
    if (MAX(left, right) == OP_ABSENT)
        return drop_absent(graph, &node, left == OP_ABSENT);
    return MAX(left, right) == OP_NUMBER ? intern(graph, node) : node.operands[right > left];
}

uint32_t graph_add(struct graph *graph, struct node node)
{
    int count = operand_count(node.operation);
    if (count == 0)
        return intern(graph, node);
    if (count == 2)
        return add_binary(graph, node);
    const struct node *first = &graph->nodes.items[node.operands[0]];
    if (node_has_no_value(first))
        return node.operands[0];
    if (node.operation == OP_IF) {
        if (first->operation == OP_NUMBER)
            return node.operands[first->value.real != 0 ? 1 : 2];
        for (int branch = 1; branch <= 2; branch++)
            if (graph->nodes.items[node.operands[branch]].operation == OP_BROKEN)
                return node.operands[branch];
    } else if (first->operation == OP_NUMBER && node.operation != OP_ESTIMATE) {
        node = (struct node){OP_NUMBER, .value = apply(node.operation, first->value, first->value)};
    }
    return intern(graph, node);
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void graph_reach(const struct graph *graph, uint32_t root, struct node_list *list)
{
    struct map seen = {0};
    list->count = 0;
    ARRAY_PUSH(*list, root);
    for (size_t next = 0; next < list->count; next++) {
        const struct node *node = &graph->nodes.items[list->items[next]];
        for (int i = 0; i < operand_count(node->operation); i++) {
            if (!map_get(&seen, node->operands[i]))
                ARRAY_PUSH(*list, node->operands[i]);
            map_put(&seen, node->operands[i], 1);
        }
    }
    map_free(&seen);
    ARRAY_SORT(*list, compare_numbers);
}
