#include "analysis/work.h"

#include "base/text.h"

#include <math.h>

const char *const precision_keys[] = {"fp64", "fp32", "fp16", "bf16", "x87"};
const char *const width_keys[] = {[WIDTH_SCALAR] = "scalar",
                                  [WIDTH_128] = "128",
                                  [WIDTH_256] = "256",
                                  [WIDTH_512] = "512",
                                  [WIDTH_TILE] = "amx"};
const char *const operation_keys[] = {"add", "multiply", "fma", "divide", "sqrt", "dot"};

void work_add(struct work *work, const struct work_item *item)
{
    work->instructions += item->instructions;
    work->bytes_loaded += item->bytes_loaded;
    work->bytes_stored += item->bytes_stored;
    work->flops += item->flops;
    work->by_precision[item->precision] += item->flops;
    work->by_width[item->width] += item->flops;
    work->by_operation[item->operation] += item->flops;
}

double work_intensity(const struct work *work)
{
    double bytes = work->bytes_loaded + work->bytes_stored;
    return bytes > 0 ? work->flops / bytes : NAN;
}

static void add_flop_columns(struct table *table, const char *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!keys[i])
            continue;
        AUTO_FREE char *key = xasprintf("flops_%s", keys[i]);
        table_add_column(table,
                         (struct column){pool_keep(&table->strings, key), NULL, COLUMN_COUNT});
    }
}

void work_add_columns(struct table *table, bool in_full)
{
    const struct column columns[] = {
        {"flops", "FLOPs", COLUMN_COUNT},
        {"intensity", in_full ? "FLOPs\nper byte" : NULL, COLUMN_REAL},
        {"instructions", in_full ? "Instructions" : NULL, COLUMN_COUNT},
        {"bytes_loaded", in_full ? "Loaded" : NULL, COLUMN_BYTES},
        {"bytes_stored", in_full ? "Stored" : NULL, COLUMN_BYTES},
    };
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        table_add_column(table, columns[i]);
    add_flop_columns(table, precision_keys, PRECISION_COUNT);
    add_flop_columns(table, width_keys, WIDTH_COUNT);
    add_flop_columns(table, operation_keys, OPERATION_COUNT);
}

void work_fill_cells(const struct work *work, struct cell cells[WORK_COLUMN_COUNT])
{
    *cells++ = cell_number(work->flops);
    *cells++ = cell_number(work_intensity(work));
    *cells++ = cell_number(work->instructions);
    *cells++ = cell_number(work->bytes_loaded);
    *cells++ = cell_number(work->bytes_stored);
    for (size_t i = 0; i < PRECISION_COUNT; i++)
        *cells++ = cell_number(work->by_precision[i]);
    for (size_t i = 0; i < WIDTH_COUNT; i++)
        if (width_keys[i])
            *cells++ = cell_number(work->by_width[i]);
    for (size_t i = 0; i < OPERATION_COUNT; i++)
        *cells++ = cell_number(work->by_operation[i]);
}
