/* What the library's files share. */
#pragma once

#include "flopsight/flopsight.h"
#include "metric/evaluator.h"
#include "metric/listing.h"

struct flopsight_engine {
    struct engine *engine;
    struct pool descriptions; /* of the hardware, as handed out */
    /* Made when first asked for, and dropped when definitions change. */
    struct listing listing;
    struct flopsight_metric *metrics;
};

struct flopsight_evaluator {
    struct selection metrics;
    struct evaluator *evaluator;
    size_t column_count;
    ARRAY(struct count) counts;
    ARRAY(struct value) results;
    ARRAY(struct flopsight_value) values;
};

/* Passes a failure's message on to the caller, and gives the result. */
int library_result(int result, const struct error *cause, struct flopsight_error *error);

/* Evaluates the rows that are in `counts`. */
const struct flopsight_value *library_evaluate(struct flopsight_evaluator *evaluator, size_t rows,
                                               size_t *metric_count);
