/* Computes metrics from counts, for many CPUs, ranks or intervals at once. */
#pragma once

#include "base/status.h"
#include "metric/count.h"
#include "metric/engine.h"

struct value {
    double number; /* NaN if unavailable */
    enum status status;
    bool flagged;    /* the metric's threshold holds */
    double coverage; /* the least of its inputs', to 0.01% */
    /* How it was estimated or why it is unavailable, else NULL. The evaluator owns it. */
    const char *reason;
};

/* For parts of the hardware. The sum has the weaker status. */
static inline struct value value_add(struct value a, struct value b)
{
    struct value sum = b.status > a.status ? b : a;
    sum.number = a.number + b.number;
    sum.coverage = MIN(a.coverage, b.coverage);
    return sum;
}

struct evaluator;

/* Columns are a plan's, a saved run's, or the caller's own. duration_time, user_time and
 * system_time, in seconds, are columns like any other. A metric that needs more than the columns
 * give is unavailable. The evaluator keeps no pointer to its arguments. */
struct evaluator *evaluator_new(struct engine *engine, const struct selection *metrics,
                                const struct count_column *columns, size_t column_count);
void evaluator_free(struct evaluator *evaluator);

/* Each row has a count for each column, and gives a value for each metric:
 * counts[row * column_count + column] and values[row * metric_count + metric]. */
void evaluate(struct evaluator *evaluator, const struct count *counts, size_t rows,
              struct value *values);
