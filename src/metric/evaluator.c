#include "metric/evaluator.h"

#include "metric/program.h"

/* Rows computed together. A fixed number lets the compiler use vector instructions. */
#define LANES 8

/* A doubt is a rank above the index of its reason, so the weakest input is simply the largest.
 * Rank 0 is measured. Estimates rise with the share of time that was not counted. */
typedef int32_t doubt;
#define REASON_BITS 17
#define REASON_LIMIT (1 << REASON_BITS)
#define COVERAGE_STEPS 10000
enum { RANK_INEXACT = 1, RANK_UNAVAILABLE = RANK_INEXACT + COVERAGE_STEPS + 1 };

struct lanes {
    union operand cells[LANES];
    doubt doubts[LANES];
};

struct output {
    uint32_t node, threshold;
    double scale;
    bool integer;
};

struct evaluator {
    /* Its counters are columns. */
    struct graph graph;
    struct lanes *results; /* of each node */
    /* For each node, the first of its reasons. A column has two: scaled, and never counted. */
    doubt *first_reasons;
    ARRAY(const char *) reasons;
    ARRAY(struct output) outputs;
    size_t column_count;
};

struct linker {
    struct program program;
    struct evaluator *evaluator;
    const struct count_column *columns;
    /* The columns of a counter form a chain. Both hold a column's index plus one. */
    struct map first_column;
    uint32_t *next_column;
};

#define FOR_EACH_COLUMN(column, linker, counter)                                                   \
    for (uint32_t(column) = (uint32_t)map_get(&(linker)->first_column, counter); (column)--;       \
         (column) = (linker)->next_column[column])

/* Of a counter's columns, the one whose group has the most of the metric's other counters: a ratio
 * then comes from one stretch of time. */
static uint32_t link_counter(struct linker *linker, uint32_t counter, const struct map *votes)
{
    struct graph *graph = &linker->evaluator->graph;
    const struct count_column *best = NULL;
    FOR_EACH_COLUMN(index, linker, counter) {
        const struct count_column *column = &linker->columns[index];
        if (!best || (best->failure && !column->failure) ||
            (!column->failure && map_get(votes, column->group) > map_get(votes, best->group)))
            best = column;
    }
    if (!best)
        return graph_refusal(graph, OP_UNAVAILABLE, "%s was not counted",
                             linker->program.resolver.counters.items[counter].name);
    if (best->failure)
        return graph_refusal(graph, OP_UNAVAILABLE, "%s", best->failure);
    return graph_add(graph, (struct node){OP_COUNTER, .value.integer = best - linker->columns});
}

/* Copies what a root needs into the evaluator's graph. */
static uint32_t link_root(struct linker *linker, uint32_t root)
{
    struct node_list list = {0};
    struct map votes = {0}, copies = {0};
    program_list_counters(&linker->program, root, &list);
    ARRAY_FOR_EACH(counter, list)
        FOR_EACH_COLUMN(column, linker, *counter)
            map_add(&votes, linker->columns[column].group, 1);
    graph_reach(&linker->program.graph, root, &list);
    uint32_t copy = 0;
    ARRAY_FOR_EACH(number, list) {
        struct node node = *program_node(&linker->program, *number);
        for (int i = 0; i < operand_count(node.operation); i++)
            node.operands[i] = (uint32_t)map_get(&copies, node.operands[i]);
        copy = node.operation == OP_COUNTER
                   ? link_counter(linker, (uint32_t)node.value.integer, &votes)
                   : graph_add(&linker->evaluator->graph, node);
        map_put(&copies, *number, copy);
    }
    map_free(&votes);
    map_free(&copies);
    ARRAY_FREE(list);
    return copy;
}

static void add_reason(struct evaluator *evaluator, const char *subject, const char *predicate)
{
    AUTO_FREE char *reason = xasprintf("%s%s", subject, predicate);
    ARRAY_PUSH(evaluator->reasons, pool_keep(&evaluator->graph.reasons, reason));
}

