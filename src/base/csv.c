#include "base/csv.h"

#include "base/file.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define SIZE_LIMIT (1024 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DIGITS "0123456789"

static char *next_line(struct csv *csv)
{
    char *line = csv->next;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    csv->ends_mid_row = !*end;
    csv->next = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
    *end = '\0';
    csv->line++;
    return line;
}

/* In place, without quotes and the spaces around each field. Gives whether any has content. */
static bool split(struct csv *csv, char *line)
{
    bool any = false;
    csv->fields.count = 0;
    for (bool more = true; more; line++) {
        line += strspn(line, " ");
        char *field = *ARRAY_PUSH(csv->fields, line), *kept = line;
        for (bool quoted = false; *line && (quoted || *line != csv->separator); line++) {
            if (*line != '"' || (quoted && line[1] == '"' && line++))
                *kept++ = *line;
            else
                quoted = !quoted;
        }
        more = *line;
        while (kept > field && isspace((unsigned char)kept[-1]))
            kept--;
        *kept = '\0';
        any |= *field != '\0';
    }
    return any;
}

int csv_open(struct csv *csv, const char *path, const char *heading, struct error *error)
{
    *csv = (struct csv){.path = path};
    int result = file_read(path, SIZE_LIMIT, &csv->content, error);
    if (result < 0)
        return result;
    csv->next = (char *)text_string(&csv->content);
    if (strlen(csv->next) < csv->content.length)
        return error_set(error, EINVAL, "%s is not UTF-8 text; save it as CSV in UTF-8", path);
    csv->next += starts_with(csv->next, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    for (char *line; (line = next_line(csv));) {
        if (!strcasestr(line, heading))
            continue;
        csv->separator = *(strpbrk(line, ",;\t|") ?: ",");
        split(csv, line);
        csv->headings.count = 0;
        ARRAY_FOR_EACH(field, csv->fields)
            ARRAY_PUSH(csv->headings, *field);
        while (csv->headings.count && !*csv->headings.items[csv->headings.count - 1])
            csv->headings.count--;
        if (csv_column(csv, heading) >= 0)
            return 0;
    }
    return error_set(error, ENOMSG, "%s has no column %s", path, heading);
}

void csv_close(struct csv *csv)
{
    text_free(&csv->content);
    ARRAY_FREE(csv->headings);
    ARRAY_FREE(csv->fields);
}

int csv_column(const struct csv *csv, const char *heading)
{
    for (size_t i = 0; i < csv->headings.count; i++)
        if (strcasecmp(csv->headings.items[i], heading) == 0)
            return (int)i;
    return -1;
}

int csv_next(struct csv *csv, struct error *error)
{
    for (char *line; (line = next_line(csv));) {
        if (!split(csv, line) || *csv->fields.items[0] == '#' ||
            (*csv->fields.items[0] &&
             strcasecmp(csv->fields.items[0], csv->headings.items[0]) == 0))
            continue;
        while (csv->fields.count > csv->headings.count &&
               !*csv->fields.items[csv->fields.count - 1])
            csv->fields.count--;
        if (csv->ends_mid_row && csv->fields.count < csv->headings.count)
            return 0;
        csv->ends_mid_row = false;
        return csv->fields.count == csv->headings.count
                   ? 1
                   : error_set(error, EINVAL,
                               "%s:%zu: the row has %zu fields, and the headings %zu", csv->path,
                               csv->line, csv->fields.count, csv->headings.count);
    }
    csv->ends_mid_row = false;
    return 0;
}

const char *csv_text(const struct csv *csv, int column)
{
    return column < 0 ? "" : csv->fields.items[column];
}

/* The size of a mark that three digits follow, as in 1,234 or 1 234; else 0. */
static size_t group_mark_at(const char *text)
{
    static const char *const marks[] = {",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (starts_with(text, marks[i]) && strspn(text + strlen(marks[i]), DIGITS) == 3)
            return strlen(marks[i]);
    return 0;
}

int csv_number(const struct csv *csv, int column, bool whole, double *number, struct error *error)
{
    const char *text = csv_text(csv, column);
    const char *last_mark = NULL;
    for (const char *at = text; (at = strpbrk(at, ",.")); at++)
        last_mark = at;
    /* The last mark starts the fraction, unless it is repeated or is a comma that cannot. */
    bool has_fraction = last_mark && strchr(text, *last_mark) == last_mark &&
                        !(group_mark_at(last_mark) && !strpbrk(text, "eE") &&
                          (whole ? strpbrk(text, ",.") == last_mark && *text != '0'
                                 : *last_mark == ',' && csv->separator == ','));
    AUTO_TEXT struct text plain = {0};
    for (const char *at = text; *at; at++) {
        if (has_fraction && at == last_mark)
            text_append(&plain, ".");
        else if (at > text && group_mark_at(at))
            at += group_mark_at(at) - 1;
        else
            text_append_bytes(&plain, at, 1);
    }
    char *end = NULL;
    *number = plain.length ? strtod(plain.bytes, &end) : NAN;
    if ((end && *end) || *number < 0 || isinf(*number))
        return error_set(error, EINVAL, "%s:%zu: %s is \"%.40s\", not a number of zero or more",
                         csv->path, csv->line, csv->headings.items[column], text);
    return 0;
}
