#include "monitor/view/formats.h"

#include "base/clock.h"
#include "monitor/view/decimal.h"

static const char *keep_and_clear(struct fixed_text *fixed, struct text *text)
{
    const char *kept = pool_keep(&fixed->strings, text_string(text));
    text_truncate(text, 0);
    return kept;
}

void fixed_text_prepare(struct fixed_text *fixed, const struct snapshot *snapshot,
                        row_describer *describe_row, column_describer *describe_column)
{
    AUTO_TEXT struct text text = {0};
    for (enum scope scope = 0; scope < SCOPES && !fixed->rows[scope]; scope++) {
        const struct sheet *sheet = &snapshot->sheets[scope];
        fixed->rows[scope] = xcalloc(sheet->rows.count + 1, sizeof *fixed->rows[scope]);
        fixed->columns[scope] = xcalloc(sheet->columns.count + 1, sizeof *fixed->columns[scope]);
        for (size_t i = 0; i < sheet->rows.count; i++) {
            describe_row(snapshot, scope, &sheet->rows.items[i], &text);
            fixed->rows[scope][i] = keep_and_clear(fixed, &text);
        }
        for (size_t i = 0; i < sheet->columns.count; i++) {
            describe_column(scope, &sheet->columns.items[i], &text);
            fixed->columns[scope][i] = keep_and_clear(fixed, &text);
        }
    }
}

void fixed_text_free(struct fixed_text *fixed)
{
    for (enum scope scope = 0; scope < SCOPES; scope++) {
        free(fixed->rows[scope]);
        free(fixed->columns[scope]);
    }
    pool_free(&fixed->strings);
    map_free(&fixed->reasons);
}

void append_date_and_time(const struct snapshot *snapshot, char separator, struct text *out)
{
    struct tm local = {0};
    localtime_r(&(time_t){snapshot->wall_time / SECOND}, &local);
    text_printf(out, "%d-%02d-%02d%c%02d:%02d:%02d.%03d", 1900 + local.tm_year, 1 + local.tm_mon,
                local.tm_mday, separator, local.tm_hour, local.tm_min, local.tm_sec,
                (int)(snapshot->wall_time % SECOND / MILLISECOND));
}

void append_timestamp(const struct snapshot *snapshot, struct text *out)
{
    char digits[DECIMAL_SIZE];
    text_append_bytes(out, digits, decimal_fixed(digits, to_seconds(snapshot->wall_time), 6));
}
