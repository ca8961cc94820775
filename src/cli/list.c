#include "cli/commands.h"
#include "cli/list_gpus.h"
#include "cli/options.h"
#include "metric/listing.h"
#include "render/render.h"
#include "source/amd/setup.h"
#include "source/counters/counting.h"

#include <stdio.h>

enum { OPTION_METRIC, OPTION_METRICS, OPTION_FORMAT, OPTION_COUNT };

static const struct option_spec options[OPTION_COUNT] = {
    [OPTION_METRIC] = {"metric", 0, "NAME=EXPR", "a metric of your own"},
    [OPTION_METRICS] = {"metrics", 0, "FILE",
                        "a file of them, perf's JSON or GPUPerfAPI's definitions"},
    [OPTION_FORMAT] = {"format", 0, "F", "text, json or csv (default: text)"},
};

static const struct command_spec spec = {
    "flopsight list gpus|counters|metrics|sets [SEARCH] [options]", options, OPTION_COUNT, false,
    EXIT_USAGE};

/* With this few rows, text has room for everything about each. */
#define ROWS_IN_FULL 8

static const struct column common_columns[] = {
    {"name", "Name", COLUMN_TEXT},
    {"available", "Here", COLUMN_FLAG},
    {"description", "Description", COLUMN_NAME},
    {"reason", NULL, COLUMN_NAME},
};

static const struct column metric_columns[] = {
    {"unit", NULL, COLUMN_TEXT},   {"type", NULL, COLUMN_TEXT}, {"usage", NULL, COLUMN_TEXT},
    {"groups", NULL, COLUMN_TEXT}, {"uuid", NULL, COLUMN_TEXT}, {"expression", NULL, COLUMN_NAME},
};

static void add_row(struct table *table, const struct listed *row, const char *refusal)
{
    AUTO_TEXT struct text parts = {0};
    ARRAY_FOR_EACH(part, row->parts)
        text_printf(&parts, "%s%s", parts.length ? " " : "", *part);
    const char *reason = row->available ? refusal : row->reason;
    struct cell cells[COUNT_OF(common_columns) + 1 + COUNT_OF(metric_columns)] = {
        cell_text(row->name), cell_number(row->available && !refusal), cell_text(row->description),
        cell_text(reason), cell_text(parts.bytes)};
    char uuid[UUID_SIZE];
    if (row->metric) {
        const struct metric *metric = row->metric;
        metric_uuid(metric, uuid);
        const char *texts[] = {metric->unit,
                               metric->integer ? "integer" : "real",
                               metric_usage_name(metric->usage),
                               metric->groups,
                               uuid,
                               metric->formula};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            cells[COUNT_OF(common_columns) + 1 + i] = cell_text(texts[i]);
    }
    table_add_row(table, true, cells);
}

static void note_commonest_reason(struct table *table)
{
    struct map counts = {0};
    const char *commonest = NULL;
    for (size_t row = 0; row < table_row_count(table); row++) {
        const struct cell *reason = &table_row(table, row)[COUNT_OF(common_columns) - 1];
        if (!reason->present)
            continue;
        map_add(&counts, (uintptr_t)reason->text, 1);
        if (map_get(&counts, (uintptr_t)reason->text) > map_get(&counts, (uintptr_t)commonest))
            commonest = reason->text;
    }
    if (commonest)
        table_set_note(
            table,
            "The commonest reason for a no: %s. Add a word to search for, to see each one's own.",
            commonest);
    map_free(&counts);
}

static void add_amd_rows(struct table *table, enum listing_kind kind, const char *search)
{
    struct amd_setup setup;
    amd_setup_prepare(&setup, &(struct metric_request){0});
    ARRAY_FOR_EACH(chip, setup.chips) {
        struct listing listing = {0};
        if (chip->plan)
            listing_make(chip->engine, kind, search, &listing);
        const char *refusal = amd_sdk_is_installed() ? NULL : AMD_NO_SDK;
        ARRAY_FOR_EACH(row, listing.rows) {
            if (!amd_chip_knows(chip, row->name))
                continue;
            AUTO_FREE char *description = xasprintf("%s: %s", chip->name, row->description);
            struct listed labelled = *row;
            labelled.description = description;
            add_row(table, &labelled, refusal);
        }
        listing_free(&listing);
    }
    amd_setup_free(&setup);
}

