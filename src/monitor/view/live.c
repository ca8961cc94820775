#include "monitor/view/live.h"

#include "table/unicode.h"

#include <math.h>
#include <string.h>

#define HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"
#define INVERSE "\033[7m"
#define NORMAL "\033[m"

#define MAP_LABEL_WIDTH 5
#define MAP_CELL_WIDTH 3
#define MAP_LARGEST 99

/* The CPUs' table, cut into tiles that stand side by side. */
struct tiling {
    size_t tiles, lines;
    size_t first_column, end_column;
};

/* As many columns as fit, among them the one that it is sorted by. False if none does. */
static bool fit_columns(const struct sheet *cpus, int sorted, int width, struct tiling *tiling)
{
    const struct sheet_column *columns = cpus->columns.items;
    size_t first = 0, end = 0;
    for (int used = CPU_LABEL_WIDTH; end < cpus->columns.count;) {
        int wider = used + panel_column_width(&columns[end]);
        if (wider <= width) {
            used = wider;
            end++;
        } else if ((int)end <= sorted && first < end) {
            used -= panel_column_width(&columns[first++]);
        } else {
            break;
        }
    }
    tiling->first_column = first;
    tiling->end_column = end;
    return first < end && (int)end > sorted;
}

static void append_tiles(const struct sheet *cpus, const row_list *rows, struct tiling tiling,
                         struct text *out)
{
    for (size_t tile = 0; tile < tiling.tiles && tile * tiling.lines < rows->count; tile++) {
        panel_append_cpu_label(out, NULL);
        for (size_t i = tiling.first_column; i < tiling.end_column; i++)
            panel_append_heading(out, &cpus->columns.items[i]);
    }
    panel_end_line(out);
    for (size_t line = 0; line < tiling.lines; line++) {
        for (size_t at = line, tile = 0; tile < tiling.tiles && at < rows->count;
             tile++, at += tiling.lines) {
            panel_append_cpu_label(out, rows->items[at]);
            for (size_t i = tiling.first_column; i < tiling.end_column; i++)
                panel_append_cell(out, &cpus->columns.items[i],
                                  &sheet_values(cpus, rows->items[at])[i]);
        }
        panel_end_line(out);
    }
}

/* Two digits of the first column for each CPU. */
static void append_map(const struct sheet *cpus, const row_list *rows, int width, struct text *out)
{
    const struct sheet_column *column = &cpus->columns.items[0];
    bool percent = column->metric->usage == USAGE_PERCENTAGE;
    size_t across = MAX((width - MAP_LABEL_WIDTH) / MAP_CELL_WIDTH, 1);
    across -= across > 8 ? across % 8 : 0;
    text_printf(out, " CPU %s%s of each CPU, up to %d\n", column->heading, percent ? "" : " x 10",
                MAP_LARGEST);
    for (size_t i = 0; i < rows->count; i++) {
        const struct value *value = sheet_values(cpus, rows->items[i]);
        if (i % across == 0)
            text_printf(out, "%4d:", rows->items[i]->id);
        if (value->status == STATUS_UNAVAILABLE)
            text_append(out, "  -");
        else
            text_printf(out, "%3d",
                        (int)fmin(round(value->number * (percent ? 1 : 10)), MAP_LARGEST));
        if ((i + 1) % across == 0 || i + 1 == rows->count)
            text_append(out, "\n");
    }
}

/* All CPUs if tiles can hold them. Otherwise the map, or when sorted the first that fit. */
static void append_cpus(const struct live_view *view, const struct snapshot *snapshot, size_t room,
                        struct text *out)
{
    const struct sheet *cpus = &snapshot->sheets[SCOPE_CPU];
    row_list rows = {0};
    panel_list_cpus(snapshot, view->order, &rows);
    struct tiling tiling = {(rows.count + room - 1) / room, room, 0, 0};
    if (!rows.count)
        return;
    if (fit_columns(cpus, view->order.column, view->width / (int)tiling.tiles, &tiling)) {
        tiling.lines = (rows.count + tiling.tiles - 1) / tiling.tiles;
        append_tiles(cpus, &rows, tiling, out);
    } else if (view->order.column < 0) {
        append_map(cpus, &rows, view->width, out);
    } else {
        tiling.tiles = 1;
        tiling.lines = MIN(room, rows.count);
        fit_columns(cpus, view->order.column, view->width, &tiling);
        append_tiles(cpus, &rows, tiling, out);
    }
    ARRAY_FREE(rows);
}

