#include "metric/gpu_passes.h"

#include "metric/definitions.h"
#include "metric/plan.h"
#include "metric/request.h"

#include <string.h>

bool gpu_is_raw_counter(const char *name)
{
    const char *unit_end = strstr(name, "__");
    return unit_end && strchr(unit_end, '.') && !strpbrk(name, "/=:");
}

int gpu_engine_new(const char *chip, const char *list, struct engine **engine,
                   struct selection *selection, struct error *error)
{
    int result = engine_new_installed(hardware_new("gpu", chip), engine, error);
    if (result < 0)
        return result;
    AUTO_FREE char *names = xstrdup(list ?: "");
    for (char *rest = names, *name; (name = strsep(&rest, ","));)
        if (gpu_is_raw_counter(name) && !registry_find(&(*engine)->events, name, NULL))
            engine_add_event(*engine, &(struct event_definition){name, .block = name, .mode = name,
                                                                 .role = "noisy"});
    if (engine_model(*engine))
        result = engine_select(*engine, GPU_DEFAULT_SET, selection, error);
    return result ?: engine_select(*engine, list ?: "", selection, error);
}

static int index_of(const gpu_pass_counters *counters, const char *name)
{
    for (size_t i = 0; name && i < counters->count; i++)
        if (equals(counters->items[i].name, name))
            return (int)i;
    return -1;
}

static bool is_needed(const struct engine *engine, const struct plan *plan, const char *name)
{
    ARRAY_FOR_EACH(slot, plan->slots) {
        const struct event_definition *event = registry_find(&engine->events, slot->counter, NULL);
        if (equals(slot->counter, name) || (event && same_name(event->only_if, name)))
            return true;
    }
    return false;
}

void gpu_list_passes(struct engine *engine, const struct selection *selection,
                     gpu_pass_counters *counters)
{
    struct plan *plan = plan_new(engine, selection);
    ARRAY(const struct event_definition *) events = {0};
    struct pool modes = {0};
    ARRAY_FOR_EACH(entry, engine->events.entries) {
        const struct event_definition *event = entry->definition;
        if (event->mode && registry_is_current(&engine->events, entry) &&
            is_needed(engine, plan, event->name)) {
            ARRAY_PUSH(events, event);
            pool_add(&modes, event->mode);
        }
    }
    for (uint32_t pass = 0; pass < modes.strings.count; pass++)
        ARRAY_FOR_EACH(event, events)
            if (equals((*event)->mode, modes.strings.items[pass]))
                ARRAY_PUSH(*counters, {(*event)->name, pass, index_of(counters, (*event)->only_if),
                                       !same_name((*event)->role, "noisy"),
                                       same_name((*event)->role, "stand-in")});
    ARRAY_FREE(events);
    pool_free(&modes);
    plan_free(plan);
}
