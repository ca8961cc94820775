/* Exactly counted work, and the columns that show it in any table. */
#pragma once

#include "isa/tally.h"
#include "table/table.h"

#define PRECISION_COUNT (PRECISION_X87 + 1)
#define WIDTH_COUNT (WIDTH_TILE + 1)

struct work {
    double instructions, bytes_loaded, bytes_stored, flops;
    double by_precision[PRECISION_COUNT], by_width[WIDTH_COUNT], by_operation[OPERATION_COUNT];
};

/* Work whose FLOPs are all of one kind. */
struct work_item {
    enum float_precision precision;
    enum float_width width;
    enum float_operation operation;
    double instructions, flops, bytes_loaded, bytes_stored;
};

/* As in metrics' names and columns' keys. NULL for a width that x86-64 lacks. */
extern const char *const precision_keys[PRECISION_COUNT],
    *const width_keys[WIDTH_COUNT], *const operation_keys[OPERATION_COUNT];

void work_add(struct work *work, const struct work_item *item);
/* FLOPs for each byte loaded or stored; NaN without any. */
double work_intensity(const struct work *work);

#define WORK_COLUMN_COUNT 21
/* `in_full`: text shows more than the FLOPs. */
void work_add_columns(struct table *table, bool in_full);
void work_fill_cells(const struct work *work, struct cell cells[WORK_COLUMN_COUNT]);
