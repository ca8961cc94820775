#include "analysis/amd_model.h"

#include "base/text.h"
#include "metric/request.h"

#include <math.h>

#define NOT_ASKED "it needs counters that are not among the --counters that were asked for"

int amd_model_open(struct amd_model *model, const struct device_counts *device,
                   const char *also_defined, struct error *error)
{
    *model = (struct amd_model){.chip = device->chip, .selection = device->selection};
    struct hardware *hardware = hardware_new("gpu", device->chip);
    /* So that a formula can ask with has_event() what was counted. */
    ARRAY_FOR_EACH(column, device->columns) {
        hardware_add_event(hardware, column->counter);
        ARRAY_PUSH(model->columns, *column);
    }
    ARRAY_PUSH(model->columns, {"duration_time", UINT32_MAX, NULL});
    int result = engine_new_installed(hardware, &model->engine, error);
    if (result == 0 && device->definitions)
        result = engine_restore_definitions(model->engine, device->definitions, error);
    if (result == 0 && also_defined)
        result = engine_define(model->engine, also_defined, error);
    if (result == 0)
        result = engine_select(model->engine, device->selection, &model->metrics, error);
    if (result < 0)
        return result;
    model->asked_count = model->metrics.count;
    engine_select_all(model->engine, &model->metrics);
    model->evaluator =
        evaluator_new(model->engine, &model->metrics, model->columns.items, model->columns.count);
    return 0;
}

void amd_model_free(struct amd_model *model)
{
    evaluator_free(model->evaluator);
    ARRAY_FREE(model->columns);
    ARRAY_FREE(model->metrics);
    engine_free(model->engine);
}

bool amd_model_fits(const struct amd_model *model, const struct device_counts *device)
{
    bool same = model->chip == device->chip && model->selection == device->selection &&
                model->columns.count == device->columns.count + 1;
    for (size_t i = 0; same && i < device->columns.count; i++)
        same = model->columns.items[i].counter == device->columns.items[i].counter &&
               model->columns.items[i].failure == device->columns.items[i].failure;
    return same;
}

struct value *amd_model_evaluate(const struct amd_model *model, const struct count *counts,
                                 double seconds)
{
    AUTO_FREE struct count *row = xcalloc(model->columns.count, sizeof *row);
    for (size_t i = 0; i < model->columns.count; i++)
        row[i] = i + 1 < model->columns.count ? counts[i] : count_exact(seconds);
    struct value *values = xcalloc(model->metrics.count, sizeof *values);
    evaluate(model->evaluator, row, 1, values);
    /* The engine takes a counter that was left out for one that the GPU lacks. */
    for (size_t i = model->asked_count; i < model->metrics.count; i++)
        if (isnan(values[i].number) && starts_with(values[i].reason, "the GPU has no counter"))
            values[i].reason = NOT_ASKED;
    return values;
}

struct value *amd_model_evaluate_readings(const struct amd_model *model,
                                          const struct reading *readings, double seconds)
{
    AUTO_FREE struct count *counts = xcalloc(model->columns.count, sizeof *counts);
    for (size_t i = 0; i + 1 < model->columns.count; i++)
        counts[i] = count_scale(readings[i]);
    return amd_model_evaluate(model, counts, seconds);
}

int amd_model_find(const struct amd_model *model, const char *name)
{
    for (size_t i = 0; i < model->metrics.count; i++)
        if (equals(model->metrics.items[i]->full_name, name))
            return (int)i;
    return -1;
}
