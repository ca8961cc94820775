#include "monitor/view/formats.h"

#include "monitor/view/decimal.h"
#include "table/unicode.h"

#include <string.h>

static void append_label(struct text *out, const char *name, const char *value)
{
    AUTO_FREE char *printable = unicode_printable(value);
    text_printf(out, ",%s=\"", name);
    for (const char *at = printable; *at; at++)
        text_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    text_append(out, "\"");
}

static void describe_row(const struct snapshot *snapshot UNUSED, enum scope scope,
                         const struct sheet_row *row, struct text *out)
{
    if (row->id >= 0)
        text_printf(out, "%s=\"%d\"", scope_name(scope), row->id);
    if (row->core >= 0)
        text_printf(out, ",core=\"%d\"", row->core);
    if (row->socket >= 0)
        text_printf(out, ",socket=\"%d\"", row->socket);
    if (row->model) {
        append_label(out, "model", row->model);
        append_label(out, "uuid", row->uuid);
    }
}

/* The scope replaces the metric's first word. Scopes have names of their own, so that a sum over
 * one name counts nothing twice. */
static void describe_column(enum scope scope, const struct sheet_column *column, struct text *out)
{
    const char *name = column->idle_state ? "machine.idle_state" : column->metric->name;
    name += strcspn(name, ".");
    name += scope == SCOPE_LINK ? strlen(".link") : 0;
    text_printf(out, "flopsight_%s%s%s", scope_name(scope), name,
                equals(column->metric->unit, "%") ? "_percent" : "");
    for (char *dot; (dot = strchr(out->bytes, '.'));)
        *dot = '_';
}

static void append_help(struct text *out, const char *name, const char *description,
                        const char *unit)
{
    text_printf(out, "# HELP %s %s%s%s\n# TYPE %s gauge\n", name, description, *unit ? "; in " : "",
                unit, name);
}

static void append_samples(const struct sheet *sheet, size_t index, const char *name,
                           const char **labels, struct text *out)
{
    const char *state = sheet->columns.items[index].idle_state;
    SHEET_FOR_EACH_SHOWN(row, sheet)
    {
        const struct value *value = &sheet_values(sheet, row)[index];
        const char *own = labels[row - sheet->rows.items];
        if (value->status == STATUS_UNAVAILABLE)
            continue;
        text_append(out, name);
        if (*own || state) {
            text_append(out, "{");
            text_append(out, own);
            if (state) {
                text_append(out, *own ? ",state=\"" : "state=\"");
                text_append(out, state);
            }
            text_append(out, state ? "\"}" : "}");
        }
        text_append(out, " ");
        decimal_append(out, value->number);
        text_append(out, "\n");
    }
}

static double count_estimates(const struct snapshot *snapshot)
{
    double estimates = 0;
    for (const struct sheet *sheet = snapshot->sheets; sheet < snapshot->sheets + SCOPES; sheet++)
        for (size_t i = 0; i < sheet->rows.count * sheet->columns.count; i++)
            estimates += sheet->values[i].status == STATUS_ESTIMATED;
    return estimates;
}

static void begin_gauge(struct text *out, const char *name, const char *description)
{
    append_help(out, name, description, "");
    text_printf(out, "%s ", name);
}

void prometheus_append(struct fixed_text *fixed, const struct snapshot *snapshot, struct text *out)
{
    fixed_text_prepare(fixed, snapshot, describe_row, describe_column);
    begin_gauge(out, "flopsight_timestamp_seconds", "When the interval ended");
    append_timestamp(snapshot, out);
    text_append(out, "\n");
    begin_gauge(out, "flopsight_interval_seconds", "The time that counts and energies cover");
    decimal_append(out, snapshot->seconds);
    text_append(out, "\n");
    begin_gauge(out, "flopsight_estimated_values", "How many values are scaled up or inexact");
    decimal_append(out, count_estimates(snapshot));
    text_append(out, "\n");
    for (enum scope scope = 0; scope < SCOPES; scope++) {
        const struct sheet *sheet = &snapshot->sheets[scope];
        const char **names = fixed->columns[scope];
        for (size_t i = 0; i < sheet->columns.count; i++) {
            const struct metric *metric = sheet->columns.items[i].metric;
            if (i == 0 || names[i] != names[i - 1])
                append_help(out, names[i], metric->description, metric->unit);
            append_samples(sheet, i, names[i], fixed->rows[scope], out);
        }
    }
}
