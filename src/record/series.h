/* Writes time series. Readers draw any layout, so a new one needs no change to them. */
#pragma once

#include "record/writer.h"

#define SERIES_MISSING INT64_MIN

#define SERIES_LEVEL REC__LAYOUT__COLUMN__KIND__LEVEL
#define SERIES_COUNTER REC__LAYOUT__COLUMN__KIND__COUNTER
#define SERIES_MEAN REC__LAYOUT__COLUMN__KIND__MEAN

struct series_column {
    const char *name, *unit;
    Rec__Layout__Column__Kind kind;
    double scale;
};

struct series_layout {
    const char *name;
    Rec__Layout__Scope scope;
    const struct series_column *columns;
    size_t column_count;
    uint32_t number; /* 0 until written */
};

/* A zeroed one has no points yet. */
struct series {
    uint32_t number;
    int64_t last_time_us;
    int64_t *last_values;
};

/* Writes a point, and before it the layout and the series if they are new. */
void series_append(struct record_writer *writer, struct series_layout *layout,
                   struct series *series, uint32_t owner, int64_t clock_time,
                   const int64_t *values);
void series_free(struct series *series);
