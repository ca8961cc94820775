/* Parses perf's metric expressions by precedence climbing. */
#include "metric/expression.h"

#include "base/nearest.h"
#include "metric/generic_events.h"
#include "metric/number.h"

#include <ctype.h>
#include <string.h>

struct parser {
    const char *text, *at;
    struct pool *names;
    struct expression *expression;
    int depth;
    const char *fault;
    struct error *error;
};

/* The first fault is kept. Parsing then runs into the end of an empty text, so that callers need
 * not check. */
#define FAIL(parser, where, ...)                                                                   \
    ((parser)->fault ? 0U                                                                          \
                     : (error_describe((parser)->error, 0, __VA_ARGS__),                           \
                        (parser)->fault = (where), (parser)->at = "", 0U))

static const struct {
    char symbol;
    int precedence;
    enum operation operation;
} operators[] = {
    {'|', 1, OP_OR},      {'^', 2, OP_XOR},       {'&', 3, OP_AND},      {'<', 4, OP_LESS},
    {'>', 4, OP_GREATER}, {'+', 5, OP_ADD},       {'-', 5, OP_SUBTRACT}, {'*', 6, OP_MULTIPLY},
    {'/', 6, OP_DIVIDE},  {'%', 6, OP_REMAINDER},
};

static const struct {
    const char *name;
    enum operation operation;
} functions[] = {
    {"d_ratio", OP_DIVIDE_OR_ZERO},
    {"min", OP_MIN},
    {"max", OP_MAX},
    {"has_event", OP_HAS_EVENT},
    {"source_count", OP_SOURCE_COUNT},
    {"strcmp_cpuid_str", OP_CPU_MATCHES},
    {"aggr_nr", OP_CONSTANT},
};

static uint32_t parse_conditional(struct parser *parser);

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
    return *parser->at;
}

static size_t word_length(const char *word)
{
    const char *at = word;
    for (;;) {
        if (at[0] == '\\' && at[1] && strchr("-,=", at[1]))
            at += 2;
        else if (*at && !(*at & 0x80) && (isalnum(*at) || strchr("_.:@?", *at)))
            at++;
        else
            return at - word;
    }
}

/* perf wants `page\-faults`. The kernel's own event names are also taken as people type them. */
static size_t name_length(const char *word)
{
    size_t length = word_length(word);
    for (size_t joined = length; length && word[joined] == '-' && joined < GENERIC_NAME_LIMIT;) {
        joined += 1 + word_length(word + joined + 1);
        AUTO_FREE char *name = xstrndup(word, MIN(joined, strcspn(word, ":")));
        if (generic_event_find(name, NULL))
            length = joined;
    }
    return length;
}

static size_t number_length(const char *word)
{
    static const char digits[] = "0123456789";
    size_t whole = strspn(word, digits), length = whole;
    if (word[length] == '.')
        length += 1 + strspn(word + length + 1, digits);
    if (!whole && length < 2)
        return 0;
    if (word[length] != 'e' && word[length] != 'E')
        return length;
    size_t start = length + 1 + (word[length + 1] == '-' || word[length + 1] == '+');
    size_t exponent = strspn(word + start, digits);
    return exponent ? start + exponent : length;
}

static uint32_t refuse_token(struct parser *parser, const char *wanted)
{
    if (!peek(parser))
        return FAIL(parser, parser->at, "expected %s, but the expression ends", wanted);
    const char *at = parser->at;
    if (*at == '=' || *at == '!')
        return FAIL(parser, at, "unexpected '%c'; the only comparisons are < and >", *at);
    if (*at & 0x80)
        return FAIL(parser, at, "expected %s, but found a character that is not ASCII", wanted);
    return FAIL(parser, at, "expected %s, but found '%.*s'", wanted,
                (int)CLAMP(word_length(at), 1, 60), at);
}

static void expect(struct parser *parser, char symbol)
{
    if (peek(parser) == symbol)
        parser->at++;
    else
        refuse_token(parser, (char[]){'\'', symbol, '\'', '\0'});
}

static bool is_word(const char *at, const char *word)
{
    return starts_with(at, word) && word_length(at) == strlen(word);
}

static bool accept_word(struct parser *parser, const char *word)
{
    if (!peek(parser) || !is_word(parser->at, word))
        return false;
    parser->at += strlen(word);
    return true;
}

static uint32_t add(struct parser *parser, enum operation operation, uint32_t a, uint32_t b)
{
    return expression_add(parser->expression, (struct term){operation, .operands = {a, b}});
}

