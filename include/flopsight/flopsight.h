/* libflopsight: hardware counters and derived metrics for your own code.
 *
 * A function that returns int gives 0, or a negative errno and a message in `error`, which may be
 * NULL. The library never prints. An engine, and each object made from it, serves one thread at a
 * time. Link with `pkg-config --cflags --libs flopsight`. */
#ifndef FLOPSIGHT_FLOPSIGHT_H
#define FLOPSIGHT_FLOPSIGHT_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct flopsight_error {
    char message[1024];
};

const char *flopsight_version(void);

/* Engines: the metrics known for one machine. */

struct flopsight_engine;

/* `description` is NULL for this machine. Otherwise it is JSON from flopsight_hardware(), or as
 * little as {"id": "GenuineIntel-6-8F-8"}, and nothing is read from this machine. */
int flopsight_open(const char *description, struct flopsight_engine **opened,
                   struct flopsight_error *error);
void flopsight_close(struct flopsight_engine *engine);

/* The catalog's name for the CPU, or NULL if only generic events are known for it. */
const char *flopsight_model(const struct flopsight_engine *engine);
/* The machine's description, valid until the engine is closed. */
const char *flopsight_hardware(struct flopsight_engine *engine);

/* Metrics. */

enum flopsight_type { FLOPSIGHT_REAL, FLOPSIGHT_INTEGER };

enum flopsight_usage {
    FLOPSIGHT_RATIO,
    FLOPSIGHT_PERCENTAGE,
    FLOPSIGHT_CYCLES,
    FLOPSIGHT_TIME,
    FLOPSIGHT_BYTES,
    FLOPSIGHT_ITEMS,
    FLOPSIGHT_RATE
};

struct flopsight_metric {
    const char *name;
    const char *expression;
    const char *description;
    const char *groups; /* ';' between groups, '.' for nesting */
    const char *unit;
    enum flopsight_type type;
    enum flopsight_usage usage;

    /* Filled in by the library, and ignored by flopsight_define(). */
    char uuid[37];
    const char *unavailable; /* why the hardware cannot give it, or NULL */
    const char *const *counters;
    size_t counter_count;
};

/* What these two give is valid until the next definition, load or constant. */
const struct flopsight_metric *flopsight_list(struct flopsight_engine *engine, size_t *count);
int flopsight_describe(struct flopsight_engine *engine, const char *name,
                       const struct flopsight_metric **metric, struct flopsight_error *error);

/* Adds a metric, or overrides the one of its name. Description, groups and unit may be NULL; an
 * override then keeps them. With nothing but a name and an expression, it keeps its type and
 * usage too. */
int flopsight_define(struct flopsight_engine *engine, const struct flopsight_metric *metric,
                     struct flopsight_error *error);
/* perf's JSON or a folder of it, GPUPerfAPI's definitions, or lines of NAME=EXPR. */
int flopsight_load(struct flopsight_engine *engine, const char *path,
                   struct flopsight_error *error);
/* For #name in expressions. */
void flopsight_set_constant(struct flopsight_engine *engine, const char *name, double value);

/* Values. Missing is never zero. */

enum flopsight_status { FLOPSIGHT_MEASURED, FLOPSIGHT_ESTIMATED, FLOPSIGHT_UNAVAILABLE };

struct flopsight_value {
    const char *name;
    const char *unit;
    double value; /* NaN if unavailable */
    enum flopsight_status status;
    const char *reason; /* how it was estimated or why it is unavailable, else NULL */
    double coverage;    /* the least share of the time for which one of its counters counted */
    bool flagged;       /* the metric's threshold holds */
};

/* Evaluators: metrics from counts that you have. */

struct flopsight_evaluator;

/* `metrics` is a list of metrics, sets and events, such as "flops,cpu.ipc". `counters` names the
 * counts that you will give; elapsed seconds are "duration_time". The engine must outlive it. */
int flopsight_evaluator_new(struct flopsight_engine *engine, const char *metrics,
                            const char *const *counters, size_t counter_count,
                            struct flopsight_evaluator **made, struct flopsight_error *error);
void flopsight_evaluator_free(struct flopsight_evaluator *evaluator);

/* Takes counts[row * counter_count + counter], with NaN for what was not counted, and gives
 * values[row * *metric_count + metric], valid until the next call. */
const struct flopsight_value *flopsight_evaluate(struct flopsight_evaluator *evaluator,
                                                 const double *counts, size_t rows,
                                                 size_t *metric_count);

/* Regions: metrics for stretches of the thread that makes the region. */

struct flopsight_region;

/* Fails for a mistyped name. What cannot be counted here is no failure: its values say why.
 * The engine must outlive the region. */
int flopsight_region_new(struct flopsight_engine *engine, const char *name, const char *metrics,
                         struct flopsight_region **made, struct flopsight_error *error);
void flopsight_region_free(struct flopsight_region *region);

/* The stretches between these calls add up. Pairs may nest; the outermost counts. */
void flopsight_region_begin(struct flopsight_region *region);
void flopsight_region_end(struct flopsight_region *region);

const char *flopsight_region_name(const struct flopsight_region *region);
/* Whether the kernel allowed only user mode to be counted. */
bool flopsight_region_user_mode_only(const struct flopsight_region *region);
/* For the stretches that have ended. Valid until the next call. */
const struct flopsight_value *flopsight_region_values(struct flopsight_region *region,
                                                      size_t *count);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
