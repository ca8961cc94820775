#include "table/table.h"

#include "table/unicode.h"

#include <stdarg.h>
#include <stdio.h>

static const char *keep(struct table *table, const char *text)
{
    if (!text)
        return NULL;
    AUTO_FREE char *valid = unicode_repair(text);
    return pool_keep(&table->strings, valid ?: text);
}

struct table *table_new(const char *name, const char *title, const struct column *columns,
                        size_t column_count)
{
    struct table *table = NEW(struct table);
    table->name = keep(table, name);
    table->title = keep(table, title);
    for (size_t i = 0; i < column_count; i++)
        table_add_column(table, columns[i]);
    return table;
}

void table_free(struct table *table)
{
    if (!table)
        return;
    ARRAY_FREE(table->columns);
    ARRAY_FREE(table->cells);
    ARRAY_FREE(table->featured);
    pool_free(&table->strings);
    free(table);
}

void table_add_column(struct table *table, struct column column)
{
    ARRAY_PUSH(table->columns, {keep(table, column.key), keep(table, column.heading), column.type});
}

void table_set_note(struct table *table, const char *format, ...)
{
    char note[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    table->note = keep(table, note);
}

void table_set_row(struct table *table, size_t row, const struct cell *cells)
{
    for (size_t i = 0; i < table->columns.count; i++) {
        struct cell *cell = &table->cells.items[row * table->columns.count + i];
        *cell = cells[i];
        if (cell->present && column_is_text(&table->columns.items[i]))
            cell->text = keep(table, cell->text);
    }
}

void table_add_row(struct table *table, bool featured, const struct cell *cells)
{
    ARRAY_PUSH(table->featured, featured);
    table->in_summary |= featured;
    ARRAY_RESERVE(table->cells, table->cells.count + table->columns.count);
    table->cells.count += table->columns.count;
    table_set_row(table, table_row_count(table) - 1, cells);
}
