/* One interval's values: a sheet of rows and columns for each scope. The rows and columns never
 * change, so a view can prepare its text once. */
#pragma once

#include "metric/evaluator.h"
#include "monitor/columns.h"

struct sheet_column {
    const struct column_spec *spec;
    const struct metric *metric;
    const char *heading;
    const char *idle_state; /* its name, in letters and digits; NULL for other columns */
};

struct sheet_row {
    int id, socket, core;     /* -1 where it has none */
    const char *model, *uuid; /* a GPU's, in any bytes */
    bool hidden;              /* not asked for, but part of the sums */
    bool offline;             /* for some of the interval */
};

struct sheet {
    ARRAY(struct sheet_row) rows;
    ARRAY(struct sheet_column) columns; /* none if the scope is not shown */
    struct value *values;
};

struct snapshot {
    struct sheet sheets[SCOPES];
    const char *cpu_model;
    const char *link_name; /* "QPI" or "UPI" */
    int cores;
    bool pcm_columns_only;
    int64_t wall_time; /* at the end of the interval, in nanoseconds since 1970 */
    double seconds;
    /* Which columns were left out, why, and how to get them; or "". */
    const char *left_out;
};

static inline const struct value *sheet_values(const struct sheet *sheet,
                                               const struct sheet_row *row)
{
    return &sheet->values[(size_t)(row - sheet->rows.items) * sheet->columns.count];
}

/* The position of the column, or -1. */
static inline int sheet_find(const struct sheet *sheet, const struct column_spec *spec)
{
    for (size_t i = 0; i < sheet->columns.count; i++)
        if (sheet->columns.items[i].spec == spec)
            return (int)i;
    return -1;
}

#define SHEET_FOR_EACH_SHOWN(row, sheet)                                                           \
    ARRAY_FOR_EACH(row, (sheet)->rows)                                                             \
        if ((sheet)->columns.count && !(row)->hidden)
