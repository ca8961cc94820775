/* Sorts instructions into the classes of the time profile. Runs store these numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum instruction_kind {
    INSTRUCTION_UNKNOWN,
    INSTRUCTION_OTHER,
    INSTRUCTION_MEMORY, /* any load or store that does no floating-point arithmetic */
    INSTRUCTION_FLOAT,  /* floating-point arithmetic, with or without a memory operand */
};

enum float_precision {
    PRECISION_FP64,
    PRECISION_FP32,
    PRECISION_FP16,
    PRECISION_BF16,
    PRECISION_X87
};
enum float_width { WIDTH_SCALAR, WIDTH_64, WIDTH_128, WIDTH_256, WIDTH_512, WIDTH_SVE, WIDTH_TILE };

/* A class is a kind in bits 0-1 and, for INSTRUCTION_FLOAT, a precision in bits 2-4 and a width in
 * bits 5-7. */
typedef uint8_t instruction_class;
#define INSTRUCTION_CLASS_COUNT 256

static inline instruction_class float_class(enum float_precision precision, enum float_width width)
{
    return (instruction_class)(INSTRUCTION_FLOAT | precision << 2 | width << 5);
}

static inline enum instruction_kind class_kind(instruction_class class)
{
    return class & 3;
}

static inline enum float_precision class_precision(instruction_class class)
{
    return class >> 2 & 7;
}

static inline enum float_width class_width(instruction_class class)
{
    return class >> 5;
}

instruction_class classify_arm64(uint32_t instruction);
/* For the architecture that this was built for. */
instruction_class classify_instruction(const uint8_t *bytes, size_t size);

/* An interrupt is taken once the instruction that held the CPU up has finished, so a sample's
 * address is that of the next one. This classifies the last instruction of `bytes`, which are the
 * function's code just before a sampled address and may start in the middle of an instruction. */
instruction_class classify_last_instruction(const uint8_t *bytes, size_t size);
#define CLASSIFY_LOOK_BACK 64