static struct table *make_table(struct engine *engine, enum listing_kind kind, const char *search)
{
    static const char *const titles[] = {
        [LIST_COUNTERS] = "Counters", [LIST_METRICS] = "Metrics", [LIST_SETS] = "Sets"};
    struct table *table = table_new("list", titles[kind], common_columns, COUNT_OF(common_columns));
    table_add_column(
        table, (struct column){kind == LIST_SETS ? "metrics" : "counters", NULL, COLUMN_NAME});
    for (size_t i = 0; kind == LIST_METRICS && i < COUNT_OF(metric_columns); i++)
        table_add_column(table, metric_columns[i]);

    /* Where even the kernel's own clock cannot be counted, nothing can. */
    struct error refusal;
    bool refused = counting_check(engine, "task-clock", COUNT_JOB, NULL, &refusal) < 0;
    struct listing listing = {0};
    listing_make(engine, kind, search, &listing);
    ARRAY_FOR_EACH(row, listing.rows)
        add_row(table, row, refused && row->parts.count ? refusal.message : NULL);
    listing_free(&listing);
    add_amd_rows(table, kind, search);
    note_commonest_reason(table);
    return table;
}

static void print(const struct table *table, const char *format)
{
    if (equals(format, "json")) {
        json_draw_rows(table, stdout);
        putchar('\n');
    } else if (equals(format, "csv")) {
        csv_renderer.draw(NULL, table, stdout);
    } else if (table_row_count(table) <= ROWS_IN_FULL) {
        text_draw_in_full(table, stdout);
    } else {
        text_renderer.draw(NULL, table, stdout);
    }
}

static int list(const struct option_values *values, char **operands)
{
    enum { LIST_GPUS = LIST_SETS + 1 };
    static const char *const kinds[] = {[LIST_COUNTERS] = "counters",
                                        [LIST_METRICS] = "metrics",
                                        [LIST_SETS] = "sets",
                                        [LIST_GPUS] = "gpus",
                                        NULL};
    static const char *const formats[] = {"text", "json", "csv", NULL};
    int kind = 0, format = 0;
    if (!operands[0] || (operands[1] && operands[2])) {
        say("usage: %s", spec.usage);
        return EXIT_USAGE;
    }
    if (!option_choice(&(struct option_values){.last = operands[0], .origin = "what to list"},
                       kinds, &kind) ||
        !option_choice(&values[OPTION_FORMAT], formats, &format))
        return EXIT_USAGE;

    struct metric_request request = {.definitions = values[OPTION_METRIC].all,
                                     .files = values[OPTION_METRICS].all};
    struct engine *engine = NULL;
    struct error error;
    bool loaded = engine_new_installed(hardware_of_this_machine(), &engine, &error) == 0 &&
                  engine_apply_request(engine, &request, NULL, &error) == 0;
    struct table *table = !loaded             ? NULL
                          : kind == LIST_GPUS ? list_gpus()
                                              : make_table(engine, kind, operands[1]);
    if (table)
        print(table, formats[format]);
    if (!table)
        say("%s", error.message);
    else if (!table_row_count(table) && kind == LIST_GPUS)
        say("no GPU was found");
    else if (!table_row_count(table))
        say("none of the %s matches \"%s\"", kinds[kind], operands[1] ?: "");
    table_free(table);
    engine_free(engine);
    return loaded ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_list(int argc, char **argv)
{
    struct option_values values[OPTION_COUNT];
    int status = list(values, argv + options_parse(&spec, argc, argv, values));
    options_free(&spec, values);
    return status;
}
