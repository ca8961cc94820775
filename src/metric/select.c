/* Turns the names that a user gives into metrics. */
#include "metric/program.h"

#include <string.h>

#define SET_NESTING_LIMIT 8

static int select_list(struct program *program, const char *list, int depth,
                       struct selection *selection, struct error *error);

static void add_once(struct selection *selection, const struct metric *metric)
{
    ARRAY_FOR_EACH(chosen, *selection)
        if (*chosen == metric)
            return;
    ARRAY_PUSH(*selection, metric);
}

/* A hybrid's definitions for each kind of core are parts of the one for all, if there is one. */
static bool stands_alone(const struct engine *engine, const struct entry *entry)
{
    const struct metric *metric = entry->definition;
    return registry_is_current(&engine->metrics, entry) &&
           !(entry->pmu && metric_adds_up(metric) &&
             registry_find(&engine->metrics, entry->name, NULL));
}

void engine_select_all(const struct engine *engine, struct selection *selection)
{
    struct map chosen = {0};
    ARRAY_FOR_EACH(metric, *selection)
        map_put(&chosen, (uintptr_t)*metric, 1);
    /* In the order of first definition, so that an override does not move a metric. */
    ARRAY_FOR_EACH(first, engine->metrics.entries) {
        for (const struct entry *entry = NULL;
             !first->previous && (entry = registry_next(&engine->metrics, first->name, entry));)
            if (stands_alone(engine, entry) && !map_get(&chosen, (uintptr_t)entry->definition))
                ARRAY_PUSH(*selection, entry->definition);
    }
    map_free(&chosen);
}

static int add_checked(struct program *program, const struct metric *metric,
                       struct selection *selection, struct error *error)
{
    uint32_t nodes[] = {program_compile(program, metric),
                        program_compile_threshold(program, metric)};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (program_node(program, nodes[i])->operation == OP_BROKEN)
            return error_set(error, EINVAL, "%s", program_node(program, nodes[i])->reason);
    add_once(selection, metric);
    return 0;
}

int program_select_set(struct program *program, const struct set *set, int depth,
                       struct selection *selection, struct error *error)
{
    if (depth > SET_NESTING_LIMIT)
        return error_set(error, ELOOP, "the set %s contains itself", set->name);
    struct selection all = {0};
    engine_select_all(program->resolver.engine, &all);
    ARRAY_FOR_EACH(metric, all)
        if (metric_in_group(*metric, set->name))
            add_once(selection, *metric);
    ARRAY_FREE(all);
    return select_list(program, set->members, depth + 1, selection, error);
}

static int select_name(struct program *program, const char *written, int depth,
                       struct selection *selection, struct error *error)
{
    struct engine *engine = program->resolver.engine;
    const char *name, *pmu = NULL;
    if (engine_names_metric(engine, NULL, written, &name, &pmu)) {
        const struct metric *own = registry_find(&engine->metrics, name, pmu);
        if (pmu && own)
            return add_checked(program,
                               own->pmu ? own : engine_implicit_metric(engine, written, own),
                               selection, error);
        if (pmu)
            return error_set(error, ENOENT, "%s is not defined for %s", name, pmu);
        int result = 0;
        for (const struct entry *entry = NULL;
             result == 0 && (entry = registry_next(&engine->metrics, name, entry));)
            if (stands_alone(engine, entry))
                result = add_checked(program, entry->definition, selection, error);
        return result;
    }
    const struct set *set = registry_find(&engine->sets, written, NULL);
    if (set)
        return program_select_set(program, set, depth, selection, error);
    uint32_t node = program_compile_event(program, written, NULL);
    if (program_node(program, node)->operation != OP_BROKEN || strchr(written, '/'))
        return add_checked(program, engine_implicit_metric(engine, written, NULL), selection,
                           error);
    AUTO_TEXT struct text hint = {0};
    engine_suggest(engine, written, true, &hint);
    return error_set(error, ENOENT, "no set, metric or event is named '%.200s'%s", written,
                     text_string(&hint));
}

static int select_list(struct program *program, const char *list, int depth,
                       struct selection *selection, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(list);
    int result = 0;
    for (char *start = copy, *end; result == 0 && *start; start = end) {
        /* Commas between an event's slashes separate its terms. */
        bool in_terms = false;
        for (end = start; *end && (in_terms || *end != ','); end++)
            in_terms ^= *end == '/';
        if (*end)
            *end++ = '\0';
        const char *name = trim(start);
        result = *name ? select_name(program, name, depth, selection, error) : 0;
    }
    return result;
}

int engine_select(struct engine *engine, const char *list, struct selection *selection,
                  struct error *error)
{
    AUTO_PROGRAM struct program program = {.resolver.engine = engine};
    return select_list(&program, list, 0, selection, error);
}

void engine_select_event(struct engine *engine, const char *name, struct selection *selection)
{
    add_once(selection, engine_implicit_metric(engine, name, NULL));
}

int engine_select_defined(struct engine *engine, struct selection *selection, struct error *error)
{
    AUTO_PROGRAM struct program program = {.resolver.engine = engine};
    struct selection all = {0};
    engine_select_all(engine, &all);
    int result = 0;
    for (size_t i = 0; result == 0 && i < all.count; i++)
        if (all.items[i]->from_user)
            result = add_checked(&program, all.items[i], selection, error);
    ARRAY_FREE(all);
    return result;
}
