/* The FLOPs and memory traffic of an x86-64 instruction. */
#pragma once

#include "isa/x86_float.h"

/* Where the number of units is found at run time. */
enum unit_source {
    UNITS_NONE,
    UNITS_MASK,     /* the low `lanes` bits of mask register `registers[0]` */
    UNITS_SIGNS_32, /* the signs of `lanes` elements of vector register `registers[0]` */
    UNITS_SIGNS_64,
    UNITS_REPEATS,      /* how far rcx goes down */
    UNITS_TILE_BYTES,   /* the size of tile `registers[0]` */
    UNITS_TILE_PRODUCT, /* the FLOPs of a product into `registers[0]` from `registers[1]` */
};

struct units {
    enum unit_source source;
    uint8_t lanes;
    uint8_t registers[2];
};

/* `operands` includes the hidden ones. */
void x86_tally(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands,
               struct tally *tally, struct units *units);
