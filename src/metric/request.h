/* The metrics that a user asks for on a command line, and keeping their definitions with a run. */
#pragma once

#include "metric/engine.h"

typedef ARRAY(const char *) metric_words;

struct metric_request {
    metric_words lists;       /* --counters */
    metric_words definitions; /* --metric */
    metric_words files;       /* --metrics */
    /* Names that other hardware counts, so that they need not be known here. May be NULL. */
    const struct pool *claimed;
};

static inline bool metric_request_is_empty(const struct metric_request *request)
{
    return !request->lists.count && !request->definitions.count && !request->files.count;
}

/* An engine with the catalog that ships with the command. Takes over the hardware. */
int engine_new_installed(struct hardware *hardware, struct engine **made, struct error *error);

/* Loads the files and definitions. Unless `selection` is NULL, it then selects the lists and the
 * definitions, and without a list all of the files' metrics too. */
int engine_apply_request(struct engine *engine, const struct metric_request *request,
                         struct selection *selection, struct error *error);

/* A list that selects the same metrics again. The caller frees it. */
char *selection_save(const struct selection *selection);
/* The user's own events and metrics as JSON, so that a run needs none of the files that they came
 * from. The caller frees it. */
char *engine_save_definitions(const struct engine *engine);
int engine_restore_definitions(struct engine *engine, const char *saved, struct error *error);
