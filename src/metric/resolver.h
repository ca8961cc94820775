/* Turns the name of an event into the counters that count it. */
#pragma once

#include "metric/definitions.h"
#include "metric/event_code.h"

/* One event on one PMU, or one counter of a GPU. */
struct counter {
    /* Resolves to just this counter, here and from a saved description. */
    const char *name;
    const char *pmu;     /* NULL for a time, a GPU's counter, and a count known only by name */
    const char *generic; /* the generic event's name, or NULL */
    const struct event_definition *definition; /* or NULL */
    struct event_code code; /* without this machine's formats, only of a raw or generic event */
};

/* In rising order of how well a failure explains itself. */
enum presence {
    EVENT_UNKNOWN,
    EVENT_MISSING, /* a known event that cannot be counted here */
    EVENT_ABSENT,  /* it counts work that this hardware cannot do */
    EVENT_PRESENT,
};

struct resolution {
    enum presence presence;
    /* To be added up: one for each kind of core or each box of an uncore unit. */
    ARRAY(uint32_t) counters;
    struct error reason;
};

struct resolver {
    struct engine *engine;
    ARRAY(struct counter) counters;
    struct name_map identities;
    struct pool strings;
};

/* `core` narrows events of the cores to one kind, or is NULL. The caller frees the counters. */
void resolve_event(struct resolver *resolver, const char *name, const char *core,
                   struct resolution *resolution);
/* A counter that is nothing but its name. */
uint32_t resolver_add_named(struct resolver *resolver, const char *name);
void resolver_free(struct resolver *resolver);

/* Whether "imc" or "uncore_imc" means the PMU "uncore_imc_3". */
bool pmu_name_matches(const char *pattern, const char *pmu);
