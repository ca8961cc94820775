#include "analysis/analysis.h"
#include "analysis/fp64_monitor.h"
#include "base/nearest.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "render/render.h"

#include <string.h>

#define RENDERER_LIMIT 16

enum {
    OPTION_TABLE,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_RANK,
    OPTION_FUNCTION,
    OPTION_FROM,
    OPTION_TO,
    OPTION_THRESHOLD,
    OPTION_LINES,
    OPTION_METRICS,
    OPTION_COUNT = OPTION_METRICS + METRIC_OPTION_COUNT
};

static const struct option_spec options[OPTION_COUNT] = {
    [OPTION_TABLE] = {"table", 0, "NAME", "one table, with all of its rows"},
    [OPTION_FORMAT] = {"format", 0, "F", "text, json, csv or folded (default: text)"},
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "write there instead of to standard output"},
    [OPTION_RANK] = {"rank", 0, "LIST", "profile only these ranks, such as 0,4-7"},
    [OPTION_FUNCTION] = {"function", 0, "TEXT",
                         "profile only stacks through a function with this in its name"},
    [OPTION_FROM] = {"from", 0, "SECONDS", "profile only from this time"},
    [OPTION_TO] = {"to", 0, "SECONDS", "profile only up to this time"},
    [OPTION_THRESHOLD] = {"threshold", 0, "PERCENT",
                          "leave out smaller rows (default: 1 for a tree as text, else 0)"},
    [OPTION_LINES] = {"lines", 0, NULL, "tell source lines apart in calltree and callers"},
    METRIC_OPTIONS(OPTION_METRICS),
};

static const struct command_spec spec = {"flopsight report DIR [options]", options, OPTION_COUNT,
                                         false, EXIT_USAGE};

static const struct renderer *choose_renderer(const struct option_values *format)
{
    const char *names[RENDERER_LIMIT] = {0};
    for (size_t i = 0; all_renderers[i]; i++)
        names[i] = all_renderers[i]->name;
    int chosen = 0;
    return option_choice(format, names, &chosen) ? all_renderers[chosen] : NULL;
}

static void explain_missing_table(const struct report *report, const char *name)
{
    AUTO_TEXT struct text list = {0};
    text_append(&list, "job, metrics");
    ARRAY_FOR_EACH(table, report->tables)
        text_printf(&list, ", %s", (*table)->name);
    for (const char *const *large = large_tables; *large; large++)
        text_printf(&list, ", %s", *large);
    say("there is no table \"%s\"; the tables are %s", name, list.bytes);
}

static int write_report(const struct renderer *renderer, const struct report *report,
                        const struct table *table, const char *path)
{
    FILE *out = path && !equals(path, "-") ? fopen(path, "we") : stdout;
    if (out) {
        renderer->draw(report, table, out);
        bool failed = ferror(out);
        if (fclose(out) == 0 && !failed)
            return EXIT_SUCCESS;
    }
    say("cannot write %s: %s", path ?: "the report", strerror(errno));
    return EXIT_FAILURE;
}

static bool read_filter(const struct option_values *values, bool as_text,
                        struct profile_filter *filter)
{
    const char *table = values[OPTION_TABLE].last ?: "";
    *filter = (struct profile_filter){
        .ranks = values[OPTION_RANK].last,
        .function = values[OPTION_FUNCTION].last,
        .threshold = as_text && (equals(table, "calltree") || equals(table, "callers")),
        .lines = values[OPTION_LINES].last};
    if (!option_number(&values[OPTION_FROM], 0, 1e9, &filter->from) ||
        !option_number(&values[OPTION_TO], filter->from + 1e-3, 1e9, &filter->to) ||
        !option_number(&values[OPTION_THRESHOLD], 0, 100, &filter->threshold))
        return false;
    if (!filter->ranks || rank_list_has(filter->ranks, -1))
        return true;
    say("--rank must be a list such as 0,4-7, not \"%s\"", filter->ranks);
    return false;
}

static int show(char *const *paths, size_t count, const struct renderer *renderer,
                const struct option_values *values)
{
    struct analysis_request request = {.metrics = option_metrics(&values[OPTION_METRICS]),
                                       .table =
                                           values[OPTION_TABLE].last ?: renderer->default_table,
                                       .every_table = renderer->draws_every_table};
    if (!read_filter(values, renderer == &text_renderer, &request.filter))
        return EXIT_USAGE;
    if (renderer->only_default_table && !equals(request.table, renderer->default_table)) {
        say("--format %s shows only the table \"%s\"", renderer->name, renderer->default_table);
        return EXIT_USAGE;
    }
    struct report report;
    struct error error;
    const struct table *table = NULL;
    int status = EXIT_FAILURE;
    bool imported = fp64_monitor_is_input(paths[0]);
    if (imported && !values[OPTION_TABLE].last && request.table && !renderer->only_default_table)
        request.table = "amd_counters";
    if ((imported ? fp64_monitor_analyze(paths, count, &report, &error)
                  : analyze_run(paths[0], &request, &report, &error)) < 0) {
        say("%s", error.message);
    } else if (request.table && !(table = report_find_table(&report, request.table))) {
        explain_missing_table(&report, request.table);
        status = EXIT_USAGE;
    } else {
        /* One table has no place of its own for what a reader must know. */
        bool needs_warnings = table && (!report.complete || !table_row_count(table));
        for (size_t i = 0; needs_warnings && i < report.warnings.count; i++)
            say("%s", report.warnings.items[i]);
        status = write_report(renderer, &report, table, values[OPTION_OUTPUT].last);
    }
    report_free(&report);
    return status;
}

int command_report(int argc, char **argv)
{
    struct option_values values[OPTION_COUNT];
    int first = options_parse(&spec, argc, argv, values);
    const struct renderer *renderer = choose_renderer(&values[OPTION_FORMAT]);
    bool valid = first + 1 == argc || (first < argc && fp64_monitor_is_input(argv[first]));
    if (!valid)
        say("give one run folder, or fp64_monitor's CSV files; usage: %s", spec.usage);
    int status =
        renderer && valid ? show(argv + first, argc - first, renderer, values) : EXIT_USAGE;
    options_free(&spec, values);
    return status;
}
