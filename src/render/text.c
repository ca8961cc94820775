#include "base/text.h"
#include "render/render.h"
#include "render/text_layout.h"
#include "table/quantity.h"

#define LABEL_WIDTH 10

static void draw_summary(const struct report *report, FILE *out)
{
    fputs("flopsight report\n", out);
    ARRAY_FOR_EACH(line, report->summary) {
        AUTO_FREE char *lead = xasprintf("  %-*s", LABEL_WIDTH, line->label);
        layout_paragraph(out, lead, line->text);
    }
    fputs(report->warnings.count ? "\n" : "", out);
    ARRAY_FOR_EACH(warning, report->warnings)
        layout_paragraph(out, "  ! ", *warning);

    fputs(report->observations.count ? "\nObservations\n" : "", out);
    ARRAY_FOR_EACH(seen, report->observations) {
        AUTO_FREE char *text = xasprintf("%s %s", seen->evidence, seen->advice);
        layout_paragraph(out, "  * ", text);
    }

    ARRAY_FOR_EACH(table, report->tables) {
        if ((*table)->in_summary) {
            fputs("\n", out);
            layout_table(out, *table, true);
        }
    }
    fputs(report->next_commands.count ? "\nTo see more\n" : "", out);
    ARRAY_FOR_EACH(command, report->next_commands)
        layout_command(out, *command);
}

void text_draw_in_full(const struct table *table, FILE *out)
{
    for (size_t row = 0; row < table_row_count(table); row++) {
        fputs(row ? "\n" : "", out);
        for (size_t i = 0; i < table->columns.count; i++) {
            const struct column *column = &table->columns.items[i];
            const struct cell *cell = &table_row(table, row)[i];
            AUTO_FREE char *lead = i ? xasprintf("  %-12s ", column->key) : xstrdup("");
            if (cell->present && (!column_is_text(column) || *cell->text))
                layout_paragraph(out, lead,
                                 column_is_text(column)
                                     ? cell->text
                                     : quantity_of(column->type, cell->number).text);
        }
    }
}

static void draw(const struct report *report, const struct table *table, FILE *out)
{
    if (table)
        layout_table(out, table, false);
    else
        draw_summary(report, out);
}

const struct renderer text_renderer = {.name = "text", .draw = draw};
const struct row_renderer text_row_renderer = {"text", "txt", layout_live_heading, layout_live_row};
