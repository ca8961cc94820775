/* A formula as either language gives it, with its names not yet looked up. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "metric/operation.h"

#define EXPRESSION_LENGTH_LIMIT (64 * KIB)
#define EXPRESSION_NESTING_LIMIT 200

struct term {
    enum operation operation;
    uint32_t operands[3]; /* earlier terms */
    uint32_t offset;      /* in the formula's text */
    double number;
    const char *name;
};

/* Operands come before their users, and the last term is the result. */
struct expression {
    ARRAY(struct term) terms;
};

static inline uint32_t expression_add(struct expression *expression, struct term term)
{
    ARRAY_PUSH(expression->terms, term);
    return (uint32_t)expression->terms.count - 1;
}

/* On failure both parsers give the offset of the fault. The caller frees the terms either way. */

/* perf's infix language. Names are kept in the pool. */
int expression_parse(const char *text, struct pool *names, struct expression *expression,
                     size_t *fault, struct error *error);

/* The hardware counters that an equation of GPUPerfAPI's refers to by position or by name. */
struct equation_input {
    const char *name;    /* "SPI0_BUSY" */
    const char *pattern; /* "SPI*_BUSY" */
};

struct equation {
    const char *text;
    const struct equation_input *inputs;
    size_t input_count;
    bool integer;
};

/* GPUPerfAPI's reverse Polish language. */
int equation_parse(const struct equation *equation, struct expression *expression, size_t *fault,
                   struct error *error);
