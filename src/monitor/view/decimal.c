#include "monitor/view/decimal.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_IN_FULL 1e18
#define SIX_DIGITS 1e5

static const double powers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

static size_t with_exponent(char out[DECIMAL_SIZE], double number)
{
    return snprintf(out, DECIMAL_SIZE, "%.6g", number);
}

size_t decimal_fixed(char out[DECIMAL_SIZE], double number, int decimals)
{
    double scaled = fabs(number) * powers[decimals] + 0.5;
    if (!(scaled < LARGEST_IN_FULL))
        return with_exponent(out, number);
    uint64_t digits = (uint64_t)(int64_t)scaled;
    bool negative = number < 0 && digits;
    /* Twice the size, so that one copy of a fixed length does for any number. */
    char backwards[2 * DECIMAL_SIZE], *end = backwards + DECIMAL_SIZE, *at = end;
    for (int place = 0; place <= decimals || digits; place++, digits /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (negative)
        *--at = '-';
    memcpy(out, at, DECIMAL_SIZE);
    return end - at;
}

void decimal_append(struct text *text, double number)
{
    double size = fabs(number);
    int decimals = 0;
    while (size > 0 && size * powers[decimals] < SIX_DIGITS && decimals + 1 < (int)COUNT_OF(powers))
        decimals++;
    size_t start = text->length, length;
    char *out = text_extend(text, DECIMAL_SIZE);
    if (size > 0 && size * powers[decimals] < SIX_DIGITS) {
        length = with_exponent(out, number);
    } else {
        length = decimal_fixed(out, number, decimals);
        while (decimals && out[length - 1] == '0')
            length--;
        length -= out[length - 1] == '.';
    }
    text_truncate(text, start + length);
}
