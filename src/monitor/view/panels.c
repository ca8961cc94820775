#include "monitor/view/panels.h"

#include "monitor/view/decimal.h"
#include "monitor/view/formats.h"
#include "table/unicode.h"

#include <string.h>

#define PLAIN_WIDTH 120
#define NARROWEST_CELL 6

typedef ARRAY(const struct sheet_column *) column_list;

struct sorting {
    const struct sheet *sheet;
    struct order order;
};

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct sorting *sorting = context;
    const struct sheet_row *a = *(const struct sheet_row *const *)first,
                           *b = *(const struct sheet_row *const *)second;
    int sign = sorting->order.reversed ? -1 : 1;
    if (sorting->order.column < 0)
        return sign * COMPARE(a->id, b->id);
    const struct value *x = &sheet_values(sorting->sheet, a)[sorting->order.column],
                       *y = &sheet_values(sorting->sheet, b)[sorting->order.column];
    return COMPARE(x->status == STATUS_UNAVAILABLE, y->status == STATUS_UNAVAILABLE)
               ?: sign * COMPARE(y->number, x->number) ?: COMPARE(a->id, b->id);
}

void panel_list_cpus(const struct snapshot *snapshot, struct order order, row_list *rows)
{
    struct sorting sorting = {&snapshot->sheets[SCOPE_CPU], order};
    SHEET_FOR_EACH_SHOWN(row, sorting.sheet)
    ARRAY_PUSH(*rows, row);
    if (rows->count && (order.column >= 0 || order.reversed))
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, &sorting);
}

/* With a place at the end for the mark of an estimate, which is also the gap. */
int panel_column_width(const struct sheet_column *column)
{
    return (int)MAX(strlen(column->heading), NARROWEST_CELL) + 1;
}

static void append_aligned(struct text *out, const char *text, size_t length, size_t width,
                           char mark)
{
    size_t padding = width > length ? width - 1 - length : 0;
    char *at = text_extend(out, padding + length + 1);
    memset(at, ' ', padding);
    memcpy(at + padding, text, length);
    at[padding + length] = mark;
}

void panel_append_heading(struct text *out, const struct sheet_column *column)
{
    append_aligned(out, column->heading, strlen(column->heading), panel_column_width(column), ' ');
}

static size_t write_scaled(char out[DECIMAL_SIZE], double number)
{
    static const char prefixes[] = " KMGTPE";
    size_t prefix = 0;
    for (; number >= 999.5 && prefixes[prefix + 1]; prefix++)
        number /= 1000;
    size_t length = decimal_fixed(out, number,
                                  !prefix || number >= 99.95 ? 0
                                  : number >= 9.995          ? 1
                                                             : 2);
    out[length] = prefixes[prefix];
    return length + (prefix > 0);
}

void panel_append_cell(struct text *out, const struct sheet_column *column,
                       const struct value *value)
{
    char text[DECIMAL_SIZE] = "N/A";
    const struct column_spec *spec = column->spec;
    size_t length = !value                                ? 0
                    : value->status == STATUS_UNAVAILABLE ? strlen(text)
                    : spec->decimals == SCALED
                        ? write_scaled(text, value->number)
                        : decimal_fixed(text, value->number / spec->unit, spec->decimals);
    append_aligned(out, text, length, panel_column_width(column),
                   value && value->status == STATUS_ESTIMATED ? '~' : ' ');
}

void panel_append_cpu_label(struct text *out, const struct sheet_row *row)
{
    char text[DECIMAL_SIZE];
    if (!row) {
        text_append(out, " CPU  SKT ");
        return;
    }
    append_aligned(out, text, decimal_fixed(text, row->id, 0), 5, ' ');
    append_aligned(out, text, decimal_fixed(text, row->socket, 0), 5, ' ');
}

void panel_end_line(struct text *out)
{
    size_t length = out->length;
    while (length && out->bytes[length - 1] == ' ')
        length--;
    text_truncate(out, length);
    text_append(out, "\n");
}

static void append_label(const struct snapshot *snapshot, enum scope scope,
                         const struct sheet_row *row, struct text *out)
{
    size_t start = out->length;
    if (scope == SCOPE_SYSTEM)
        text_append(out, "TOTAL");
    else if (scope == SCOPE_LINK)
        text_printf(out, "S%d %s%d", row->socket, snapshot->link_name, row->id);
    else
        text_printf(out, "%s %d",
                    scope == SCOPE_SOCKET ? "SKT"
                    : scope == SCOPE_GPU  ? "GPU"
                                          : "NUMA",
                    row->id);
    while (out->length - start < CPU_LABEL_WIDTH)
        text_append(out, " ");
}

