#include "render/render.h"

#include <jansson.h>
#include <math.h>

#define SCHEMA_VERSION 1
#define LARGEST_INTEGER 9e18
#define DUMP_FLAGS (JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

static json_t *number_json(double number, bool as_integer)
{
    return as_integer && fabs(number) < LARGEST_INTEGER ? json_integer(llround(number))
                                                        : json_real(number);
}

static json_t *cell_json(const struct column *column, const struct cell *cell)
{
    if (!cell->present)
        return json_null();
    if (column->type == COLUMN_FLAG)
        return json_boolean(cell->number != 0);
    return column_is_text(column) ? json_string(cell->text)
                                  : number_json(cell->number, column_is_integer(column));
}

static json_t *row_json(const struct table *table, size_t row)
{
    json_t *object = json_object();
    for (size_t i = 0; i < table->columns.count; i++)
        json_object_set_new_nocheck(object, table->columns.items[i].key,
                                    cell_json(&table->columns.items[i], &table_row(table, row)[i]));
    return object;
}

static json_t *strings_json(const string_list *strings)
{
    json_t *array = json_array();
    ARRAY_FOR_EACH(string, *strings)
        json_array_append_new(array, json_string(*string));
    return array;
}

static void print(FILE *out, const char *before, json_t *value)
{
    fputs(before, out);
    json_dumpf(value, out, DUMP_FLAGS);
    json_decref(value);
}

/* A row at a time, so that a large table is never held twice. */
void json_draw_rows(const struct table *table, FILE *out)
{
    fputs("[", out);
    for (size_t row = 0; row < table_row_count(table); row++)
        print(out, row ? ",\n   " : "\n   ", row_json(table, row));
    fputs("]", out);
}

static void draw_metrics(const struct table *metrics, FILE *out)
{
    for (size_t row = 0; row < table_row_count(metrics); row++) {
        const struct cell *cells = table_row(metrics, row), *value = &cells[METRIC_VALUE];
        json_t *metric = json_object();
        json_object_set_new(metric, "value",
                            value->present
                                ? number_json(value->number, value->number == floor(value->number))
                                : json_null());
        for (size_t i = METRIC_UNIT; i < metrics->columns.count; i++)
            if (cells[i].present)
                json_object_set_new(metric, metrics->columns.items[i].key,
                                    json_string(cells[i].text));
        print(out, row ? ",\n  " : "\n  ", json_string(cells[METRIC_NAME].text));
        print(out, ": ", metric);
    }
}

static void draw_table(const struct table *table, bool first, FILE *out)
{
    print(out, first ? "\n  " : ",\n  ", json_string(table->name));
    fputs(": ", out);
    json_draw_rows(table, out);
}

static void draw(const struct report *report, const struct table *table, FILE *out)
{
    json_t *job = row_json(report->job, 0);
    json_object_set_new(job, "command", strings_json(&report->command));
    print(out, "{\"schema\": ", json_integer(SCHEMA_VERSION));
    print(out, ",\n \"job\": ", job);
    print(out, ",\n \"warnings\": ", strings_json(&report->warnings));
    fputs(",\n \"metrics\": {", out);
    draw_metrics(report->metrics, out);
    fputs("},\n \"tables\": {", out);
    if (table)
        draw_table(table, true, out);
    for (size_t i = 0; !table && i < report->tables.count; i++)
        draw_table(report->tables.items[i], i == 0, out);
    fputs("},\n \"observations\": [", out);
    ARRAY_FOR_EACH(seen, report->observations)
        print(out, seen == report->observations.items ? "\n  " : ",\n  ",
              json_pack("{ss sf ss ss}", "name", seen->name, "seconds", seen->seconds, "evidence",
                        seen->evidence, "advice", seen->advice));
    fputs("]}\n", out);
}

const struct renderer json_renderer = {.name = "json", .draws_every_table = true, .draw = draw};

static void draw_no_heading(const struct table *table UNUSED, FILE *out UNUSED)
{
}

static void draw_line(const struct table *table, size_t row, FILE *out)
{
    print(out, "", row_json(table, row));
    fputc('\n', out);
}

const struct row_renderer json_row_renderer = {"json", "jsonl", draw_no_heading, draw_line};
