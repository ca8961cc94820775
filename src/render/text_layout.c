#include "render/text_layout.h"

#include "base/text.h"
#include "table/quantity.h"
#include "table/unicode.h"

#include <string.h>

#define GAP 2
#define INDENT_LIMIT 24
#define NARROWEST_NAME 14
#define ELLIPSIS ".."

/* The size of the longest start of the text that fits. */
static size_t fitting_size(const char *text, int room)
{
    size_t size = 0;
    for (int width; text[size];) {
        size_t next = unicode_next(text + size, &width);
        if ((room -= width) < 0)
            break;
        size += next;
    }
    return size;
}

void layout_paragraph(FILE *out, const char *lead, const char *text)
{
    AUTO_FREE char *printable = unicode_printable(text);
    int indent = (int)strlen(lead);
    const char *rest = printable;
    do {
        size_t size = fitting_size(rest, TEXT_WIDTH - indent);
        const char *space = rest[size] ? memrchr(rest, ' ', size + 1) : NULL;
        size = space && space > rest ? (size_t)(space - rest) : size;
        fprintf(out, "%-*s%.*s\n", indent, rest == printable ? lead : "", (int)size, rest);
        rest += size + strspn(rest + size, " ");
    } while (*rest);
}

void layout_command(FILE *out, const char *command)
{
    AUTO_FREE char *printable = unicode_printable(command);
    bool quoted = false;
    fputs("  ", out);
    for (const char *rest = printable; *rest;) {
        size_t size = fitting_size(rest, TEXT_WIDTH - 4);
        size -= rest[size] && rest[size - 1] == '\\';
        for (size_t i = 0; i < size; i++)
            quoted ^= rest[i] == '\'' && (quoted || rest + i == printable || rest[i - 1] != '\\');
        fprintf(out, "%.*s%s", (int)size, rest, !rest[size] ? "\n" : quoted ? "'\\\n'" : "\\\n");
        rest += size;
    }
}

/* C++ names are long for their template arguments, which say least. */
static void drop_template_arguments(char *name)
{
    if (strstr(name, "operator<") || strstr(name, "operator>") || strstr(name, "operator->"))
        return;
    int depth = 0;
    char *kept = name;
    for (; *name; name++) {
        depth -= *name == '>' && depth > 0;
        if (depth == 0)
            *kept++ = *name;
        depth += *name == '<';
    }
    *kept = '\0';
}

static char *shortened(char *text, enum column_type type, int room)
{
    if (type == COLUMN_NAME && unicode_width(text) > room)
        drop_template_arguments(text);
    int excess = unicode_width(text) - room, dots = (int)strlen(ELLIPSIS);
    if (excess <= 0)
        return xstrdup(text);
    if (type != COLUMN_PATH)
        return xasprintf("%.*s" ELLIPSIS, (int)fitting_size(text, room - dots), text);
    for (int width; excess + dots > 0 && *text; excess -= width)
        text += unicode_next(text, &width);
    return xasprintf(ELLIPSIS "%s", text);
}

static char *cell_string(const struct table *table, const struct cell *row, size_t index)
{
    const struct column *column = &table->columns.items[index];
    const struct cell *cell = &row[index];
    if (cell->present && index > 0 && column[-1].type == COLUMN_DEPTH) {
        /* A deep tree starts again from the left, and says how deep it is. */
        AUTO_FREE char *name = unicode_printable(cell->text);
        int depth = (int)cell[-1].number;
        return depth < INDENT_LIMIT
                   ? xasprintf("%*s%s", depth, "", name)
                   : xasprintf("%*s(%d) %s", depth % INDENT_LIMIT, "", depth, name);
    }
    if (!cell->present)
        return xstrdup(column_is_text(column) ? "" : "-");
    return column_is_text(column) ? unicode_printable(cell->text)
                                  : xstrdup(quantity_of(column->type, cell->number).text);
}

/* Line 0 is above line 1, and is empty for a heading of one line. */
static char *heading_line(const struct column *column, int line)
{
    const char *split = strchr(column->heading, '\n');
    AUTO_FREE char *text =
        line ? xstrdup(split ? split + 1 : column->heading)
             : xstrndup(column->heading, split ? (size_t)(split - column->heading) : 0);
    return unicode_printable(text);
}

static int heading_width(const struct column *column)
{
    AUTO_FREE char *upper = heading_line(column, 0);
    AUTO_FREE char *lower = heading_line(column, 1);
    return MAX(unicode_width(upper), unicode_width(lower));
}

