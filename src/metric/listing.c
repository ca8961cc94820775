#include "metric/listing.h"

#include "metric/program.h"

#include <string.h>

struct lister {
    struct program program;
    const char *search;
    struct listing *listing;
};

/* NULL if the search leaves it out. */
static struct listed *add_row(struct lister *lister, const char *name, const char *description,
                              const char *groups)
{
    const char *search = lister->search;
    if (search && !strcasestr(name, search) && !strcasestr(description, search) &&
        !strcasestr(groups, search))
        return NULL;
    return ARRAY_PUSH(lister->listing->rows, {.name = pool_keep(&lister->listing->strings, name),
                                              .description = description});
}

static void judge(struct lister *lister, struct listed *row, uint32_t root)
{
    const struct node *node = program_node(&lister->program, root);
    row->available = !node_has_no_value(node);
    row->reason = row->available ? NULL : pool_keep(&lister->listing->strings, node->reason);
}

static void list_needs(struct lister *lister, struct listed *row, uint32_t root)
{
    judge(lister, row, root);
    struct node_list counters = {0};
    program_list_counters(&lister->program, root, &counters);
    ARRAY_FOR_EACH(counter, counters)
        ARRAY_PUSH(row->parts, pool_keep(&lister->listing->strings,
                                         lister->program.resolver.counters.items[*counter].name));
    ARRAY_FREE(counters);
}

static void list_event(struct lister *lister, const char *name, const char *description)
{
    struct listed *row = add_row(lister, name, description, "");
    if (row)
        list_needs(lister, row, program_compile_event(&lister->program, name, NULL));
}

static void list_counters(struct lister *lister, struct engine *engine)
{
    ARRAY_FOR_EACH(entry, engine->events.entries)
        if (registry_next(&engine->events, entry->name, NULL) == entry)
            list_event(lister, entry->name,
                       ((struct event_definition *)entry->definition)->description);
    if (!equals(engine->hardware->kind, "cpu"))
        return;
    struct generic_event generic;
    for (size_t i = 0; generic_event_at(i, &generic); i++)
        list_event(lister, generic.name, generic.description);
    hardware_read_events(engine->hardware);
    ARRAY_FOR_EACH(event, engine->hardware->events.strings) {
        AUTO_FREE char *name = xasprintf("%s/", *event);
        if (strchr(*event, '/'))
            list_event(lister, name, "Named by the kernel");
    }
}

static void list_metrics(struct lister *lister, const struct engine *engine)
{
    struct selection all = {0};
    engine_select_all(engine, &all);
    ARRAY_FOR_EACH(metric, all) {
        struct listed *row =
            add_row(lister, (*metric)->full_name, (*metric)->description, (*metric)->groups);
        if (row) {
            row->metric = *metric;
            list_needs(lister, row, program_compile(&lister->program, *metric));
        }
    }
    ARRAY_FREE(all);
}

static void list_set(struct lister *lister, const struct set *set)
{
    struct selection members = {0};
    struct error fault = {"it has no metrics"};
    program_select_set(&lister->program, set, 0, &members, &fault);
    struct listed *row = add_row(lister, set->name, set->description, "");
    if (row)
        row->reason = pool_keep(&lister->listing->strings, fault.message);
    for (size_t i = 0; row && i < members.count; i++) {
        ARRAY_PUSH(row->parts, members.items[i]->full_name);
        uint32_t root = program_compile(&lister->program, members.items[i]);
        if (i == 0 || !node_has_no_value(program_node(&lister->program, root)))
            judge(lister, row, root);
    }
    ARRAY_FREE(members);
}

void listing_make(struct engine *engine, enum listing_kind kind, const char *search,
                  struct listing *listing)
{
    *listing = (struct listing){0};
    struct lister lister = {{.resolver.engine = engine}, search, listing};
    if (kind == LIST_COUNTERS)
        list_counters(&lister, engine);
    if (kind == LIST_METRICS)
        list_metrics(&lister, engine);
    ARRAY_FOR_EACH(entry, engine->sets.entries)
        if (kind == LIST_SETS && !entry->previous)
            list_set(&lister, registry_find(&engine->sets, entry->name, NULL));
    program_free(&lister.program);
}

void listing_free(struct listing *listing)
{
    ARRAY_FOR_EACH(row, listing->rows)
        ARRAY_FREE(row->parts);
    ARRAY_FREE(listing->rows);
    pool_free(&listing->strings);
}
