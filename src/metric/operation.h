/* The operations that both metric languages compile to. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* In order of the number of operands. */
enum operation {
    OP_NUMBER,
    /* Only in expressions, where they carry a name. */
    OP_NAME,
    OP_EVENT,
    OP_CONSTANT,
    OP_HAS_EVENT,
    OP_SOURCE_COUNT,
    OP_CPU_MATCHES,
    /* Only in graphs, where names have been looked up. */
    OP_COUNTER,
    OP_ABSENT,      /* work that this hardware cannot do: it drops out of a sum */
    OP_UNAVAILABLE, /* work that it may do but cannot count */
    OP_BROKEN,      /* a fault in a definition */

    OP_ESTIMATE,
    OP_NEGATE,
    OP_TO_INTEGER,
    OP_TO_REAL,

    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_DIVIDE_OR_ZERO,
    OP_REMAINDER,
    OP_MIN,
    OP_MAX,
    OP_LESS,
    OP_GREATER,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_INTEGER_ADD,
    OP_INTEGER_SUBTRACT,
    OP_INTEGER_MULTIPLY,
    OP_INTEGER_DIVIDE_OR_ZERO,
    OP_INTEGER_MIN,
    OP_INTEGER_MAX,

    OP_IF, /* condition, then, else */
};

/* Real, except between OP_TO_INTEGER and OP_TO_REAL. */
union operand {
    double real;
    uint64_t integer;
};

static inline int operand_count(enum operation operation)
{
    return operation == OP_IF ? 3 : operation >= OP_ADD ? 2 : operation >= OP_ESTIMATE;
}

static inline double truncated_remainder(double a, double b)
{
    return fmod(trunc(a), trunc(b));
}

static inline uint64_t to_wrapping_integer(double value)
{
    if (!(fabs(value) < 0x1p64))
        return 0;
    return value < 0 ? -(uint64_t)-value : (uint64_t)value;
}

static inline double compared(bool holds, double a, double b)
{
    return isunordered(a, b) ? NAN : holds;
}

/* For operations with one or two operands. NaN behaves as it does in perf. */
__attribute__((always_inline)) static inline union operand apply(enum operation operation,
                                                                 union operand a, union operand b)
{
    switch (operation) {
    case OP_NEGATE:
        return (union operand){-a.real};
    case OP_TO_INTEGER:
        return (union operand){.integer = to_wrapping_integer(a.real)};
    case OP_TO_REAL:
        return (union operand){(double)a.integer};
    case OP_ADD:
        return (union operand){a.real + b.real};
    case OP_SUBTRACT:
        return (union operand){a.real - b.real};
    case OP_MULTIPLY:
        return (union operand){a.real * b.real};
    /* Without dividing by zero, which traps in programs that ask for it. */
    case OP_DIVIDE:
        return (union operand){a.real / (b.real == 0 ? NAN : b.real)};
    case OP_DIVIDE_OR_ZERO:
        return (union operand){b.real == 0 ? 0 : a.real / b.real};
    case OP_REMAINDER:
        return (union operand){truncated_remainder(a.real, b.real)};
    case OP_MIN:
        return isless(a.real, b.real) ? a : b;
    case OP_MAX:
        return isgreater(a.real, b.real) ? a : b;
    case OP_LESS:
        return (union operand){compared(isless(a.real, b.real), a.real, b.real)};
    case OP_GREATER:
        return (union operand){compared(isgreater(a.real, b.real), a.real, b.real)};
    case OP_AND:
        return (union operand){a.real != 0 && b.real != 0};
    case OP_OR:
        return (union operand){a.real != 0 || b.real != 0};
    case OP_XOR:
        return (union operand){(a.real != 0) != (b.real != 0)};
    case OP_INTEGER_ADD:
        return (union operand){.integer = a.integer + b.integer};
    case OP_INTEGER_SUBTRACT:
        return (union operand){.integer = a.integer - b.integer};
    case OP_INTEGER_MULTIPLY:
        return (union operand){.integer = a.integer * b.integer};
    case OP_INTEGER_DIVIDE_OR_ZERO:
        return (union operand){.integer = b.integer ? a.integer / b.integer : 0};
    case OP_INTEGER_MIN:
        return a.integer < b.integer ? a : b;
    case OP_INTEGER_MAX:
        return a.integer > b.integer ? a : b;
    default:
        return a;
    }
}
