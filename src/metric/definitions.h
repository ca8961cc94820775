/* The inside of an engine, for the files that fill it and look things up in it. */
#pragma once

#include "metric/engine.h"
#include "metric/names.h"

#define METRIC_NESTING_LIMIT 100

struct event_definition {
    const char *name, *description;
    const char *pmu; /* the PMUs that have it; NULL for the cores' */
    /* The first that exists is used. Each is an event as a user would write it. */
    ARRAY(const char *) alternatives;
    const char *feature; /* without this CPU feature the event is absent */
    uint32_t counters;   /* a bit for each counter that can count it; 0 for any */
    /* A GPU's counter has no alternatives: its back end knows it by name. */
    const char *block;
    const char *mode;    /* counters of different modes cannot share a pass */
    const char *only_if; /* a counter that is not zero wherever this one is not */
    const char *role;    /* "noisy", "stand-in" or NULL */
    bool alone;
};

struct set {
    const char *name, *description;
    const char *members; /* a list to select, besides the metrics in the group of this name */
};

/* A PMU or a GPU's block, and how many events it can count at once. */
struct block_limit {
    const char *name;
    int counters, counters_with_smt;
};

/* What is special about the core events whose code is in a range, or about a generic event. */
struct counter_rule {
    const char *pmu, *generic;
    uint64_t mask, first, last;
    bool restricts;
    uint32_t counters; /* if it restricts: a bit for each general counter that will do */
    int fixed;         /* a counter of its own, or -1 */
    bool paired;
    const char *leader; /* the event that must lead its group */
};

/* Definitions are only ever added. Those of one name form a chain, newest first. */
struct entry {
    const char *name, *pmu;
    void *definition;
    uint32_t previous; /* its index plus one, or 0 */
};

struct registry {
    ARRAY(struct entry) entries;
    struct name_map newest;
};

struct engine {
    struct hardware *hardware;
    const char *model, *gpu_api;
    bool catalog_loaded;
    size_t catalog_events; /* those after them are the user's */
    struct registry metrics, events, sets;
    /* Made for the events and kinds of core that were selected by name. */
    struct registry implicit_metrics;
    ARRAY(struct block_limit) blocks;
    ARRAY(struct counter_rule) rules;
    struct pool strings;
    ARRAY(struct source *) sources;
};

/* The engine's own copy; NULL for NULL. */
const char *engine_keep(struct engine *engine, const char *string);
/* Moves the source into the engine. */
struct source *engine_keep_source(struct engine *engine, struct source *source);

/* The definition that holds for that kind of core: its own, or one for all. NULL asks for the
 * newest that is for all. */
void *registry_find(const struct registry *registry, const char *name, const char *pmu);
/* Steps through the definitions of a name that are not overridden. Start with NULL. */
const struct entry *registry_next(const struct registry *registry, const char *name,
                                  const struct entry *previous);
bool registry_is_current(const struct registry *registry, const struct entry *entry);

/* Starts a definition from the one that it overrides, or from nothing. */
struct metric engine_draft_metric(struct engine *engine, const char *name, const char *pmu);
/* These take over the definition and copy its text. A formula that has not been compiled is parsed
 * as perf's. */
int engine_add_metric(struct engine *engine, struct metric *draft, struct error *error);
void engine_add_event(struct engine *engine, struct event_definition *draft);
void engine_add_set(struct engine *engine, struct set set);
/* A metric that is just another name: an event's, or a metric's for one kind of core. */
const struct metric *engine_implicit_metric(struct engine *engine, const char *name,
                                            const struct metric *like);

/* Whether a name in the formula of `user`, which may be NULL, is a metric's. If so it gives that
 * name, and for the form "cpu_core/name/" also sets *pmu. */
bool engine_names_metric(struct engine *engine, const struct metric *user, const char *written,
                         const char **name, const char **pmu);
/* Names the first cycle among the metrics from that index on. */
int engine_check_cycles(struct engine *engine, size_t first, struct error *error);
/* Appends "; did you mean ...?" from the metrics, the events and, if asked, the sets. */
void engine_suggest(const struct engine *engine, const char *typed, bool sets, struct text *hint);

/* The readers, one for each kind of file. */
int catalog_load(struct engine *engine, const char *catalog, struct error *error);
int perf_file_load(struct engine *engine, struct source *source, struct error *error);
int gpa_definitions_load(struct engine *engine, const struct source *source, struct error *error);
int gpa_names_load(struct engine *engine, const struct source *source, struct error *error);

/* What a failed load must undo. */
struct checkpoint {
    size_t metrics, events, sets, blocks;
};

struct checkpoint engine_checkpoint(const struct engine *engine);
void engine_roll_back(struct engine *engine, struct checkpoint checkpoint);
