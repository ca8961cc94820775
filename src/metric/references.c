/* Metrics that use other metrics: which names mean them, and whether they form a cycle. */
#include "metric/definitions.h"

#include "metric/generic_events.h"

#include <string.h>

bool engine_names_metric(struct engine *engine, const struct metric *user, const char *written,
                         const char **name, const char **pmu)
{
    const char *slash = strchr(written, '/');
    if (slash && !ends_with(slash + 1, "/"))
        return false;
    AUTO_FREE char *bare = slash ? xstrndup(slash + 1, strlen(slash) - 2) : xstrdup(written);
    const struct entry *entry = registry_next(&engine->metrics, bare, NULL);
    if (!entry)
        return false;
    /* A metric may take the name of the event that it is made from. */
    bool itself = user && same_name(user->name, bare);
    if ((slash || itself) &&
        (registry_next(&engine->events, bare, NULL) || generic_event_find(bare, NULL)))
        return false;
    if (slash) {
        AUTO_FREE char *kind = xstrndup(written, slash - written);
        const struct metric *own = registry_find(&engine->metrics, bare, kind);
        if (!hardware_pmu_is_core(engine->hardware, kind) && !(own && own->pmu))
            return false;
        *pmu = engine_keep(engine, kind);
    }
    *name = entry->name;
    return true;
}

struct search {
    struct engine *engine;
    ARRAY(const struct metric *) path;
    struct map heights; /* of the metrics that lead to no cycle */
};

static int refuse_cycle(const struct search *search, size_t start, struct error *error)
{
    AUTO_TEXT struct text names = {0};
    for (size_t i = start; i < search->path.count; i++)
        text_printf(&names, "%s -> ", search->path.items[i]->full_name);
    const struct metric *first = search->path.items[start];
    return place_fail(first->place, error, "metrics use each other in a cycle: %s%s",
                      text_string(&names), first->full_name);
}

static int refuse_depth(const struct metric *metric, struct error *error)
{
    return place_fail(metric->place, error, "%s uses other metrics deeper than the limit of %d",
                      metric->name, METRIC_NESTING_LIMIT);
}

/* Gives the length of the longest chain of uses that starts here, or -errno. */
static int visit(struct search *search, const struct metric *metric, struct error *error)
{
    int height = (int)map_get(&search->heights, (uintptr_t)metric);
    if (height)
        return height;
    for (size_t i = 0; i < search->path.count; i++)
        if (search->path.items[i] == metric)
            return refuse_cycle(search, i, error);
    ARRAY_PUSH(search->path, metric);
    if (search->path.count > METRIC_NESTING_LIMIT)
        return refuse_depth(search->path.items[0], error);
    const struct registry *metrics = &search->engine->metrics;
    ARRAY_FOR_EACH(term, metric->expression.terms) {
        const char *name, *pmu = metric->pmu;
        if (term->operation != OP_NAME ||
            !engine_names_metric(search->engine, metric, term->name, &name, &pmu))
            continue;
        const struct metric *only = pmu ? registry_find(metrics, name, pmu) : NULL;
        for (const struct entry *used = NULL; (used = registry_next(metrics, name, used));) {
            int below =
                only && used->definition != only ? 0 : visit(search, used->definition, error);
            if (below < 0)
                return below;
            height = MAX(height, below);
        }
    }
    search->path.count--;
    if (++height > METRIC_NESTING_LIMIT)
        return refuse_depth(metric, error);
    map_put(&search->heights, (uintptr_t)metric, height);
    return height;
}

int engine_check_cycles(struct engine *engine, size_t first, struct error *error)
{
    struct search search = {.engine = engine};
    int result = 0;
    for (size_t i = first; result >= 0 && i < engine->metrics.entries.count; i++) {
        const struct entry *entry = &engine->metrics.entries.items[i];
        if (registry_is_current(&engine->metrics, entry))
            result = visit(&search, entry->definition, error);
    }
    ARRAY_FREE(search.path);
    map_free(&search.heights);
    return MIN(result, 0);
}
