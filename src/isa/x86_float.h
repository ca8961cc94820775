/* Which x86-64 instructions are floating-point arithmetic, and on what. */
#pragma once

#include "isa/tally.h"

#include <Zydis/Zydis.h>
#include <stdbool.h>

struct float_instruction {
    enum float_operation operation;
    enum float_precision precision;
    enum float_width width;
};

/* Compares, min, max, conversions, moves and bitwise operations are not arithmetic. */
bool x86_float_describe(const ZydisDecodedInstruction *instruction,
                        struct float_instruction *described);
