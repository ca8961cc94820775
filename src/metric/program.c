#include "metric/program.h"

#include "base/hash.h"
#include "base/nearest.h"

static uint32_t compile_for(struct program *program, const struct metric *metric, const char *core);

void program_free(struct program *program)
{
    resolver_free(&program->resolver);
    graph_free(&program->graph);
    name_map_free(&program->supplied);
    name_map_free(&program->events);
    map_free(&program->metrics);
    map_free(&program->source_counts);
}

uint32_t program_supply(struct program *program, const char *name)
{
    uint32_t known = name_map_get(&program->supplied, name);
    if (known)
        return known - 1;
    struct resolution resolution;
    resolve_event(&program->resolver, name, NULL, &resolution);
    uint32_t counter = resolution.presence == EVENT_PRESENT && resolution.counters.count == 1
                           ? resolution.counters.items[0]
                           : resolver_add_named(&program->resolver, name);
    ARRAY_FREE(resolution.counters);
    name_map_put(&program->supplied, name, counter + 1);
    return counter;
}

static uint32_t counter_node(struct program *program, uint32_t counter)
{
    return graph_add(&program->graph, (struct node){OP_COUNTER, .value.integer = counter});
}

static uint32_t add_to_sum(struct program *program, size_t position, uint32_t sum, uint32_t term)
{
    return position ? graph_add(&program->graph, (struct node){OP_ADD, .operands = {sum, term}})
                    : term;
}

uint32_t program_compile_event(struct program *program, const char *name, const char *core)
{
    static const enum operation refusals[] = {
        [EVENT_UNKNOWN] = OP_BROKEN, [EVENT_MISSING] = OP_UNAVAILABLE, [EVENT_ABSENT] = OP_ABSENT};
    AUTO_FREE char *key = core ? xasprintf("%s/%s/", core, name) : xstrdup(name);
    uint32_t known = name_map_get(&program->supplied, key);
    if (known)
        return counter_node(program, known - 1);
    if ((known = name_map_get(&program->events, key)))
        return known - 1;
    struct resolution resolution;
    resolve_event(&program->resolver, name, core, &resolution);
    uint32_t node = 0;
    if (resolution.presence == EVENT_PRESENT) {
        for (size_t i = 0; i < resolution.counters.count; i++)
            node =
                add_to_sum(program, i, node, counter_node(program, resolution.counters.items[i]));
        map_put(&program->source_counts, node, resolution.counters.count);
    } else if ((known = name_map_get(&program->supplied, name))) {
        node = counter_node(program, known - 1);
    } else {
        node = graph_refusal(&program->graph, refusals[resolution.presence], "%s",
                             resolution.reason.message);
    }
    ARRAY_FREE(resolution.counters);
    name_map_put(&program->events, key, node + 1);
    return node;
}

static uint32_t compile_constant(struct program *program, const char *name)
{
    static const char *const usual[] = {
        "smt_on",    "system_tsc_freq", "num_cpus",           "num_cpus_online",
        "num_cores", "num_dies",        "num_packages",       "slots",
        "has_pmem",  "nmi_watchdog",    "num_shader_engines", "num_shader_arrays",
        "num_simds", "num_cus",         "num_prim_pipes",     "su_clocks_prim",
        "max_waves", "ts_freq",         "sve_bits",
    };
    struct hardware *hardware = program->resolver.engine->hardware;
    double value;
    if (hardware_get_constant(hardware, name, &value))
        return graph_number(&program->graph, value);
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        if (same_name(name, usual[i]))
            return graph_refusal(&program->graph, OP_UNAVAILABLE,
                                 "#%s is not known for this hardware", usual[i]);
        nearest_consider(&nearest, usual[i]);
    }
    ARRAY_FOR_EACH(constant, hardware->constants)
        nearest_consider(&nearest, constant->name);
    AUTO_TEXT struct text hint = {0};
    nearest_suggest(&nearest, &hint);
    return graph_refusal(&program->graph, OP_BROKEN, "no constant is named '#%s'%s", name,
                         text_string(&hint));
}

/* The sum over the kinds of core. One that cannot count spoils it only if the job ran there. */
static uint32_t compile_sum(struct program *program, const char *name)
{
    struct engine *engine = program->resolver.engine;
    const struct pool *cores = &engine->hardware->core_pmus;
    uint32_t sum = 0, plain_sum = 0;
    bool any_counts = false;
    for (size_t i = 0; i < cores->strings.count; i++) {
        const char *core = cores->strings.items[i];
        const struct metric *metric = registry_find(&engine->metrics, name, core);
        uint32_t part = metric ? compile_for(program, metric, core)
                               : graph_refusal(&program->graph, OP_UNAVAILABLE,
                                               "%s is not defined for them", name);
        plain_sum = add_to_sum(program, i, plain_sum, part);
        struct node node = *program_node(program, part);
        any_counts |= !node_has_no_value(&node);
        if (node.operation == OP_UNAVAILABLE) {
            uint32_t ran = program_compile_event(program, "instructions", core);
            part = graph_refusal(&program->graph, OP_UNAVAILABLE,
                                 "the job ran on %s cores: %s; keep it off them with taskset", core,
                                 node.reason);
            uint32_t none = graph_number(&program->graph, 0);
            part = graph_add(&program->graph, (struct node){OP_IF, .operands = {ran, part, none}});
        }
        sum = add_to_sum(program, i, sum, part);
    }
    return any_counts ? sum : plain_sum;
}

