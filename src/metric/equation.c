/* Compiles GPUPerfAPI's reverse Polish equations by running them on a stack of terms. */
#include "metric/expression.h"

#include "base/nearest.h"
#include "metric/number.h"

#include <ctype.h>
#include <string.h>

#define TERM_LIMIT 100000

struct compiler {
    const struct equation *equation;
    struct expression *expression;
    ARRAY(uint32_t) stack;
    uint32_t offset;
};

enum shape { FOLD, AVERAGE, CHOOSE, COMPARE_MAX, VECTORS, SCALAR_FIRST, SCALAR_LAST };

static const struct function {
    const char *name;
    enum shape shape;
    enum operation operation;
} functions[] = {
    {"+", FOLD, OP_ADD},
    {"-", FOLD, OP_SUBTRACT},
    {"*", FOLD, OP_MULTIPLY},
    {"/", FOLD, OP_DIVIDE_OR_ZERO},
    {"sum", FOLD, OP_ADD},
    {"min", FOLD, OP_MIN},
    {"max", FOLD, OP_MAX},
    {"avg", AVERAGE, OP_ADD},
    {"ifnotzero", CHOOSE, OP_IF},
    {"comparemax", COMPARE_MAX, OP_MAX},
    {"vecsum", VECTORS, OP_ADD},
    {"vecsub", VECTORS, OP_SUBTRACT},
    {"vecdiv", VECTORS, OP_DIVIDE_OR_ZERO},
    {"scalarsub", SCALAR_FIRST, OP_SUBTRACT},
    {"scalarmul", SCALAR_FIRST, OP_MULTIPLY},
    {"scalardiv", SCALAR_LAST, OP_DIVIDE_OR_ZERO},
};

static const char *const constants[] = {
    "num_shader_engines", "num_shader_arrays", "num_simds", "num_cus",
    "num_prim_pipes",     "su_clocks_prim",    "max_waves", "ts_freq",
};

static uint32_t convert(struct compiler *compiler, enum operation conversion, uint32_t term)
{
    if (!compiler->equation->integer)
        return term;
    return expression_add(compiler->expression, (struct term){conversion, .operands = {term}});
}

static uint32_t leaf(struct compiler *compiler, struct term term)
{
    term.offset = compiler->offset;
    return convert(compiler, OP_TO_INTEGER, expression_add(compiler->expression, term));
}

static uint32_t number(struct compiler *compiler, double value)
{
    return leaf(compiler, (struct term){OP_NUMBER, .number = value});
}

static uint32_t combine(struct compiler *compiler, enum operation operation, uint32_t a, uint32_t b)
{
    static const enum operation on_integers[] = {
        [OP_ADD] = OP_INTEGER_ADD,           [OP_SUBTRACT] = OP_INTEGER_SUBTRACT,
        [OP_MULTIPLY] = OP_INTEGER_MULTIPLY, [OP_DIVIDE_OR_ZERO] = OP_INTEGER_DIVIDE_OR_ZERO,
        [OP_MIN] = OP_INTEGER_MIN,           [OP_MAX] = OP_INTEGER_MAX,
    };
    if (compiler->equation->integer)
        operation = on_integers[operation];
    return expression_add(compiler->expression, (struct term){operation, .operands = {a, b}});
}

static uint32_t choose(struct compiler *compiler, uint32_t condition, uint32_t then,
                       uint32_t otherwise)
{
    condition = convert(compiler, OP_TO_REAL, condition);
    return expression_add(compiler->expression,
                          (struct term){OP_IF, .operands = {condition, then, otherwise}});
}

/* The largest of the values whose condition holds, or 0. Values may be negative. */
static uint32_t compare_max(struct compiler *compiler, const uint32_t *values, size_t count)
{
    uint32_t best = number(compiler, 0), any = best;
    for (size_t i = 0; i < count; i++) {
        uint32_t holds = values[count + i];
        uint32_t larger =
            choose(compiler, any, combine(compiler, OP_MAX, best, values[i]), values[i]);
        any = choose(compiler, holds, holds, any);
        best = choose(compiler, holds, larger, best);
    }
    return best;
}

/* Leaves the results at the start of the operands and gives their number. */
static size_t call(struct compiler *compiler, const struct function *function, uint32_t *terms,
                   size_t width)
{
    enum operation operation = function->operation;
    uint32_t first = terms[0];
    switch (function->shape) {
    case FOLD:
    case AVERAGE:
        for (size_t i = 1; i < width; i++)
            terms[0] = combine(compiler, operation, terms[0], terms[i]);
        if (function->shape == AVERAGE)
            terms[0] =
                combine(compiler, OP_DIVIDE_OR_ZERO, terms[0], number(compiler, (double)width));
        return 1;
    case CHOOSE:
        terms[0] = choose(compiler, terms[2], terms[1], terms[0]);
        return 1;
    case COMPARE_MAX:
        terms[0] = compare_max(compiler, terms, width);
        return 1;
    case SCALAR_FIRST:
        for (size_t i = 0; i < width; i++) {
            uint32_t other = terms[i + 1];
            /* This subtraction stops at zero. */
            if (operation == OP_SUBTRACT)
                other = combine(compiler, OP_MIN, other, first);
            terms[i] = combine(compiler, operation, first, other);
        }
        return width;
    default:
        for (size_t i = 0; i < width; i++)
            terms[i] = combine(compiler, operation, terms[i],
                               terms[function->shape == VECTORS ? width + i : width]);
        return width;
    }
}

