/* Every metric that the catalog has for an AMD chip, computed from one list of counters. */
#pragma once

#include "analysis/node_devices.h"
#include "metric/evaluator.h"

struct amd_model {
    const char *chip, *selection;
    struct engine *engine;
    struct selection metrics;
    size_t asked_count;                 /* the first metrics, which the run named */
    ARRAY(struct count_column) columns; /* the counters, then duration_time */
    struct evaluator *evaluator;
};

/* Takes the chip, selection, definitions and columns from the device. Free it whatever the result.
 * `also_defined` is a further NAME=EXPR, or NULL. */
int amd_model_open(struct amd_model *model, const struct device_counts *device,
                   const char *also_defined, struct error *error);
void amd_model_free(struct amd_model *model);
bool amd_model_fits(const struct amd_model *model, const struct device_counts *device);

/* Gives a value for each metric, to be freed. `counts` has one for each counter. */
struct value *amd_model_evaluate(const struct amd_model *model, const struct count *counts,
                                 double seconds);
struct value *amd_model_evaluate_readings(const struct amd_model *model,
                                          const struct reading *readings, double seconds);
/* The metric's place among the values, or -1. */
int amd_model_find(const struct amd_model *model, const char *name);
