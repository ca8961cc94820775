#include "metric/request.h"

#include "base/file.h"
#include "metric/definitions.h"
#include "metric/json.h"

#include <string.h>

int engine_new_installed(struct hardware *hardware, struct engine **made, struct error *error)
{
    AUTO_FREE char *catalog = installed_path(CATALOG_FOLDER);
    return engine_new(hardware, catalog, made, error);
}

static int select_unclaimed(struct engine *engine, const struct pool *claimed, const char *list,
                            struct selection *selection, struct error *error)
{
    if (!claimed || !claimed->strings.count)
        return engine_select(engine, list, selection, error);
    AUTO_TEXT struct text kept = {0};
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        AUTO_FREE char *word = xstrndup(name, strcspn(name, " "));
        struct selection trial = {0};
        uint32_t number;
        if (!pool_find(claimed, word, &number) || engine_select(engine, word, &trial, NULL) == 0)
            text_printf(&kept, "%s%s", kept.length ? "," : "", name);
        ARRAY_FREE(trial);
    }
    return engine_select(engine, text_string(&kept), selection, error);
}

int engine_apply_request(struct engine *engine, const struct metric_request *request,
                         struct selection *selection, struct error *error)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < request->files.count; i++)
        result = engine_load(engine, request->files.items[i], error);
    for (size_t i = 0; result == 0 && i < request->definitions.count; i++)
        result = engine_define(engine, request->definitions.items[i], error);
    if (!selection)
        return result;
    for (size_t i = 0; result == 0 && i < request->lists.count; i++)
        result =
            select_unclaimed(engine, request->claimed, request->lists.items[i], selection, error);
    if (result == 0 && request->files.count && !request->lists.count)
        result = engine_select_defined(engine, selection, error);
    for (size_t i = 0; result == 0 && i < request->definitions.count; i++) {
        const char *definition = request->definitions.items[i];
        AUTO_FREE char *name = xstrndup(definition, strcspn(definition, "="));
        result = select_unclaimed(engine, request->claimed, name, selection, error);
    }
    return result;
}

char *selection_save(const struct selection *selection)
{
    struct text list = {0};
    ARRAY_FOR_EACH(metric, *selection)
        text_printf(&list, "%s%s", list.length ? "," : "", (*metric)->full_name);
    return text_take(&list);
}

static json_t *save_event(const struct event_definition *event)
{
    json_t *codes = json_array();
    ARRAY_FOR_EACH(code, event->alternatives)
        json_array_append_new(codes, json_string(*code));
    return json_pack("{ss ss* so}", "name", event->name, "pmu", event->pmu, "codes", codes);
}

static json_t *save_metric(const struct metric *metric)
{
    return json_pack("{ss ss* ss ss* ss ss ss ss sb sf}", "name", metric->name, "pmu", metric->pmu,
                     "formula", metric->formula, "threshold", metric->threshold, "description",
                     metric->description, "groups", metric->groups, "unit", metric->unit, "usage",
                     metric_usage_name(metric->usage), "integer", metric->integer, "scale",
                     metric->scale);
}

char *engine_save_definitions(const struct engine *engine)
{
    json_t *events = json_array(), *metrics = json_array();
    for (size_t i = engine->catalog_events; i < engine->events.entries.count; i++)
        json_array_append_new(events, save_event(engine->events.entries.items[i].definition));
    ARRAY_FOR_EACH(entry, engine->metrics.entries) {
        const struct metric *metric = entry->definition;
        /* GPUPerfAPI's are in another language, and no CPU has their counters. */
        if (metric->from_user && !metric->uuid_text)
            json_array_append_new(metrics, save_metric(metric));
    }
    AUTO_JSON json_t *saved = json_pack("{so so}", "events", events, "metrics", metrics);
    return json_dumps(saved, JSON_COMPACT) ?: xstrdup("{}");
}

static void restore_event(struct engine *engine, const json_t *saved)
{
    struct event_definition event = {.name = json_text(saved, "name") ?: "",
                                     .pmu = json_text(saved, "pmu")};
    const json_t *code;
    JSON_FOR_EACH(code, json_object_get(saved, "codes"))
        ARRAY_PUSH(event.alternatives, json_string_value(code) ?: "");
    engine_add_event(engine, &event);
}

static int restore_metric(struct engine *engine, const json_t *saved, struct error *error)
{
    struct metric metric =
        engine_draft_metric(engine, json_text(saved, "name") ?: "", json_text(saved, "pmu"));
    metric.formula = json_text(saved, "formula") ?: "";
    metric.threshold = json_text(saved, "threshold");
    metric.description = json_text(saved, "description") ?: "";
    metric.groups = json_text(saved, "groups") ?: "";
    metric.unit = json_text(saved, "unit") ?: "";
    metric.integer = json_is_true(json_object_get(saved, "integer"));
    metric.scale = json_number_value(json_object_get(saved, "scale"));
    metric_usage_parse(json_text(saved, "usage") ?: "", &metric.usage);
    return engine_add_metric(engine, &metric, error);
}

int engine_restore_definitions(struct engine *engine, const char *saved, struct error *error)
{
    AUTO_JSON json_t *root = json_loads(saved, 0, NULL);
    if (!root)
        return error_set(error, EBADMSG, "the run's metric definitions are damaged");
    size_t first = engine->metrics.entries.count;
    const json_t *item;
    JSON_FOR_EACH(item, json_object_get(root, "events"))
        restore_event(engine, item);
    JSON_FOR_EACH(item, json_object_get(root, "metrics"))
        if (restore_metric(engine, item, error) < 0)
            return -EBADMSG;
    return engine_check_cycles(engine, first, error);
}
