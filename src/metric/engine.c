/* Holds an engine's definitions. */
#include "metric/definitions.h"

#include "base/nearest.h"
#include "metric/generic_events.h"

#include <string.h>

static void registry_add(struct registry *registry, const char *name, const char *pmu,
                         void *definition)
{
    ARRAY_PUSH(registry->entries, {name, pmu, definition, name_map_get(&registry->newest, name)});
    name_map_put(&registry->newest, name, (uint32_t)registry->entries.count);
}

static void registry_truncate(struct registry *registry, size_t count, void (*release)(void *))
{
    while (registry->entries.count > count) {
        struct entry *entry = &registry->entries.items[--registry->entries.count];
        name_map_put(&registry->newest, entry->name, entry->previous);
        release(entry->definition);
    }
}

static void registry_free(struct registry *registry, void (*release)(void *))
{
    ARRAY_FOR_EACH(entry, registry->entries)
        release(entry->definition);
    ARRAY_FREE(registry->entries);
    name_map_free(&registry->newest);
}

static const struct entry *entry_at(const struct registry *registry, uint32_t number)
{
    return number ? &registry->entries.items[number - 1] : NULL;
}

static const struct entry *find_entry(const struct registry *registry, const char *name,
                                      const char *pmu)
{
    const struct entry *entry = entry_at(registry, name_map_get(&registry->newest, name));
    while (entry && entry->pmu && !same_name(entry->pmu, pmu))
        entry = entry_at(registry, entry->previous);
    return entry;
}

void *registry_find(const struct registry *registry, const char *name, const char *pmu)
{
    const struct entry *entry = find_entry(registry, name, pmu);
    return entry ? entry->definition : NULL;
}

bool registry_is_current(const struct registry *registry, const struct entry *entry)
{
    return find_entry(registry, entry->name, entry->pmu) == entry;
}

const struct entry *registry_next(const struct registry *registry, const char *name,
                                  const struct entry *previous)
{
    const struct entry *entry =
        entry_at(registry, previous ? previous->previous : name_map_get(&registry->newest, name));
    while (entry && !registry_is_current(registry, entry))
        entry = entry_at(registry, entry->previous);
    return entry;
}

static void metric_release(void *definition)
{
    struct metric *metric = definition;
    ARRAY_FREE(metric->expression.terms);
    ARRAY_FREE(metric->threshold_expression.terms);
    free(metric);
}

static void event_release(void *definition)
{
    struct event_definition *event = definition;
    ARRAY_FREE(event->alternatives);
    free(event);
}

int engine_new(struct hardware *hardware, const char *catalog, struct engine **made,
               struct error *error)
{
    struct engine *engine = NEW(struct engine);
    engine->hardware = hardware;
    int result = catalog ? catalog_load(engine, catalog, error) : 0;
    if (result < 0) {
        engine_free(engine);
        return result;
    }
    engine->catalog_loaded = true;
    engine->catalog_events = engine->events.entries.count;
    if (!hardware->pmus_known && equals(hardware->kind, "cpu") &&
        !hardware->core_pmus.strings.count)
        hardware_add_pmu(hardware, "cpu", true);
    *made = engine;
    return 0;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    registry_free(&engine->metrics, metric_release);
    registry_free(&engine->implicit_metrics, metric_release);
    registry_free(&engine->events, event_release);
    registry_free(&engine->sets, free);
    ARRAY_FREE(engine->blocks);
    ARRAY_FREE(engine->rules);
    ARRAY_FOR_EACH(source, engine->sources) {
        source_free(*source);
        free(*source);
    }
    ARRAY_FREE(engine->sources);
    pool_free(&engine->strings);
    hardware_free(engine->hardware);
    free(engine);
}

struct hardware *engine_hardware(const struct engine *engine)
{
    return engine->hardware;
}

const char *engine_model(const struct engine *engine)
{
    return engine->model;
}

void engine_choose_gpu_api(struct engine *engine, const char *api)
{
    engine->gpu_api = engine_keep(engine, api);
}

const char *engine_keep(struct engine *engine, const char *string)
{
    return string ? pool_keep(&engine->strings, string) : NULL;
}

struct source *engine_keep_source(struct engine *engine, struct source *source)
{
    struct source *kept = xmemdup(source, sizeof *source);
    *source = (struct source){0};
    return *ARRAY_PUSH(engine->sources, kept);
}

struct checkpoint engine_checkpoint(const struct engine *engine)
{
    return (struct checkpoint){engine->metrics.entries.count, engine->events.entries.count,
                               engine->sets.entries.count, engine->blocks.count};
}

void engine_roll_back(struct engine *engine, struct checkpoint checkpoint)
{
    registry_truncate(&engine->metrics, checkpoint.metrics, metric_release);
    registry_truncate(&engine->events, checkpoint.events, event_release);
    registry_truncate(&engine->sets, checkpoint.sets, free);
    engine->blocks.count = checkpoint.blocks;
}

static struct metric draft_like(const struct metric *old)
{
    if (!old)
        return (struct metric){.description = "", .groups = "", .unit = "", .scale = 1};
    return (struct metric){
        .name = old->name,
        .description = old->description,
        .groups = old->groups,
        .unit = old->unit,
        .usage = old->usage,
        .integer = old->integer,
        .scale = old->scale,
        .uuid_text = old->uuid_text,
    };
}

