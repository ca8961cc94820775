/* Drives the engine for the Python tests: a JSON request on standard input, a JSON reply on
 * standard output. With arguments, it counts that command. */
#include "base/file.h"
#include "metric/evaluator.h"
#include "metric/json.h"
#include "metric/listing.h"
#include "source/counters/counting.h"

#include <sys/wait.h>
#include <unistd.h>

static json_t *report_values(struct engine *engine, const struct selection *metrics,
                             const struct count_column *columns, size_t column_count,
                             const struct count *counts, size_t rows)
{
    AUTO_FREE struct value *values = xcalloc(rows * metrics->count + 1, sizeof *values);
    struct evaluator *evaluator = evaluator_new(engine, metrics, columns, column_count);
    evaluate(evaluator, counts, rows, values);
    json_t *report = json_array();
    for (const struct value *value = values; rows--;) {
        json_t *row = json_object();
        for (size_t i = 0; i < metrics->count; i++, value++)
            json_object_set_new(row, metrics->items[i]->full_name,
                                json_pack("{s:o?, s:s, s:s?, s:f, s:b}", "value",
                                          json_real(value->number), "status",
                                          status_name(value->status), "reason", value->reason,
                                          "coverage", value->coverage, "flagged", value->flagged));
        json_array_append_new(report, row);
    }
    evaluator_free(evaluator);
    return report;
}

/* A column is a name or [name, group]; a count is a number or [number, coverage]. */
static json_t *evaluate_given(struct engine *engine, const struct selection *metrics,
                              json_t *request)
{
    ARRAY(struct count_column) columns = {0};
    ARRAY(struct count) counts = {0};
    json_t *item, *row, *rows = json_object_get(request, "rows");
    JSON_FOR_EACH(item, json_object_get(request, "columns")) {
        struct count_column *column = ARRAY_PUSH(columns, {.counter = json_string_value(item)});
        json_unpack(item, "[si]", &column->counter, &column->group);
    }
    JSON_FOR_EACH(row, rows) {
        JSON_FOR_EACH(item, row) {
            struct count *count = ARRAY_PUSH(counts, count_exact(json_number_value(item)));
            json_unpack(item, "[FF]", &count->value, &count->coverage);
        }
    }
    json_t *report = report_values(engine, metrics, columns.items, columns.count, counts.items,
                                   json_array_size(rows));
    ARRAY_FREE(columns);
    ARRAY_FREE(counts);
    return report;
}

static json_t *count_command(struct engine *engine, const struct selection *metrics,
                             const struct plan *plan, char **command)
{
    /* The child inherits the counters, which start at its exec. */
    struct counting *counting = counting_open(plan, COUNT_JOB, 0);
    if (fork() == 0) {
        execvp(command[0], command);
        _exit(127);
    }
    wait(NULL);
    size_t slots = plan->slots.count;
    AUTO_FREE struct reading *readings = xcalloc(slots + 1, sizeof *readings);
    AUTO_FREE struct count *counts = xcalloc(slots + 1, sizeof *counts);
    counting_read(counting, readings);
    for (size_t i = 0; i < slots; i++)
        counts[i] = count_scale(readings[i]);
    json_t *report = report_values(engine, metrics, counting->columns, slots, counts, 1);
    counting_close(counting);
    return report;
}

static json_t *report_plan(const struct plan *plan)
{
    json_t *slots = json_array();
    ARRAY_FOR_EACH(slot, plan->slots)
        json_array_append_new(
            slots,
            json_pack("{s:s, s:s?, s:i, s:i, s:i, s:I, s:I, s:b, s:b}", "name", slot->counter,
                      "pmu", slot->pmu, "group", slot->group, "anchor", slot->anchor, "type",
                      slot->code.type, "config", (json_int_t)slot->code.config[0], "config1",
                      (json_int_t)slot->code.config[1], "exclude_user", slot->code.exclude_user,
                      "exclude_kernel", slot->code.exclude_kernel));
    AUTO_TEXT struct text text = {0};
    plan_describe(plan, &text);
    return json_pack("{s:o, s:i, s:s}", "slots", slots, "turns", plan->turns, "text",
                     text_string(&text));
}

static json_t *report_listing(struct engine *engine, enum listing_kind kind, const char *search)
{
    struct listing listing;
    listing_make(engine, kind, search, &listing);
    json_t *rows = json_object();
    ARRAY_FOR_EACH(row, listing.rows) {
        char uuid[UUID_SIZE] = "";
        if (row->metric)
            metric_uuid(row->metric, uuid);
        json_t *parts = json_array();
        ARRAY_FOR_EACH(part, row->parts)
            json_array_append_new(parts, json_string(*part));
        json_object_set_new(rows, row->name,
                            json_pack("{s:s?, s:s, s:o, s:s}", "reason", row->reason, "uuid", uuid,
                                      "parts", parts, "description", row->description));
    }
    listing_free(&listing);
    return rows;
}

static int prepare(json_t *request, struct engine **engine, struct selection *metrics,
                   struct error *error)
{
    const char *saved = json_text(request, "hardware"), *catalog = json_text(request, "catalog");
    struct hardware *hardware = saved ? NULL : hardware_of_this_machine();
    if ((saved && hardware_restore(saved, &hardware, error) < 0) ||
        engine_new(hardware, catalog, engine, error) < 0)
        return -1;
    engine_choose_gpu_api(*engine, json_text(request, "api"));
    json_t *item;
    JSON_FOR_EACH(item, json_object_get(request, "load"))
        if (engine_load(*engine, json_string_value(item), error) < 0)
            return -1;
    JSON_FOR_EACH(item, json_object_get(request, "define"))
        if (engine_define(*engine, json_string_value(item), error) < 0)
            return -1;
    const char *list = json_text(request, "select");
    if (!list)
        engine_select_all(*engine, metrics);
    else if (equals(list, "defined"))
        return engine_select_defined(*engine, metrics, error);
    return list ? engine_select(*engine, list, metrics, error) : 0;
}

int main(int argc, char **argv)
{
    AUTO_JSON json_t *request = json_loadf(stdin, 0, NULL);
    AUTO_JSON json_t *reply = json_object();
    struct engine *engine = NULL;
    struct selection metrics = {0};
    struct error error;
    if (prepare(request, &engine, &metrics, &error) < 0) {
        json_object_set_new(reply, "error", json_string(error.message));
    } else {
        struct plan *plan = plan_new(engine, &metrics);
        AUTO_FREE char *saved = hardware_save(engine_hardware(engine));
        json_object_update_new(reply,
                               json_pack("{s:s?, s:s, s:o, s:o}", "model", engine_model(engine),
                                         "hardware", saved, "plan", report_plan(plan), "values",
                                         argc > 1 ? count_command(engine, &metrics, plan, argv + 1)
                                                  : evaluate_given(engine, &metrics, request)));
        json_t *kind = json_object_get(request, "listing");
        if (kind)
            json_object_set_new(reply, "listing",
                                report_listing(engine, (enum listing_kind)json_integer_value(kind),
                                               json_text(request, "search")));
        plan_free(plan);
    }
    ARRAY_FREE(metrics);
    engine_free(engine);
    return json_dumpf(reply, stdout, 0) != 0;
}
