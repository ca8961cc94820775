/* Adds up work by place and by kind of FLOP, and writes it as one Work record. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "isa/tally.h"
#include "record/writer.h"

#include <stdbool.h>

/* A zeroed one is empty. */
struct ledger {
    struct map rows;
    uint64_t last_key;
    size_t last_row;
    ARRAY(uint32_t) functions, locations, kinds;
    ARRAY(int64_t) instructions, flops, bytes_loaded, bytes_stored;
};

/* `steps` are executions of the instruction, or else its units. */
void ledger_add(struct ledger *ledger, uint32_t function, uint32_t location,
                const struct tally *tally, int64_t steps, bool are_units);
void ledger_free(struct ledger *ledger);
/* `image` is as in the record. */
void ledger_write(struct ledger *ledger, struct record_writer *writer, uint32_t process,
                  uint32_t image);