static int compile_call(struct compiler *compiler, const struct function *function,
                        const char *token, struct error *error)
{
    const char *digits = token + strlen(function->name);
    size_t width = *digits ? MIN(strtoul(digits, NULL, 10), TERM_LIMIT) : 2;
    const size_t needs[] = {
        [FOLD] = width,
        [AVERAGE] = width,
        [CHOOSE] = 3,
        [COMPARE_MAX] = 2 * width,
        [VECTORS] = 2 * width,
        [SCALAR_FIRST] = width + 1,
        [SCALAR_LAST] = width + 1,
    };
    size_t needed = needs[function->shape], held = compiler->stack.count;
    if (!width)
        return error_set(error, EINVAL, "'%s' has a width of 0", token);
    if (needed > held || !held)
        return error_set(error, EINVAL, "'%s' needs %zu values, but the stack has %zu", token,
                         needed, held);
    size_t base = held - needed;
    compiler->stack.count = base + call(compiler, function, compiler->stack.items + base, width);
    return 0;
}

static void push_input(struct compiler *compiler, size_t index)
{
    const char *name = compiler->equation->inputs[index].name;
    ARRAY_PUSH(compiler->stack, leaf(compiler, (struct term){OP_EVENT, .name = name}));
}

static int compile_indices(struct compiler *compiler, const char *token, struct error *error)
{
    char *end;
    size_t first = strtoul(token, &end, 10), last = first, count = compiler->equation->input_count;
    if (starts_with(end, "..") && isdigit((unsigned char)end[2]))
        last = strtoul(end + 2, &end, 10);
    if (*end || last < first)
        return error_set(error, EINVAL, "'%s' is no index or range; a constant is written (%s)",
                         token, token);
    if (last >= count)
        return error_set(error, EINVAL, "counter index %zu is out of range: %zu are listed", last,
                         count);
    for (size_t index = first; index <= last; index++)
        push_input(compiler, index);
    return 0;
}

static bool calls(const char *token, const struct function *function)
{
    size_t length = strlen(function->name);
    if (strncasecmp(token, function->name, length) != 0)
        return false;
    bool has_width = length > 1 && function->shape != CHOOSE;
    return !token[length + (has_width ? strspn(token + length, "0123456789") : 0)];
}

static int refuse_word(const struct equation *equation, const char *token, struct error *error)
{
    struct nearest nearest = {.typed = token};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        nearest_consider(&nearest, functions[i].name);
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        nearest_consider(&nearest, constants[i]);
    for (size_t i = 0; i < equation->input_count; i++)
        nearest_consider(&nearest, equation->inputs[i].pattern);
    AUTO_TEXT struct text hint = {0};
    nearest_suggest(&nearest, &hint);
    return error_set(error, EINVAL, "'%.100s' is no operation, constant or listed counter%s", token,
                     text_string(&hint));
}

static int compile_token(struct compiler *compiler, const char *token, struct error *error)
{
    const struct equation *equation = compiler->equation;
    if (*token == '(') {
        const char *end;
        double value = parse_real(token + 1, &end);
        if (end == token + 1 || !equals(end, ")") || !isfinite(value))
            return error_set(error, EINVAL, "'%.100s' is not a constant such as (100)", token);
        ARRAY_PUSH(compiler->stack, number(compiler, value));
        return 0;
    }
    if (isdigit((unsigned char)*token))
        return compile_indices(compiler, token, error);
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (calls(token, &functions[i]))
            return compile_call(compiler, &functions[i], token, error);
    size_t held = compiler->stack.count;
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (strcasecmp(token, constants[i]) == 0)
            ARRAY_PUSH(compiler->stack,
                       leaf(compiler, (struct term){OP_CONSTANT, .name = constants[i]}));
    for (size_t i = 0; i < equation->input_count; i++)
        if (strcasecmp(token, equation->inputs[i].pattern) == 0 ||
            strcasecmp(token, equation->inputs[i].name) == 0)
            push_input(compiler, i);
    return compiler->stack.count > held ? 0 : refuse_word(equation, token, error);
}

static int compile(struct compiler *compiler, struct error *error)
{
    static const char separators[] = ", \t";
    const char *text = compiler->equation->text;
    if (strlen(text) > EXPRESSION_LENGTH_LIMIT)
        return error_set(error, EINVAL, "longer than the limit of %zu bytes",
                         EXPRESSION_LENGTH_LIMIT);
    for (const char *at = text; *(at += strspn(at, separators)); at += strcspn(at, separators)) {
        compiler->offset = (uint32_t)(at - text);
        AUTO_FREE char *token = xstrndup(at, strcspn(at, separators));
        int result = compile_token(compiler, token, error);
        if (result < 0)
            return result;
        if (compiler->expression->terms.count > TERM_LIMIT)
            return error_set(error, EINVAL, "expands to more than the limit of %d terms",
                             TERM_LIMIT);
    }
    if (compiler->stack.count != 1)
        return error_set(error, EINVAL, "the equation leaves %zu values instead of one",
                         compiler->stack.count);
    convert(compiler, OP_TO_REAL, compiler->stack.items[0]);
    return 0;
}

int equation_parse(const struct equation *equation, struct expression *expression, size_t *fault,
                   struct error *error)
{
    struct compiler compiler = {equation, .expression = expression};
    int result = compile(&compiler, error);
    *fault = compiler.offset;
    ARRAY_FREE(compiler.stack);
    return result;
}