/* 0 for a column with no heading or no values. */
static int natural_width(const struct table *table, size_t index, bool featured_only)
{
    const struct column *column = &table->columns.items[index];
    int width = 0;
    for (size_t row = 0; column->heading && row < table_row_count(table); row++) {
        const struct cell *cell = &table_row(table, row)[index];
        if (cell->present && (table->featured.items[row] || !featured_only)) {
            AUTO_FREE char *text = cell_string(table, table_row(table, row), index);
            width = MAX(width, MAX(unicode_width(text), 1));
        }
    }
    return width ? MAX(width, heading_width(column)) : 0;
}

/* Narrows the widest text, then drops columns from the right. Gives how many were dropped. */
static int fit_widths(const struct table *table, int *widths)
{
    for (int dropped = 0;;) {
        int total = 0, *widest = NULL, *last = NULL;
        for (size_t i = 0; i < table->columns.count; i++) {
            total += widths[i] ? widths[i] + GAP : 0;
            last = widths[i] ? &widths[i] : last;
            if (column_is_text(&table->columns.items[i]) &&
                widths[i] > (widest ? *widest : NARROWEST_NAME))
                widest = &widths[i];
        }
        if (total <= TEXT_WIDTH || !last)
            return dropped;
        if (widest) {
            *widest = MIN(*widest - 1, TEXT_WIDTH);
        } else {
            *last = 0;
            dropped++;
        }
    }
}

/* `cells` is NULL for a line of the headings. */
static void draw_line(FILE *out, const struct table *table, const int *widths,
                      const struct cell *cells, int heading)
{
    AUTO_TEXT struct text line = {0};
    size_t used = 0;
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = &table->columns.items[i];
        if (!widths[i])
            continue;
        AUTO_FREE char *whole =
            cells ? cell_string(table, cells, i) : heading_line(column, heading);
        AUTO_FREE char *text =
            column_is_text(column) ? shortened(whole, column->type, widths[i]) : TAKE(whole);
        int padding = MAX(widths[i] - unicode_width(text), 0),
            before = column_is_text(column) ? 0 : padding;
        text_printf(&line, "%*s%s", GAP + before, "", text);
        used = *text ? line.length : used;
        text_printf(&line, "%*s", padding - before, "");
    }
    if (used)
        fprintf(out, "%.*s\n", (int)used, line.bytes);
}

void layout_table(FILE *out, const struct table *table, bool featured_only)
{
    AUTO_FREE int *widths = xcalloc(table->columns.count, sizeof *widths);
    for (size_t i = 0; i < table->columns.count; i++)
        widths[i] = natural_width(table, i, featured_only);
    int dropped = fit_widths(table, widths);

    layout_paragraph(out, "", table->title);
    draw_line(out, table, widths, NULL, 0);
    draw_line(out, table, widths, NULL, 1);
    size_t hidden = 0;
    for (size_t row = 0; row < table_row_count(table); row++) {
        if (table->featured.items[row] || !featured_only)
            draw_line(out, table, widths, table_row(table, row), 0);
        else
            hidden++;
    }
    if (hidden && hidden < table_row_count(table))
        fprintf(out, "  and %s more in --table %s\n", quantity_count((double)hidden).text,
                table->name);
    if (dropped)
        fprintf(out, "  and %d more column%s in --format csv\n", dropped, plural(dropped));
    if (table->note)
        layout_paragraph(out, "  ", table->note);
}

static int *live_widths(const struct table *table)
{
    static const int usual[] = {[COLUMN_TEXT] = 10,
                                [COLUMN_NAME] = NARROWEST_NAME,
                                [COLUMN_PATH] = 2 * NARROWEST_NAME,
                                [COLUMN_FLAG] = 3,
                                [COLUMN_ID] = 4,
                                [COLUMN_COUNT] = 15,
                                [COLUMN_BYTES] = 10,
                                [COLUMN_SECONDS] = 9,
                                [COLUMN_PERCENT] = 6,
                                [COLUMN_REAL] = 9};
    int *widths = xcalloc(table->columns.count, sizeof *widths);
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = &table->columns.items[i];
        widths[i] = column->heading ? MAX(usual[column->type], heading_width(column)) : 0;
    }
    return widths;
}

void layout_live_heading(const struct table *table, FILE *out)
{
    AUTO_FREE int *widths = live_widths(table);
    draw_line(out, table, widths, NULL, 0);
    draw_line(out, table, widths, NULL, 1);
}

void layout_live_row(const struct table *table, size_t row, FILE *out)
{
    AUTO_FREE int *widths = live_widths(table);
    draw_line(out, table, widths, table_row(table, row), 0);
}
