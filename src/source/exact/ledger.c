#include "source/exact/ledger.h"

static size_t row_of(struct ledger *ledger, uint32_t function, uint32_t location, uint32_t kind)
{
    /* A location has only one function. */
    uint64_t key = map_pair(location ?: function, kind << 1 | (location != 0));
    if (ledger->rows.count && key == ledger->last_key)
        return ledger->last_row;
    if (!map_get(&ledger->rows, key)) {
        ARRAY_PUSH(ledger->functions, function);
        ARRAY_PUSH(ledger->locations, location);
        ARRAY_PUSH(ledger->kinds, kind);
        ARRAY_PUSH(ledger->instructions, 0);
        ARRAY_PUSH(ledger->flops, 0);
        ARRAY_PUSH(ledger->bytes_loaded, 0);
        ARRAY_PUSH(ledger->bytes_stored, 0);
        map_put(&ledger->rows, key, ledger->kinds.count);
    }
    ledger->last_key = key;
    return ledger->last_row = map_get(&ledger->rows, key) - 1;
}

/* It wraps, since a job that scribbles on its counters can make them anything. */
static void add_product(int64_t *sum, int64_t steps, unsigned each)
{
    *sum = (int64_t)((uint64_t)*sum + (uint64_t)steps * each);
}

void ledger_add(struct ledger *ledger, uint32_t function, uint32_t location,
                const struct tally *tally, int64_t steps, bool are_units)
{
    size_t row = row_of(ledger, function, location, tally->class | tally->operation << 8);
    add_product(&ledger->instructions.items[row], steps, !are_units);
    if (are_units == !!(tally->per_unit & FLOPS_PER_UNIT))
        add_product(&ledger->flops.items[row], steps, tally->flops);
    if (are_units == !!(tally->per_unit & BYTES_PER_UNIT)) {
        add_product(&ledger->bytes_loaded.items[row], steps, tally->loaded);
        add_product(&ledger->bytes_stored.items[row], steps, tally->stored);
    }
}

void ledger_write(struct ledger *ledger, struct record_writer *writer, uint32_t process,
                  uint32_t image)
{
    Rec__Work record = REC__WORK__INIT;
    record.process = process;
    record.image = image;
    RECORD_LIST(record, functions, ledger->functions);
    RECORD_LIST(record, locations, ledger->locations);
    RECORD_LIST(record, kinds, ledger->kinds);
    RECORD_LIST(record, instructions, ledger->instructions);
    RECORD_LIST(record, flops, ledger->flops);
    RECORD_LIST(record, bytes_loaded, ledger->bytes_loaded);
    RECORD_LIST(record, bytes_stored, ledger->bytes_stored);
    if (ledger->rows.count)
        record_write(writer, &record.base);
}

void ledger_free(struct ledger *ledger)
{
    map_free(&ledger->rows);
    ARRAY_FREE(ledger->functions);
    ARRAY_FREE(ledger->locations);
    ARRAY_FREE(ledger->kinds);
    ARRAY_FREE(ledger->instructions);
    ARRAY_FREE(ledger->flops);
    ARRAY_FREE(ledger->bytes_loaded);
    ARRAY_FREE(ledger->bytes_stored);
}
