#include "lib/library.h"

int flopsight_evaluator_new(struct flopsight_engine *engine, const char *metrics,
                            const char *const *counters, size_t counter_count,
                            struct flopsight_evaluator **made, struct flopsight_error *error)
{
    struct flopsight_evaluator *evaluator = NEW(struct flopsight_evaluator);
    AUTO_FREE struct count_column *columns = xcalloc(counter_count + 1, sizeof *columns);
    for (size_t i = 0; i < counter_count; i++) {
        columns[i].counter = counters[i];
        /* Formulas may use counts that only the caller knows. */
        hardware_add_event(engine_hardware(engine->engine), counters[i]);
    }
    struct error cause;
    int result = engine_select(engine->engine, metrics, &evaluator->metrics, &cause);
    if (result == 0) {
        evaluator->column_count = counter_count;
        evaluator->evaluator =
            evaluator_new(engine->engine, &evaluator->metrics, columns, counter_count);
    } else {
        flopsight_evaluator_free(TAKE(evaluator));
    }
    *made = evaluator;
    return library_result(result, &cause, error);
}

void flopsight_evaluator_free(struct flopsight_evaluator *evaluator)
{
    if (!evaluator)
        return;
    evaluator_free(evaluator->evaluator);
    ARRAY_FREE(evaluator->metrics);
    ARRAY_FREE(evaluator->counts);
    ARRAY_FREE(evaluator->results);
    ARRAY_FREE(evaluator->values);
    free(evaluator);
}

const struct flopsight_value *library_evaluate(struct flopsight_evaluator *evaluator, size_t rows,
                                               size_t *metric_count)
{
    *metric_count = evaluator->metrics.count;
    size_t total = rows * *metric_count;
    ARRAY_RESERVE(evaluator->results, total + 1);
    ARRAY_RESERVE(evaluator->values, total + 1);
    evaluate(evaluator->evaluator, evaluator->counts.items, rows, evaluator->results.items);
    const struct value *result = evaluator->results.items;
    struct flopsight_value *value = evaluator->values.items;
    for (size_t row = 0; row < rows; row++) {
        ARRAY_FOR_EACH(metric, evaluator->metrics) {
            *value++ = (struct flopsight_value){
                .name = (*metric)->full_name,
                .unit = (*metric)->unit,
                .value = result->number,
                .status = (enum flopsight_status)result->status,
                .reason = result->reason,
                .coverage = result->coverage,
                .flagged = result->flagged,
            };
            result++;
        }
    }
    return evaluator->values.items;
}

const struct flopsight_value *flopsight_evaluate(struct flopsight_evaluator *evaluator,
                                                 const double *counts, size_t rows,
                                                 size_t *metric_count)
{
    size_t total = rows * evaluator->column_count;
    ARRAY_RESERVE(evaluator->counts, total + 1);
    for (size_t i = 0; i < total; i++)
        evaluator->counts.items[i] = isnan(counts[i]) ? (struct count){0} : count_exact(counts[i]);
    return library_evaluate(evaluator, rows, metric_count);
}
