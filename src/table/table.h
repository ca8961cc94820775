/* A typed table. Its columns say enough for any renderer to draw it. */
#pragma once

#include "base/array.h"
#include "base/pool.h"

enum column_type {
    COLUMN_TEXT,
    COLUMN_NAME,  /* text that may be shortened at its end to fit */
    COLUMN_PATH,  /* text that may be shortened at its start */
    COLUMN_FLAG,  /* 1 or 0 */
    COLUMN_DEPTH, /* in a tree; where rows are drawn as lines, it indents the next column */
    COLUMN_ID,    /* an integer that is not a quantity */
    COLUMN_COUNT,
    COLUMN_BYTES,
    COLUMN_SECONDS,
    COLUMN_PERCENT,
    COLUMN_REAL,
};

struct column {
    const char *key;     /* in JSON and CSV */
    const char *heading; /* NULL: left out where space is short. A newline breaks it in two. */
    enum column_type type;
};

/* A zeroed cell has no value, which is not the same as zero. */
struct cell {
    bool present;
    union {
        const char *text;
        double number;
    };
};

struct table {
    const char *name, *title;
    const char *note; /* how to read it, or why it is empty; may be NULL */
    ARRAY(struct column) columns;
    ARRAY(struct cell) cells;
    ARRAY(bool) featured; /* by row: worth a place in a short report */
    bool in_summary;      /* drawn in the short report even with no featured rows, for its note */
    bool missing_is_nan;  /* in CSV, for readers that take no empty field */
    struct pool strings;
};

struct table *table_new(const char *name, const char *title, const struct column *columns,
                        size_t column_count);
void table_free(struct table *table);

void table_add_column(struct table *table, struct column column);
void table_set_note(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* Takes one cell for each column. Text is copied, and made valid UTF-8. */
void table_add_row(struct table *table, bool featured, const struct cell *cells);

/* For a table that is drawn as it grows. */
static inline void table_drop_rows(struct table *table)
{
    table->cells.count = table->featured.count = 0;
}

void table_set_row(struct table *table, size_t row, const struct cell *cells);

static inline size_t table_row_count(const struct table *table)
{
    return table->featured.count;
}

static inline const struct cell *table_row(const struct table *table, size_t row)
{
    return &table->cells.items[row * table->columns.count];
}

static inline bool column_is_text(const struct column *column)
{
    return column->type <= COLUMN_PATH;
}

static inline bool column_is_integer(const struct column *column)
{
    return column->type >= COLUMN_FLAG && column->type <= COLUMN_BYTES;
}

/* NULL gives no value. */
static inline struct cell cell_text(const char *text)
{
    return (struct cell){.present = text != NULL, .text = text};
}

/* NaN gives no value. */
static inline struct cell cell_number(double number)
{
    return (struct cell){.present = __builtin_isfinite(number), .number = number};
}

static inline struct cell cell_if(bool condition, double number)
{
    return condition ? cell_number(number) : (struct cell){0};
}
