/* A snapshot for programs to read. Each function appends to `out`. */
#pragma once

#include "monitor/sheet.h"

/* pcm's CSV: two header rows, then one row for each interval. A zeroed one has not begun. */
struct pcm_csv {
    bool semicolons; /* as pcm wrote it until 2019 */
    ARRAY(struct csv_field) fields;
};

void csv_append(struct pcm_csv *csv, const struct snapshot *snapshot, struct text *out);
void csv_free(struct pcm_csv *csv);

/* Text that is the same in every interval, made at the first. A zeroed one is empty. */
struct fixed_text {
    struct pool strings;
    const char **rows[SCOPES], **columns[SCOPES];
    struct map reasons; /* from the evaluator's to their quoted forms */
};

/* An object for each row. */
void json_lines_append(struct fixed_text *fixed, const struct snapshot *snapshot, struct text *out);
/* Prometheus's text format: a gauge for each scope and column. */
void prometheus_append(struct fixed_text *fixed, const struct snapshot *snapshot, struct text *out);

typedef void row_describer(const struct snapshot *snapshot, enum scope scope,
                           const struct sheet_row *row, struct text *out);
typedef void column_describer(enum scope scope, const struct sheet_column *column,
                              struct text *out);
void fixed_text_prepare(struct fixed_text *fixed, const struct snapshot *snapshot,
                        row_describer *describe_row, column_describer *describe_column);
void fixed_text_free(struct fixed_text *fixed);

/* The local date, the separator, and the time of day to a millisecond. */
void append_date_and_time(const struct snapshot *snapshot, char separator, struct text *out);
/* Seconds since 1970, to a microsecond. */
void append_timestamp(const struct snapshot *snapshot, struct text *out);