static uint32_t parse_name(struct parser *parser, enum operation operation, const char *start)
{
    size_t length = name_length(parser->at);
    if (!length || is_word(parser->at, "if") || is_word(parser->at, "else"))
        return refuse_token(parser, operation == OP_NAME ? "a number, a name or '('" : "a name");
    AUTO_TEXT struct text name = {0};
    for (const char *end = parser->at + length; parser->at < end; parser->at++) {
        /* '?' is an index that only POWER's hypervisor events fill in. */
        const char *letter = *parser->at == '@' ? "/" : *parser->at == '?' ? "0" : parser->at;
        text_append_bytes(&name, letter, *letter != '\\');
    }
    return expression_add(parser->expression,
                          (struct term){operation, .offset = (uint32_t)(start - parser->text),
                                        .name = pool_keep(parser->names, text_string(&name))});
}

static uint32_t parse_arguments(struct parser *parser, enum operation operation)
{
    if (operand_count(operation) == 2) {
        uint32_t first = parse_conditional(parser);
        expect(parser, ',');
        return add(parser, operation, first, parse_conditional(parser));
    }
    peek(parser);
    uint32_t term = parse_name(parser, operation, parser->at);
    if (operation == OP_CONSTANT && !parser->fault)
        parser->expression->terms.items[term].name = "aggr_nr";
    return term;
}

static uint32_t parse_call(struct parser *parser, size_t length)
{
    AUTO_FREE char *name = xstrndup(parser->at, length);
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strcasecmp(name, functions[i].name) == 0) {
            parser->at += length;
            expect(parser, '(');
            uint32_t term = parse_arguments(parser, functions[i].operation);
            expect(parser, ')');
            return term;
        }
    }
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        nearest_consider(&nearest, functions[i].name);
    AUTO_TEXT struct text hint = {0};
    nearest_suggest(&nearest, &hint);
    return FAIL(parser, parser->at, "unknown function '%.60s'%s", name, text_string(&hint));
}

static uint32_t parse_word(struct parser *parser)
{
    const char *start = parser->at;
    size_t length = word_length(start), digits = number_length(start);
    if (digits && digits >= length) {
        double number = parse_real(start, NULL);
        parser->at += digits;
        if (isinf(number))
            return FAIL(parser, start, "the number is too large");
        return expression_add(parser->expression, (struct term){OP_NUMBER, .number = number});
    }
    if (accept_word(parser, "NaN"))
        return expression_add(parser->expression, (struct term){OP_NUMBER, .number = NAN});
    if (length && start[length + strspn(start + length, " \t")] == '(' && !is_word(start, "if"))
        return parse_call(parser, length);
    return parse_name(parser, OP_NAME, start);
}

static bool descend(struct parser *parser)
{
    if (++parser->depth > EXPRESSION_NESTING_LIMIT)
        (void)FAIL(parser, parser->at, "nested deeper than the limit of %d levels",
                   EXPRESSION_NESTING_LIMIT);
    return !parser->fault;
}

static uint32_t parse_operand(struct parser *parser)
{
    uint32_t term;
    switch (peek(parser)) {
    case '-':
        parser->at++;
        term = descend(parser) ? add(parser, OP_NEGATE, parse_operand(parser), 0) : 0;
        parser->depth--;
        return term;
    case '(':
        parser->at++;
        term = parse_conditional(parser);
        expect(parser, ')');
        return term;
    case '#':
        parser->at++;
        return parse_name(parser, OP_CONSTANT, parser->at - 1);
    default:
        return parse_word(parser);
    }
}

static uint32_t parse_binary(struct parser *parser, int loosest)
{
    uint32_t left = parse_operand(parser);
    for (;;) {
        size_t i = 0;
        for (char symbol = peek(parser); i < COUNT_OF(operators) && operators[i].symbol != symbol;)
            i++;
        if (i == COUNT_OF(operators) || operators[i].precedence < loosest)
            return left;
        parser->at++;
        uint32_t right = parse_binary(parser, operators[i].precedence + 1);
        left = add(parser, operators[i].operation, left, right);
    }
}

static uint32_t parse_conditional(struct parser *parser)
{
    uint32_t term = descend(parser) ? parse_binary(parser, 0) : 0;
    if (accept_word(parser, "if")) {
        uint32_t condition = parse_binary(parser, 0);
        if (!accept_word(parser, "else"))
            refuse_token(parser, "'else'");
        uint32_t otherwise = parse_conditional(parser);
        term = expression_add(parser->expression,
                              (struct term){OP_IF, .operands = {condition, term, otherwise}});
    }
    parser->depth--;
    return term;
}

int expression_parse(const char *text, struct pool *names, struct expression *expression,
                     size_t *fault, struct error *error)
{
    struct parser parser = {text, text, names, expression, .error = error};
    if (strlen(text) > EXPRESSION_LENGTH_LIMIT)
        (void)FAIL(&parser, text, "longer than the limit of %zu bytes", EXPRESSION_LENGTH_LIMIT);
    parse_conditional(&parser);
    if (peek(&parser))
        refuse_token(&parser, "an operator");
    *fault = parser.fault ? parser.fault - text : 0;
    return parser.fault ? -EINVAL : 0;
}
