/* The metrics, events and sets known for one CPU or GPU: the catalog's, then the user's.
 *
 * To measure: engine_new, engine_select, then plan_new (metric/plan.h).
 * To report:  engine_new, engine_select, then evaluator_new (metric/evaluator.h).
 * An engine and what is made from it serve one thread at a time. */
#pragma once

#include "metric/hardware.h"
#include "metric/metric.h"

/* Where the catalog is, relative to the installation. */
#define CATALOG_FOLDER "share/flopsight/catalog"

struct engine;

/* Takes over the hardware, even on failure. Without a catalog folder (NULL) the engine knows only
 * the kernel's own events. */
int engine_new(struct hardware *hardware, const char *catalog, struct engine **made,
               struct error *error);
void engine_free(struct engine *engine);

/* Adds the files that the index of a further catalog folder names for the hardware. */
int engine_load_catalog_folder(struct engine *engine, const char *folder, struct error *error);

struct hardware *engine_hardware(const struct engine *engine);
/* The catalog's name for the hardware, or NULL if it has only generic events for it. */
const char *engine_model(const struct engine *engine);

/* The functions that add definitions change nothing when they fail. A definition overrides an
 * earlier one of its name, and keeps the groups, unit and description that it does not give. */

/* perf's JSON or a folder of it, GPUPerfAPI's definitions or counter names, or lines of
 * NAME=EXPR. The content tells which. */
int engine_load(struct engine *engine, const char *path, struct error *error);
/* NAME=EXPR, in perf's language. */
int engine_define(struct engine *engine, const char *definition, struct error *error);
/* The same, with the description, groups and unit of `details` where they are not NULL, and its
 * usage and type if `typed`. */
int engine_define_in_detail(struct engine *engine, const char *definition,
                            const struct metric *details, bool typed, struct error *error);
/* Which blocks of GPUPerfAPI's files to load from now on, such as "VK". By default, the first. */
void engine_choose_gpu_api(struct engine *engine, const char *api);

/* Metrics stay valid until the engine is freed. A zeroed selection is empty; ARRAY_FREE it. */
struct selection {
    const struct metric **items;
    size_t count, capacity;
};

/* Adds what a list such as "fpu,cpu.ipc,r01c7" names, each metric once. A name is a metric, else a
 * set, else an event, which becomes a metric of that name. A mistyped name is an error; what the
 * hardware cannot count is not, and is unavailable when evaluated. */
int engine_select(struct engine *engine, const char *list, struct selection *selection,
                  struct error *error);
/* Adds the event of that name, even if a metric or a set has the name too. */
void engine_select_event(struct engine *engine, const char *name, struct selection *selection);
/* Adds the user's own metrics. Fails for a mistyped name in one, with its place. */
int engine_select_defined(struct engine *engine, struct selection *selection, struct error *error);
/* Adds every metric that has not been overridden. */
void engine_select_all(const struct engine *engine, struct selection *selection);
