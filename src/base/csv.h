/* Reads CSV as programs write it and as spreadsheets save it again. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

struct csv {
    const char *path;
    struct text content;
    char *next, separator;
    size_t line;
    ARRAY(char *) headings, fields;
    bool ends_mid_row; /* the file stops inside its last row, which was left out */
};

/* Finds the row of headings: the first that has `heading`, in any letter case. Close the file
 * whatever the result. */
int csv_open(struct csv *csv, const char *path, const char *heading, struct error *error);
void csv_close(struct csv *csv);
/* The column with that heading, or -1. */
int csv_column(const struct csv *csv, const char *heading);

/* Moves to the next row that is not blank, a # comment or the headings again. Gives 1, or 0 at the
 * end. */
int csv_next(struct csv *csv, struct error *error);
/* "" for column -1. */
const char *csv_text(const struct csv *csv, int column);
/* NaN for an empty field or "nan". Digits may be grouped. `whole` says that the column has no
 * fractions, which settles what 1,234 means. */
int csv_number(const struct csv *csv, int column, bool whole, double *number, struct error *error);
