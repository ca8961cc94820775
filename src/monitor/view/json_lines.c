#include "monitor/view/formats.h"

#include "monitor/view/decimal.h"
#include "table/unicode.h"

#include <jansson.h>

static void append_quoted(struct text *out, const char *string)
{
    AUTO_FREE char *repaired = unicode_repair(string);
    json_t *json = json_string(repaired ?: string);
    AUTO_FREE char *quoted = json_dumps(json, JSON_ENCODE_ANY);
    json_decref(json);
    text_append(out, quoted ?: "null");
}

static void describe_row(const struct snapshot *snapshot UNUSED, enum scope scope,
                         const struct sheet_row *row, struct text *out)
{
    text_printf(out, ",\"scope\":\"%s\"", scope_name(scope));
    if (row->id >= 0)
        text_printf(out, ",\"%s\":%d", scope_name(scope), row->id);
    if (row->core >= 0)
        text_printf(out, ",\"core\":%d", row->core);
    if (row->socket >= 0)
        text_printf(out, ",\"socket\":%d", row->socket);
    if (row->model) {
        text_append(out, ",\"model\":");
        append_quoted(out, row->model);
        text_append(out, ",\"uuid\":");
        append_quoted(out, row->uuid);
    }
}

static void describe_column(enum scope scope UNUSED, const struct sheet_column *column,
                            struct text *out)
{
    if (column->idle_state)
        text_printf(out, ",\"machine.idle_state.%s\":", column->idle_state);
    else
        text_printf(out, ",\"%s\":", column->metric->name);
}

static const char *quoted_reason(struct fixed_text *fixed, const char *reason)
{
    const char *quoted = map_get_pointer(&fixed->reasons, (uintptr_t)reason);
    if (quoted)
        return quoted;
    AUTO_TEXT struct text text = {0};
    append_quoted(&text, reason);
    quoted = pool_keep(&fixed->strings, text.bytes);
    map_put_pointer(&fixed->reasons, (uintptr_t)reason, quoted);
    return quoted;
}

/* An object named after the status, with the coverage of each estimate or the reason for each gap.
 */
static void append_doubts(struct fixed_text *fixed, const char **keys, const struct value *values,
                          size_t count, enum status status, struct text *out)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (values[i].status != status)
            continue;
        if (!any)
            text_append(out,
                        status == STATUS_ESTIMATED ? ",\"estimated\":{" : ",\"unavailable\":{");
        text_append(out, keys[i] + !any);
        any = true;
        if (status == STATUS_ESTIMATED && values[i].coverage < 1)
            decimal_append(out, values[i].coverage);
        else
            text_append(out, quoted_reason(fixed, values[i].reason));
    }
    text_append(out, any ? "}" : "");
}

void json_lines_append(struct fixed_text *fixed, const struct snapshot *snapshot, struct text *out)
{
    fixed_text_prepare(fixed, snapshot, describe_row, describe_column);
    AUTO_TEXT struct text start = {0};
    text_append(&start, "{\"time\":");
    append_timestamp(snapshot, &start);
    text_append(&start, ",\"seconds\":");
    decimal_append(&start, snapshot->seconds);
    for (enum scope scope = 0; scope < SCOPES; scope++) {
        const struct sheet *sheet = &snapshot->sheets[scope];
        const char **keys = fixed->columns[scope];
        SHEET_FOR_EACH_SHOWN(row, sheet)
        {
            const struct value *values = sheet_values(sheet, row);
            text_append(out, start.bytes);
            text_append(out, fixed->rows[scope][row - sheet->rows.items]);
            for (size_t i = 0; i < sheet->columns.count; i++) {
                text_append(out, keys[i]);
                if (values[i].status == STATUS_UNAVAILABLE)
                    text_append(out, "null");
                else
                    decimal_append(out, values[i].number);
            }
            append_doubts(fixed, keys, values, sheet->columns.count, STATUS_ESTIMATED, out);
            append_doubts(fixed, keys, values, sheet->columns.count, STATUS_UNAVAILABLE, out);
            text_append(out, "}\n");
        }
    }
}
