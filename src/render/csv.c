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

static void draw(const struct report *report UNUSED, const struct table *table, FILE *out)
{
    size_t count = table->columns.count;
    for (size_t i = 0; i < count; i++) {
        draw_text(table->columns.items[i].key, out);
        fputc(i + 1 < count ? ',' : '\n', out);
    }
    for (size_t row = 0; row < table_row_count(table); row++) {
        for (size_t i = 0; i < count; i++) {
            const struct column *column = &table->columns.items[i];
            const struct cell *cell = &table_row(table, row)[i];
            if (cell->present && column_is_text(column))
                draw_text(cell->text, out);
            else if (cell->present)
                fprintf(out, column_is_integer(column) ? "%.0f" : "%.15g", cell->number);
            fputc(i + 1 < count ? ',' : '\n', out);
        }
    }
}

const struct renderer csv_renderer = {.name = "csv", .default_table = "functions", .draw = draw};