static int count_lines(const struct text *text)
{
    int lines = 0;
    for (const char *at = text_string(text); (at = strchr(at, '\n')); at++)
        lines++;
    return lines;
}

/* Cuts it at the screen's edge, and gives the start of the next. */
static const char *append_line(const struct live_view *view, const char *line, struct text *out)
{
    const char *end = line, *next = strchrnul(line, '\n');
    for (int used = 0; end < next;) {
        int width = 1;
        size_t size = *end & 0x80 ? unicode_next(end, &width) : 1;
        if ((used += width) > view->width)
            break;
        end += size;
    }
    text_append(out, ERASE_LINE);
    text_append_bytes(out, line, end - line);
    return next + (*next == '\n');
}

static void append_left_out(const struct live_view *view, const char *left_out, struct text *out)
{
    AUTO_FREE char *printable = unicode_printable(left_out);
    for (const char *at = printable; *at;) {
        size_t length = strnlen(at, view->width + 1);
        const char *space = (int)length > view->width ? memrchr(at, ' ', length) : NULL;
        length = space ? (size_t)(space - at) : length;
        text_printf(out, "%.*s\n", (int)length, at);
        at += length + !!space;
    }
}

void live_append(struct live_view *view, const struct snapshot *snapshot, struct text *out)
{
    AUTO_TEXT struct text edge = {0}, body = {0}, summary = {0};
    int room = MAX(view->height - 2, 0);
    panel_append_summary(snapshot, view->width, false, &summary);
    append_cpus(view, snapshot, MAX(room - 1 - MIN(count_lines(&summary), room / 3), 1), &body);
    text_append(&body, text_string(&summary));
    append_left_out(view, snapshot->left_out, &body);
    int hidden = MAX(count_lines(&body) - room, 0);
    view->scroll = CLAMP(view->scroll, 0, hidden);

    panel_append_title(snapshot, &edge);
    text_append(out, HOME);
    append_line(view, edge.bytes, out);
    const char *line = text_string(&body);
    for (int i = 0; i < view->scroll; i++)
        line = strchr(line, '\n') + 1;
    for (int i = 0; i < room; i++) {
        text_append(out, "\r\n");
        line = append_line(view, line, out);
    }
    if (view->height < 2)
        return;
    text_truncate(&edge, 0);
    text_printf(&edge, "q quit  < > sort: %s  r reverse",
                view->order.column < 0
                    ? "CPU"
                    : snapshot->sheets[SCOPE_CPU].columns.items[view->order.column].heading);
    if (hidden)
        text_printf(&edge, "  up, down: %d more lines", hidden - view->scroll);
    text_append(out, "\r\n" ERASE_BELOW INVERSE);
    append_line(view, edge.bytes, out);
    text_append(out, NORMAL);
}

bool live_press(struct live_view *view, const struct snapshot *snapshot, const char *keys)
{
    static const struct {
        const char *keys;
        int columns, lines, pages;
    } moves[] = {
        {">", 1, 0, 0}, {"\033[C", 1, 0, 0},  {"<", -1, 0, 0},       {"\033[D", -1, 0, 0},
        {"j", 0, 1, 0}, {"\033[B", 0, 1, 0},  {"k", 0, -1, 0},       {"\033[A", 0, -1, 0},
        {" ", 0, 0, 1}, {"\033[6~", 0, 0, 1}, {"\033[5~", 0, 0, -1},
    };
    int last_column = (int)snapshot->sheets[SCOPE_CPU].columns.count - 1;
    for (; *keys && *keys != 'q'; keys++) {
        view->order.reversed ^= *keys == 'r';
        for (size_t i = 0; i < COUNT_OF(moves); i++) {
            if (!starts_with(keys, moves[i].keys))
                continue;
            view->order.column = CLAMP(view->order.column + moves[i].columns, -1, last_column);
            view->scroll += moves[i].lines + moves[i].pages * (view->height - 2);
        }
    }
    return !*keys;
}