/* Gives each node its reasons, and fills in those whose result never changes. */
static void prepare(struct evaluator *evaluator, const struct count_column *columns)
{
    size_t count = evaluator->graph.nodes.count;
    evaluator->results = xcalloc(count + 1, sizeof *evaluator->results);
    evaluator->first_reasons = xcalloc(count + 1, sizeof *evaluator->first_reasons);
    /* Shared by all that come after the limit. */
    add_reason(evaluator, "an input", " is not exact");
    add_reason(evaluator, "an input", " is unavailable");
    for (size_t i = 0; i < count; i++) {
        const struct node *node = &evaluator->graph.nodes.items[i];
        bool room = evaluator->reasons.count + 2 <= REASON_LIMIT;
        doubt first = evaluator->first_reasons[i] = room ? (doubt)evaluator->reasons.count : 0;
        if (room && node->operation == OP_COUNTER) {
            const char *name = columns[node->value.integer].counter;
            add_reason(evaluator, name, " shared a counter, and is scaled up from its turns");
            add_reason(evaluator, name,
                       " never got a counter: the run was too short, or the counters are in use");
        } else if (room && node->reason) {
            add_reason(evaluator, node->reason, "");
        }
        for (int lane = 0; lane < LANES; lane++) {
            evaluator->results[i].cells[lane] = node->value;
            if (node_has_no_value(node))
                evaluator->results[i].doubts[lane] =
                    RANK_UNAVAILABLE << REASON_BITS | MAX(first, 1);
        }
    }
}

struct evaluator *evaluator_new(struct engine *engine, const struct selection *metrics,
                                const struct count_column *columns, size_t column_count)
{
    struct evaluator *evaluator = NEW(struct evaluator);
    evaluator->column_count = column_count;
    AUTO_FREE uint32_t *next_column = xcalloc(column_count + 1, sizeof *next_column);
    struct linker linker = {{.resolver.engine = engine}, evaluator, columns, {0}, next_column};
    for (size_t i = column_count; i-- > 0;) {
        uint32_t counter = program_supply(&linker.program, columns[i].counter);
        next_column[i] = (uint32_t)map_get(&linker.first_column, counter);
        map_put(&linker.first_column, counter, i + 1);
    }
    ARRAY_FOR_EACH(metric, *metrics) {
        uint32_t node = link_root(&linker, program_compile(&linker.program, *metric));
        uint32_t threshold =
            link_root(&linker, program_compile_threshold(&linker.program, *metric));
        ARRAY_PUSH(evaluator->outputs, {node, threshold, (*metric)->scale, (*metric)->integer});
    }
    prepare(evaluator, columns);
    program_free(&linker.program);
    map_free(&linker.first_column);
    return evaluator;
}

void evaluator_free(struct evaluator *evaluator)
{
    if (!evaluator)
        return;
    graph_free(&evaluator->graph);
    free(evaluator->results);
    free(evaluator->first_reasons);
    ARRAY_FREE(evaluator->reasons);
    ARRAY_FREE(evaluator->outputs);
    free(evaluator);
}

static doubt doubt_of(double coverage, doubt first_reason)
{
    if (coverage >= 1)
        return 0;
    if (!(coverage > 0))
        return RANK_UNAVAILABLE << REASON_BITS | (first_reason + 1);
    int missed = (int)((1 - coverage) * COVERAGE_STEPS + 0.5);
    return (RANK_INEXACT + CLAMP(missed, 1, COVERAGE_STEPS - 1)) << REASON_BITS | first_reason;
}

__attribute__((always_inline)) static inline void compute_lanes(enum operation operation,
                                                                const struct lanes *restrict a,
                                                                const struct lanes *restrict b,
                                                                struct lanes *restrict result)
{
    for (int lane = 0; lane < LANES; lane++)
        result->cells[lane] = apply(operation, a->cells[lane], b->cells[lane]);
    for (int lane = 0; lane < LANES; lane++)
        result->doubts[lane] = MAX(a->doubts[lane], b->doubts[lane]);
}

