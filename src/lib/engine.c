#include "lib/library.h"

#include "base/nearest.h"
#include "metric/names.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

_Static_assert((int)FLOPSIGHT_RATE == USAGE_RATE &&
                   (int)FLOPSIGHT_UNAVAILABLE == STATUS_UNAVAILABLE,
               "the public enumerations mirror the engine's");

static char own_path[PATH_MAX];

/* At load time, since the loader's path may be relative and the program may change folder. */
__attribute__((constructor)) static void find_own_path(void)
{
    Dl_info self;
    if (!dladdr(own_path, &self) || !realpath(self.dli_fname, own_path))
        own_path[0] = '\0';
}

int library_result(int result, const struct error *cause, struct flopsight_error *error)
{
    if (result < 0 && error)
        snprintf(error->message, sizeof error->message, "%s", cause->message);
    return result;
}

const char *flopsight_version(void)
{
    return FLOPSIGHT_VERSION;
}

int flopsight_open(const char *description, struct flopsight_engine **opened,
                   struct flopsight_error *error)
{
    struct error cause;
    struct hardware *hardware = description ? NULL : hardware_of_this_machine();
    int result = description ? hardware_restore(description, &hardware, &cause) : 0;
    AUTO_FREE char *catalog =
        xasprintf("%.*s../" CATALOG_FOLDER, (int)(base_name(own_path) - own_path), own_path);
    struct flopsight_engine engine = {0};
    if (result == 0)
        result = engine_new(hardware, catalog, &engine.engine, &cause);
    *opened = result == 0 ? xmemdup(&engine, sizeof engine) : NULL;
    return library_result(result, &cause, error);
}

static void forget_listing(struct flopsight_engine *engine)
{
    listing_free(&engine->listing);
    free(TAKE(engine->metrics));
}

void flopsight_close(struct flopsight_engine *engine)
{
    if (!engine)
        return;
    forget_listing(engine);
    engine_free(engine->engine);
    pool_free(&engine->descriptions);
    free(engine);
}

const char *flopsight_model(const struct flopsight_engine *engine)
{
    return engine_model(engine->engine);
}

const char *flopsight_hardware(struct flopsight_engine *engine)
{
    AUTO_FREE char *saved = hardware_save(engine_hardware(engine->engine));
    return pool_keep(&engine->descriptions, saved);
}

const struct flopsight_metric *flopsight_list(struct flopsight_engine *engine, size_t *count)
{
    if (!engine->metrics) {
        listing_make(engine->engine, LIST_METRICS, NULL, &engine->listing);
        engine->metrics = xcalloc(engine->listing.rows.count + 1, sizeof *engine->metrics);
        struct flopsight_metric *next = engine->metrics;
        ARRAY_FOR_EACH(row, engine->listing.rows) {
            const struct metric *metric = row->metric;
            *next = (struct flopsight_metric){
                .name = row->name,
                .expression = metric->formula,
                .description = metric->description,
                .groups = metric->groups,
                .unit = metric->unit,
                .type = metric->integer ? FLOPSIGHT_INTEGER : FLOPSIGHT_REAL,
                .usage = (enum flopsight_usage)metric->usage,
                .unavailable = row->reason,
                .counters = row->parts.items,
                .counter_count = row->parts.count,
            };
            metric_uuid(metric, next++->uuid);
        }
    }
    *count = engine->listing.rows.count;
    return engine->metrics;
}

int flopsight_describe(struct flopsight_engine *engine, const char *name,
                       const struct flopsight_metric **metric, struct flopsight_error *error)
{
    size_t count;
    const struct flopsight_metric *metrics = flopsight_list(engine, &count);
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; i < count; i++) {
        *metric = &metrics[i];
        if (same_name(name, metrics[i].name))
            return 0;
    }
    *metric = NULL;
    for (size_t i = 0; i < count; i++)
        nearest_consider(&nearest, metrics[i].name);
    AUTO_TEXT struct text hint = {0};
    nearest_suggest(&nearest, &hint);
    struct error cause;
    int result = error_set(&cause, ENOENT, "no metric is named '%s'%s", name, text_string(&hint));
    return library_result(result, &cause, error);
}

int flopsight_define(struct flopsight_engine *engine, const struct flopsight_metric *metric,
                     struct flopsight_error *error)
{
    struct error cause;
    if (!metric->name || !metric->expression || (unsigned)metric->usage > FLOPSIGHT_RATE)
        return library_result(
            error_set(&cause, EINVAL, "a metric needs a name, an expression and a known usage"),
            &cause, error);
    AUTO_FREE char *definition = xasprintf("%s=%s", metric->name, metric->expression);
    struct metric details = {
        .description = metric->description,
        .groups = metric->groups,
        .unit = metric->unit,
        .usage = (enum metric_usage)metric->usage,
        .integer = metric->type == FLOPSIGHT_INTEGER,
    };
    bool typed = details.description || details.groups || details.unit || details.integer ||
                 metric->usage != FLOPSIGHT_RATIO;
    int result = engine_define_in_detail(engine->engine, definition, &details, typed, &cause);
    forget_listing(engine);
    return library_result(result, &cause, error);
}

int flopsight_load(struct flopsight_engine *engine, const char *path, struct flopsight_error *error)
{
    struct error cause;
    int result = engine_load(engine->engine, path, &cause);
    forget_listing(engine);
    return library_result(result, &cause, error);
}

void flopsight_set_constant(struct flopsight_engine *engine, const char *name, double value)
{
    hardware_set_constant(engine_hardware(engine->engine), name, value);
    forget_listing(engine);
}
