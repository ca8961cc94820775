/* The work of one instruction, as exact counting stores it. docs/exact.md defines a FLOP. */
#pragma once

#include "isa/classify.h"

/* Runs store these numbers. */
enum float_operation {
    OPERATION_ADD,
    OPERATION_MULTIPLY,
    OPERATION_FMA,
    OPERATION_DIVIDE,
    OPERATION_SQUARE_ROOT,
    OPERATION_DOT_PRODUCT,
    OPERATION_COUNT
};

/* Which amounts are for each unit that only the run can count: an active lane, a repetition of a
 * string instruction, or an element of a tile. The others are for each execution. */
enum { FLOPS_PER_UNIT = 1, BYTES_PER_UNIT = 2 };

struct tally {
    instruction_class class; /* set only if there are FLOPs */
    uint8_t operation;
    uint8_t flops;
    uint8_t per_unit;
    uint16_t loaded, stored;
};