struct metric engine_draft_metric(struct engine *engine, const char *name, const char *pmu)
{
    struct metric draft = draft_like(registry_find(&engine->metrics, name, pmu));
    draft.name = draft.name ? draft.name : name;
    draft.pmu = pmu;
    draft.from_user = engine->catalog_loaded;
    return draft;
}

static int compile(struct engine *engine, const struct metric *metric, const char *formula,
                   struct place place, struct expression *expression, struct error *error)
{
    size_t fault;
    if (!formula || expression->terms.count ||
        expression_parse(formula, &engine->strings, expression, &fault, error) == 0)
        return 0;
    if (error && place.source && place.source->path)
        error_describe(error, 0, "in the metric %s: %s", metric->name, error->message);
    return place_blame(place, fault, error);
}

/* Every group is a set, and so is each that it is nested in. */
static void declare_groups(struct engine *engine, const char *groups)
{
    for (const char *at = groups; *(at += strspn(at, "; ")); at += strcspn(at, ";")) {
        for (size_t length = 0; at[length] && at[length] != ';';) {
            length += 1 + strcspn(at + length + 1, ".;");
            AUTO_FREE char *name = xstrndup(at, length);
            if (!registry_find(&engine->sets, name, NULL))
                engine_add_set(engine, (struct set){.name = name});
        }
    }
}

int engine_add_metric(struct engine *engine, struct metric *draft, struct error *error)
{
    struct metric *metric = xmemdup(draft, sizeof *draft);
    if (compile(engine, metric, metric->formula, metric->place, &metric->expression, error) < 0 ||
        compile(engine, metric, metric->threshold, metric->threshold_place,
                &metric->threshold_expression, error) < 0) {
        metric_release(metric);
        return -EINVAL;
    }
    AUTO_FREE char *full_name = metric->pmu ? xasprintf("%s/%s/", metric->pmu, metric->name) : NULL;
    metric->full_name = full_name ? full_name : metric->name;
    metric->formula = metric->formula ? metric->formula : "";
    const char **texts[] = {
        &metric->name,   &metric->pmu,         &metric->full_name, &metric->description,
        &metric->groups, &metric->unit,        &metric->formula,   &metric->threshold,
        &metric->absent, &metric->unavailable, &metric->estimate,  &metric->uuid_text,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = engine_keep(engine, *texts[i]);
    registry_add(&engine->metrics, metric->name, metric->pmu, metric);
    declare_groups(engine, metric->groups);
    return 0;
}

const struct metric *engine_implicit_metric(struct engine *engine, const char *name,
                                            const struct metric *like)
{
    struct metric *metric = registry_find(&engine->implicit_metrics, name, NULL);
    if (metric)
        return metric;
    metric = NEW(struct metric);
    *metric = draft_like(like);
    if (!like) {
        struct generic_event generic;
        const struct entry *event = registry_next(&engine->events, name, NULL);
        bool is_generic = generic_event_find(name, &generic);
        bool time = is_generic && generic.type == GENERIC_TYPE_TIME;
        if (event)
            metric->description = ((struct event_definition *)event->definition)->description;
        else if (is_generic)
            metric->description = generic.description;
        metric->usage = time ? USAGE_TIME : USAGE_ITEMS;
        metric->unit = time ? "s" : "";
        metric->integer = !time;
    }
    metric->name = metric->full_name = metric->formula = engine_keep(engine, name);
    expression_add(&metric->expression,
                   (struct term){like ? OP_NAME : OP_EVENT, .name = metric->name});
    registry_add(&engine->implicit_metrics, metric->name, NULL, metric);
    return metric;
}

void engine_add_event(struct engine *engine, struct event_definition *draft)
{
    struct event_definition *event = xmemdup(draft, sizeof *draft);
    event->description = event->description ? event->description : "";
    const char **texts[] = {&event->name,  &event->description, &event->pmu,     &event->feature,
                            &event->block, &event->mode,        &event->only_if, &event->role};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = engine_keep(engine, *texts[i]);
    ARRAY_FOR_EACH(alternative, event->alternatives)
        *alternative = engine_keep(engine, *alternative);
    registry_add(&engine->events, event->name, event->pmu, event);
}

void engine_add_set(struct engine *engine, struct set set)
{
    const struct set *old = registry_find(&engine->sets, set.name, NULL);
    struct set *kept = NEW(struct set);
    *kept = old ? *old : (struct set){engine_keep(engine, set.name), "", ""};
    if (set.description)
        kept->description = engine_keep(engine, set.description);
    if (set.members)
        kept->members = engine_keep(engine, set.members);
    registry_add(&engine->sets, kept->name, NULL, kept);
}

void engine_suggest(const struct engine *engine, const char *typed, bool sets, struct text *hint)
{
    struct nearest nearest = {.typed = typed};
    const struct registry *registries[] = {&engine->sets, &engine->metrics, &engine->events};
    for (size_t i = !sets; i < COUNT_OF(registries); i++)
        ARRAY_FOR_EACH(entry, registries[i]->entries)
            nearest_consider(&nearest, entry->name);
    struct pool generic_names = {0};
    struct generic_event generic;
    for (size_t i = 0; generic_event_at(i, &generic); i++)
        nearest_consider(&nearest, pool_keep(&generic_names, generic.name));
    nearest_suggest(&nearest, hint);
    pool_free(&generic_names);
}