/* The branch that is not taken casts no doubt. */
static void choose_lanes(const struct lanes *condition, const struct lanes *then,
                         const struct lanes *otherwise, struct lanes *result)
{
    for (int lane = 0; lane < LANES; lane++) {
        const struct lanes *taken = condition->cells[lane].real != 0 ? then : otherwise;
        result->cells[lane] = taken->cells[lane];
        result->doubts[lane] = MAX(condition->doubts[lane], taken->doubts[lane]);
    }
}

static void compute(struct evaluator *evaluator, const struct count *counts, size_t first,
                    size_t rows)
{
    struct lanes *results = evaluator->results;
    for (size_t i = 0; i < evaluator->graph.nodes.count; i++) {
        const struct node *node = &evaluator->graph.nodes.items[i];
        const struct lanes *a = &results[node->operands[0]], *b = &results[node->operands[1]];
        struct lanes *result = &results[i];
        switch (node->operation) {
        case OP_COUNTER:
            for (size_t row = 0; row < rows; row++) {
                const struct count *count =
                    &counts[(first + row) * evaluator->column_count + node->value.integer];
                result->cells[row].real = count->value;
                result->doubts[row] = doubt_of(count->coverage, evaluator->first_reasons[i]);
            }
            break;
        case OP_ESTIMATE:
            *result = *a;
            for (int lane = 0; lane < LANES; lane++)
                result->doubts[lane] =
                    MAX(a->doubts[lane], RANK_INEXACT << REASON_BITS | evaluator->first_reasons[i]);
            break;
        case OP_IF:
            choose_lanes(a, b, &results[node->operands[2]], result);
            break;
        /* The common operations get a loop each, with no switch inside it. */
        case OP_ADD:
            compute_lanes(OP_ADD, a, b, result);
            break;
        case OP_SUBTRACT:
            compute_lanes(OP_SUBTRACT, a, b, result);
            break;
        case OP_MULTIPLY:
            compute_lanes(OP_MULTIPLY, a, b, result);
            break;
        case OP_DIVIDE:
            compute_lanes(OP_DIVIDE, a, b, result);
            break;
        default:
            if (operand_count(node->operation))
                compute_lanes(node->operation, a, operand_count(node->operation) == 2 ? b : a,
                              result);
        }
    }
}

static struct value value_of(const struct evaluator *evaluator, const struct output *output,
                             size_t lane)
{
    const struct lanes *result = &evaluator->results[output->node];
    const struct lanes *threshold = &evaluator->results[output->threshold];
    int rank = result->doubts[lane] >> REASON_BITS;
    const char *reason = evaluator->reasons.items[result->doubts[lane] % REASON_LIMIT];
    double number = result->cells[lane].real * output->scale, flag = threshold->cells[lane].real;
    if (rank == RANK_UNAVAILABLE)
        return (struct value){NAN, STATUS_UNAVAILABLE, .reason = reason};
    if (!isfinite(number))
        return (struct value){NAN, STATUS_UNAVAILABLE,
                              .reason = isnan(number) ? "undefined: a divisor is zero"
                                                      : "too large to represent"};
    return (struct value){
        .number = output->integer ? round(number) : number,
        .status = rank ? STATUS_ESTIMATED : STATUS_MEASURED,
        .flagged =
            flag != 0 && !isnan(flag) && threshold->doubts[lane] >> REASON_BITS != RANK_UNAVAILABLE,
        .coverage = rank ? 1 - (double)(rank - RANK_INEXACT) / COVERAGE_STEPS : 1,
        .reason = rank ? reason : NULL,
    };
}

void evaluate(struct evaluator *evaluator, const struct count *counts, size_t rows,
              struct value *values)
{
    for (size_t first = 0; first < rows; first += LANES) {
        size_t lanes = MIN(rows - first, LANES);
        compute(evaluator, counts, first, lanes);
        for (size_t lane = 0; lane < lanes; lane++)
            ARRAY_FOR_EACH(output, evaluator->outputs)
                *values++ = value_of(evaluator, output, lane);
    }
}
