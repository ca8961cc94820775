/* A64 floating-point arithmetic by encoding group. */
#include "base/macros.h"
#include "isa/classify.h"

#include <stdbool.h>

/* Where an encoding keeps its precision. */
enum size_field {
    SIZE_TYPE,     /* bits 23:22: single, double, -, half */
    SIZE_BIT_22,   /* single, double */
    SIZE_ELEMENTS, /* bits 23:22: half, half, single, double */
    SIZE_SVE,      /* bits 23:22: -, half, single, double */
    SIZE_HALF,
    SIZE_BF16,
};

enum shape { SHAPE_SCALAR, SHAPE_NEON, SHAPE_SVE };

static const struct encoding {
    uint32_t mask, value;
    enum size_field size;
    enum shape shape;
} encodings[] = {
    {0xff20cc00, 0x1e200800, SIZE_TYPE, SHAPE_SCALAR},     /* fmul fdiv fadd fsub */
    {0xff20fc00, 0x1e208800, SIZE_TYPE, SHAPE_SCALAR},     /* fnmul */
    {0xff3ffc00, 0x1e21c000, SIZE_TYPE, SHAPE_SCALAR},     /* fsqrt */
    {0xff000000, 0x1f000000, SIZE_TYPE, SHAPE_SCALAR},     /* fmadd and its kin */
    {0xffbffc00, 0x7e30d800, SIZE_BIT_22, SHAPE_SCALAR},   /* faddp */
    {0xff00b400, 0x5f001000, SIZE_ELEMENTS, SHAPE_SCALAR}, /* fmla fmls, by element */
    {0xff00f400, 0x5f009000, SIZE_ELEMENTS, SHAPE_SCALAR}, /* fmul, by element */

    {0x9f20fc00, 0x0e20d400, SIZE_BIT_22, SHAPE_NEON}, /* fadd fsub faddp fabd */
    {0xbf20fc00, 0x0e20cc00, SIZE_BIT_22, SHAPE_NEON}, /* fmla fmls */
    {0x9fa0fc00, 0x0e20dc00, SIZE_BIT_22, SHAPE_NEON}, /* fmul fmulx */
    {0x9f20fc00, 0x0e20fc00, SIZE_BIT_22, SHAPE_NEON}, /* fdiv frecps frsqrts */
    {0xbfbffc00, 0x2ea1f800, SIZE_BIT_22, SHAPE_NEON}, /* fsqrt */
    {0x9f60fc00, 0x0e401400, SIZE_HALF, SHAPE_NEON},   /* the same five in half precision */
    {0xbf60fc00, 0x0e400c00, SIZE_HALF, SHAPE_NEON},
    {0x9fe0fc00, 0x0e401c00, SIZE_HALF, SHAPE_NEON},
    {0x9f60fc00, 0x0e403c00, SIZE_HALF, SHAPE_NEON},
    {0xbffffc00, 0x2ef9f800, SIZE_HALF, SHAPE_NEON},
    {0xbf00b400, 0x0f001000, SIZE_ELEMENTS, SHAPE_NEON}, /* fmla fmls, by element */
    {0xbf00f400, 0x0f009000, SIZE_ELEMENTS, SHAPE_NEON}, /* fmul, by element */
    {0xbfe0ec00, 0x2e40ec00, SIZE_BF16, SHAPE_NEON},     /* bfdot bfmmla */
    {0xbf20c400, 0x2e00c400, SIZE_SVE, SHAPE_NEON},      /* fcmla fcadd */

    {0xff200000, 0x65200000, SIZE_SVE, SHAPE_SVE},      /* fmla and its kin */
    {0xff20e000, 0x65000000, SIZE_SVE, SHAPE_SVE},      /* fadd fsub fmul, unpredicated */
    {0xff34e000, 0x65008000, SIZE_SVE, SHAPE_SVE},      /* fadd fsub fmul fsubr fabd */
    {0xff3ee000, 0x650c8000, SIZE_SVE, SHAPE_SVE},      /* fdivr fdiv */
    {0xff3ce000, 0x65188000, SIZE_SVE, SHAPE_SVE},      /* with an immediate */
    {0xff3fe000, 0x650da000, SIZE_SVE, SHAPE_SVE},      /* fsqrt */
    {0xff3fe000, 0x65002000, SIZE_SVE, SHAPE_SVE},      /* faddv */
    {0xff3fe000, 0x65182000, SIZE_SVE, SHAPE_SVE},      /* fadda */
    {0xff20f800, 0x64200000, SIZE_ELEMENTS, SHAPE_SVE}, /* fmla fmls, indexed */
    {0xff20fc00, 0x64202000, SIZE_ELEMENTS, SHAPE_SVE}, /* fmul, indexed */
    {0xff208000, 0x64000000, SIZE_SVE, SHAPE_SVE},      /* fcmla */
    {0xffe0fc00, 0x64608000, SIZE_BF16, SHAPE_SVE},     /* bfdot */
    {0xffe0fc00, 0x6460e400, SIZE_BF16, SHAPE_SVE},     /* bfmmla */
};

static const enum float_precision precisions[][4] = {
    [SIZE_TYPE] = {PRECISION_FP32, PRECISION_FP64, PRECISION_FP16, PRECISION_FP16},
    [SIZE_BIT_22] = {PRECISION_FP32, PRECISION_FP64, PRECISION_FP32, PRECISION_FP64},
    [SIZE_ELEMENTS] = {PRECISION_FP16, PRECISION_FP16, PRECISION_FP32, PRECISION_FP64},
    [SIZE_SVE] = {PRECISION_BF16, PRECISION_FP16, PRECISION_FP32, PRECISION_FP64},
    [SIZE_HALF] = {PRECISION_FP16, PRECISION_FP16, PRECISION_FP16, PRECISION_FP16},
    [SIZE_BF16] = {PRECISION_BF16, PRECISION_BF16, PRECISION_BF16, PRECISION_BF16},
};

instruction_class classify_arm64(uint32_t instruction)
{
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        const struct encoding *encoding = &encodings[i];
        if ((instruction & encoding->mask) != encoding->value)
            continue;
        enum float_width neon = instruction >> 30 & 1 ? WIDTH_128 : WIDTH_64;
        return float_class(precisions[encoding->size][instruction >> 22 & 3],
                           encoding->shape == SHAPE_SCALAR ? WIDTH_SCALAR
                           : encoding->shape == SHAPE_NEON ? neon
                                                           : WIDTH_SVE);
    }
    bool load_or_store = (instruction & 0x0a000000) == 0x08000000;
    bool sve_load_or_store = (instruction & 0x9e000000) == 0x84000000;
    return load_or_store || sve_load_or_store ? INSTRUCTION_MEMORY : INSTRUCTION_OTHER;
}
