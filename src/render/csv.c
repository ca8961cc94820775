#include "render/render.h"

#include <string.h>

static void draw_text(const char *text, FILE *out)
{
    /* A spreadsheet would run it as a formula. */
    bool formula = *text && strchr("=+-@\t\r", *text);
    bool quoted = formula || strpbrk(text, ",\"\r\n");
    fputs(formula ? "\"'" : quoted ? "\"" : "", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}

static void draw_heading(const struct table *table, FILE *out)
{
    for (size_t i = 0; i < table->columns.count; i++) {
        draw_text(table->columns.items[i].key, out);
        fputc(i + 1 < table->columns.count ? ',' : '\n', out);
    }
}

static void draw_row(const struct table *table, size_t row, FILE *out)
{
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = &table->columns.items[i];
        const struct cell *cell = &table_row(table, row)[i];
        if (cell->present && column_is_text(column))
            draw_text(cell->text, out);
        else if (cell->present)
            fprintf(out, column_is_integer(column) ? "%.0f" : "%.15g", cell->number);
        else if (table->missing_is_nan)
            fputs("nan", out);
        fputc(i + 1 < table->columns.count ? ',' : '\n', out);
    }
}

static void draw(const struct report *report UNUSED, const struct table *table, FILE *out)
{
    draw_heading(table, out);
    for (size_t row = 0; row < table_row_count(table); row++)
        draw_row(table, row, out);
}

const struct renderer csv_renderer = {.name = "csv", .default_table = "functions", .draw = draw};
const struct row_renderer csv_row_renderer = {"csv", "csv", draw_heading, draw_row};