static uint32_t compile_reference(struct program *program, const char *name, const char *core)
{
    struct engine *engine = program->resolver.engine;
    const struct entry *newest = registry_next(&engine->metrics, name, NULL);
    if (!core && newest->pmu && hardware_is_hybrid(engine->hardware) &&
        metric_adds_up(newest->definition))
        return compile_sum(program, name);
    const struct metric *metric = registry_find(&engine->metrics, name, core);
    if (metric)
        return compile_for(program, metric, core);
    return graph_refusal(&program->graph, OP_BROKEN,
                         "%s is defined for one kind of core at a time; write %s@%s@", name,
                         newest->pmu, name);
}

/* The place goes into a fault's message where it is first met, not again in each user. */
static uint32_t blame(struct program *program, uint32_t node, struct place place, size_t offset)
{
    const struct node *fault = program_node(program, node);
    if (fault->operation != OP_BROKEN || fault->value.integer || !place.source)
        return node;
    struct error error;
    error_describe(&error, 0, "%s", fault->reason);
    place_blame(place, offset, &error);
    return graph_add(&program->graph,
                     (struct node){OP_BROKEN, .value.integer = true, .reason = error.message});
}

static uint32_t compile_leaf(struct program *program, const struct metric *user,
                             const struct term *term, const char *core)
{
    struct engine *engine = program->resolver.engine;
    const char *name;
    if (term->operation == OP_NUMBER)
        return graph_number(&program->graph, term->number);
    if (term->operation == OP_CONSTANT)
        return compile_constant(program, term->name);
    if (term->operation == OP_CPU_MATCHES)
        return graph_number(&program->graph, hardware_id_matches(engine->hardware, term->name));
    if (term->operation == OP_NAME && engine_names_metric(engine, user, term->name, &name, &core))
        return compile_reference(program, name, core);
    uint32_t event = program_compile_event(program, term->name, core);
    bool exists = !node_has_no_value(program_node(program, event));
    if (term->operation == OP_HAS_EVENT)
        return graph_number(&program->graph, exists);
    if (term->operation == OP_SOURCE_COUNT && exists)
        return graph_number(&program->graph,
                            (double)MAX(map_get(&program->source_counts, event), 1));
    return event;
}

/* Both branches of a condition are compiled; the graph keeps only the one that can be taken. */
static uint32_t compile_expression(struct program *program, const struct metric *user,
                                   const struct expression *expression, struct place place,
                                   const char *core)
{
    AUTO_FREE uint32_t *nodes = xcalloc(expression->terms.count + 1, sizeof *nodes);
    uint32_t last = 0;
    for (size_t i = 0; i < expression->terms.count; i++) {
        const struct term *term = &expression->terms.items[i];
        struct node node = {.operation = term->operation};
        int count = operand_count(term->operation);
        for (int operand = 0; operand < count; operand++)
            node.operands[operand] = nodes[term->operands[operand]];
        last = nodes[i] =
            count ? graph_add(&program->graph, node)
                  : blame(program, compile_leaf(program, user, term, core), place, term->offset);
    }
    return last;
}

static uint32_t compile_for(struct program *program, const struct metric *metric, const char *core)
{
    if (metric->absent || metric->unavailable)
        return graph_refusal(&program->graph, metric->absent ? OP_ABSENT : OP_UNAVAILABLE, "%s",
                             metric->absent ? metric->absent : metric->unavailable);
    uint64_t key = hash_string((uintptr_t)metric, core ? core : "");
    uint64_t known = map_get(&program->metrics, key);
    if (known)
        return (uint32_t)known - 1;
    /* Users' cycles are refused when they are loaded; this catches one inside the catalog. */
    if (program->depth > METRIC_NESTING_LIMIT)
        return graph_refusal(&program->graph, OP_BROKEN, "%s is defined by itself, or too deeply",
                             metric->name);
    program->depth++;
    uint32_t node = compile_expression(program, metric, &metric->expression, metric->place, core);
    program->depth--;
    if (metric->estimate)
        node = graph_add(&program->graph, (struct node){OP_ESTIMATE, .operands = {node},
                                                        .reason = metric->estimate});
    map_put(&program->metrics, key, node + 1);
    return node;
}

uint32_t program_compile(struct program *program, const struct metric *metric)
{
    const struct engine *engine = program->resolver.engine;
    if (metric->pmu && !engine->hardware->pmus_known)
        hardware_add_pmu(engine->hardware, metric->pmu, true);
    if (!metric->pmu && registry_find(&engine->metrics, metric->name, NULL) == metric)
        return compile_reference(program, metric->name, NULL);
    return compile_for(program, metric, metric->pmu);
}

uint32_t program_compile_threshold(struct program *program, const struct metric *metric)
{
    if (!metric->threshold)
        return graph_number(&program->graph, 0);
    return compile_expression(program, NULL, &metric->threshold_expression, metric->threshold_place,
                              metric->pmu);
}

void program_list_counters(const struct program *program, uint32_t root, struct node_list *counters)
{
    graph_reach(&program->graph, root, counters);
    size_t kept = 0;
    ARRAY_FOR_EACH(number, *counters) {
        const struct node *node = program_node(program, *number);
        if (node->operation == OP_COUNTER)
            counters->items[kept++] = (uint32_t)node->value.integer;
    }
    counters->count = kept;
}

bool program_wants_group(const struct program *program, const struct metric *metric)
{
    double on = 0;
    switch (metric->grouping) {
    case GROUP_IF_RATIO:
        return !metric_adds_up(metric);
    case GROUP_WITHOUT_WATCHDOG:
    case GROUP_WITHOUT_SMT:
        hardware_get_constant(program->resolver.engine->hardware,
                              metric->grouping == GROUP_WITHOUT_SMT ? "smt_on" : "nmi_watchdog",
                              &on);
        return on == 0;
    default:
        return metric->grouping == GROUP_ALWAYS;
    }
}