static void append_rows(const struct snapshot *snapshot, enum scope scope,
                        const column_list *columns, struct text *out)
{
    const struct sheet *sheet = &snapshot->sheets[scope];
    bool any = false;
    ARRAY_FOR_EACH(column, *columns)
        any |= sheet_find(sheet, (*column)->spec) >= 0;
    for (size_t i = 0; any && i < sheet->rows.count; i++) {
        const struct sheet_row *row = &sheet->rows.items[i];
        append_label(snapshot, scope, row, out);
        ARRAY_FOR_EACH(column, *columns) {
            int index = sheet_find(sheet, (*column)->spec);
            panel_append_cell(out, *column, index < 0 ? NULL : &sheet_values(sheet, row)[index]);
        }
        AUTO_FREE char *model = row->model ? unicode_printable(row->model) : NULL;
        text_append(out, model ?: "");
        panel_end_line(out);
    }
}

static void append_headings(const column_list *columns, struct text *out)
{
    ARRAY_FOR_EACH(column, *columns)
        panel_append_heading(out, *column);
    panel_end_line(out);
}

/* The sockets' table has the system as its last row. */
static void append_piece(const struct snapshot *snapshot, enum scope scope, column_list *columns,
                         struct text *out)
{
    if (!columns->count)
        return;
    text_printf(out, "%*s", CPU_LABEL_WIDTH, "");
    append_headings(columns, out);
    append_rows(snapshot, scope, columns, out);
    if (scope == SCOPE_SOCKET)
        append_rows(snapshot, SCOPE_SYSTEM, columns, out);
    columns->count = 0;
}

static const struct sheet_column *find_column(const struct snapshot *snapshot, enum scope scope,
                                              const struct column_spec *spec)
{
    int index = sheet_find(&snapshot->sheets[scope], spec);
    if (index >= 0)
        return &snapshot->sheets[scope].columns.items[index];
    return scope == SCOPE_SOCKET ? find_column(snapshot, SCOPE_SYSTEM, spec) : NULL;
}

void panel_append_summary(const struct snapshot *snapshot, int width, bool beside_cpus,
                          struct text *out)
{
    static const enum scope scopes[] = {SCOPE_SOCKET, SCOPE_GPU, SCOPE_LINK, SCOPE_NUMA};
    column_list columns = {0};
    for (const enum scope *scope = scopes; scope < scopes + COUNT_OF(scopes); scope++) {
        int used = CPU_LABEL_WIDTH;
        for (const struct column_spec *spec = column_specs; spec < column_specs + column_spec_count;
             spec++) {
            const struct sheet_column *column = find_column(snapshot, *scope, spec);
            if (!column || (beside_cpus && find_column(snapshot, SCOPE_CPU, spec)))
                continue;
            if ((used += panel_column_width(column)) > width) {
                append_piece(snapshot, *scope, &columns, out);
                used = CPU_LABEL_WIDTH + panel_column_width(column);
            }
            ARRAY_PUSH(columns, column);
        }
        append_piece(snapshot, *scope, &columns, out);
    }
    ARRAY_FREE(columns);
}

void panel_append_title(const struct snapshot *snapshot, struct text *out)
{
    AUTO_FREE char *model = unicode_printable(snapshot->cpu_model);
    char seconds[DECIMAL_SIZE];
    append_date_and_time(snapshot, ' ', out);
    int length = (int)decimal_fixed(seconds, snapshot->seconds, 3);
    text_printf(out, "  %.*s s  sockets %zu, cores %d, CPUs %zu  %s", length, seconds,
                snapshot->sheets[SCOPE_SOCKET].rows.count, snapshot->cores,
                snapshot->sheets[SCOPE_CPU].rows.count, model);
    panel_end_line(out);
}

void plain_append(const struct snapshot *snapshot, struct order order, struct text *out)
{
    const struct sheet *cpus = &snapshot->sheets[SCOPE_CPU];
    panel_append_title(snapshot, out);
    column_list columns = {0};
    row_list rows = {0};
    ARRAY_FOR_EACH(column, cpus->columns)
        ARRAY_PUSH(columns, column);
    panel_list_cpus(snapshot, order, &rows);
    if (columns.count) {
        panel_append_cpu_label(out, NULL);
        append_headings(&columns, out);
    }
    ARRAY_FOR_EACH(row, rows) {
        panel_append_cpu_label(out, *row);
        for (size_t i = 0; i < columns.count; i++)
            panel_append_cell(out, columns.items[i], &sheet_values(cpus, *row)[i]);
        panel_end_line(out);
    }
    append_rows(snapshot, SCOPE_SOCKET, &columns, out);
    append_rows(snapshot, SCOPE_SYSTEM, &columns, out);
    panel_append_summary(snapshot, PLAIN_WIDTH, true, out);
    text_append(out, "\n");
    ARRAY_FREE(columns);
    ARRAY_FREE(rows);
}
