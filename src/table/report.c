#include "table/report.h"

#include "base/text.h"
#include "table/unicode.h"

#include <stdarg.h>
#include <stdio.h>

void report_init(struct report *report)
{
    static const struct column columns[] = {
        [METRIC_NAME] = {"name", "Metric", COLUMN_TEXT},
        [METRIC_VALUE] = {"value", "Value", COLUMN_REAL},
        [METRIC_UNIT] = {"unit", "Unit", COLUMN_TEXT},
        [METRIC_STATUS] = {"status", "Status", COLUMN_TEXT},
        [METRIC_SOURCE] = {"source", NULL, COLUMN_NAME},
        [METRIC_METHOD] = {"method", NULL, COLUMN_NAME},
        [METRIC_REASON] = {"reason", "Why not", COLUMN_NAME},
        [METRIC_FIX] = {"fix", NULL, COLUMN_NAME},
    };
    *report = (struct report){
        .metrics = table_new("metrics", "Totals for the job", columns, COUNT_OF(columns))};
}

void report_free(struct report *report)
{
    table_free(report->job);
    table_free(report->metrics);
    ARRAY_FOR_EACH(table, report->tables)
        table_free(*table);
    ARRAY_FREE(report->tables);
    ARRAY_FREE(report->command);
    ARRAY_FREE(report->summary);
    ARRAY_FREE(report->warnings);
    ARRAY_FREE(report->observations);
    ARRAY_FREE(report->next_commands);
    pool_free(&report->strings);
}

const char *report_string(struct report *report, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = xstrdup("");
    va_end(arguments);
    AUTO_FREE char *valid = unicode_repair(text);
    return pool_keep(&report->strings, valid ?: text);
}

void report_observe(struct report *report, struct observation observation)
{
    struct observation *place = ARRAY_PUSH(report->observations, observation);
    for (; place > report->observations.items && place[-1].seconds < observation.seconds; place--)
        *place = place[-1];
    *place = observation;
}

void report_add_metric(struct report *report, const struct job_metric *metric)
{
    bool unavailable = metric->status == STATUS_UNAVAILABLE;
    struct cell cells[] = {
        [METRIC_NAME] = cell_text(metric->name),
        [METRIC_VALUE] = cell_if(!unavailable, metric->value),
        [METRIC_UNIT] = cell_text(metric->unit),
        [METRIC_STATUS] = cell_text(status_name(metric->status)),
        [METRIC_SOURCE] = cell_text(unavailable ? NULL : metric->source),
        [METRIC_METHOD] =
            cell_text(metric->status == STATUS_ESTIMATED ? metric->explanation : NULL),
        [METRIC_REASON] = cell_text(unavailable ? metric->explanation : NULL),
        [METRIC_FIX] = cell_text(unavailable && metric->fix && *metric->fix ? metric->fix : NULL),
    };
    /* A later source may have what an earlier one lacked. */
    const struct cell *known = report_find_metric(report, metric->name);
    if (!known)
        table_add_row(report->metrics, false, cells);
    else if (!known[METRIC_VALUE].present && !unavailable)
        table_set_row(report->metrics,
                      (size_t)(known - report->metrics->cells.items) / COUNT_OF(cells), cells);
}

const struct cell *report_find_metric(const struct report *report, const char *name)
{
    for (size_t row = 0; row < table_row_count(report->metrics); row++)
        if (equals(table_row(report->metrics, row)[METRIC_NAME].text, name))
            return table_row(report->metrics, row);
    return NULL;
}

bool report_has_metric(const struct report *report, const char *name)
{
    return report_find_metric(report, name);
}

struct table *report_add_table(struct report *report, const char *name, const char *title,
                               const struct column *columns, size_t column_count)
{
    return *ARRAY_PUSH(report->tables, table_new(name, title, columns, column_count));
}

const struct table *report_find_table(const struct report *report, const char *name)
{
    ARRAY_FOR_EACH(table, report->tables)
        if (equals((*table)->name, name))
            return *table;
    return equals(name, "job") ? report->job : equals(name, "metrics") ? report->metrics : NULL;
}
