/* What flame graph tools read: a stack and its microseconds on each line. */
#include "base/text.h"
#include "render/render.h"
#include "table/unicode.h"

static void draw(const struct report *report UNUSED, const struct table *table, FILE *out)
{
    size_t stack = 0, seconds = 0;
    for (size_t i = 0; i < table->columns.count; i++) {
        stack = equals(table->columns.items[i].key, "stack") ? i : stack;
        seconds = equals(table->columns.items[i].key, "total_seconds") ? i : seconds;
    }
    for (size_t row = 0; row < table_row_count(table); row++) {
        AUTO_FREE char *text = unicode_printable(table_row(table, row)[stack].text);
        fprintf(out, "%s %.0f\n", text, table_row(table, row)[seconds].number * 1e6);
    }
}

const struct renderer folded_renderer = {
    .name = "folded", .default_table = "stacks", .only_default_table = true, .draw = draw};
