#include "base/text.h"
#include "render/render.h"
#include "render/text_layout.h"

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

    ARRAY_FOR_EACH(table, report->tables) {
        if ((*table)->in_summary) {
            fputs("\n", out);
            layout_table(out, *table, true);
        }
    }
    fputs("\nTo see more\n", out);
    ARRAY_FOR_EACH(command, report->next_commands)
        layout_command(out, *command);
}

static void draw(const struct report *report, const struct table *table, FILE *out)
{
    if (table)
        layout_table(out, table, false);
    else
        draw_summary(report, out);
}

const struct renderer text_renderer = {.name = "text", .draw = draw};
