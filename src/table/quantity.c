#include "table/quantity.h"

#include <math.h>
#include <stdio.h>

#define LARGEST_IN_FULL 1e15

static struct quantity printed(int decimals, double value, const char *suffix)
{
    struct quantity quantity;
    if (fabs(value) < LARGEST_IN_FULL)
        snprintf(quantity.text, sizeof quantity.text, "%.*f%s", decimals, value, suffix);
    else
        snprintf(quantity.text, sizeof quantity.text, "%.3e%s", value, suffix);
    return quantity;
}

struct quantity quantity_count(double count)
{
    struct quantity digits = printed(0, count, ""), grouped = {""};
    if (!(fabs(count) < LARGEST_IN_FULL))
        return digits;
    size_t length = 0, used = 0;
    while (digits.text[length])
        length++;
    for (size_t i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0 && digits.text[i - 1] != '-')
            grouped.text[used++] = ',';
        grouped.text[used++] = digits.text[i];
    }
    return grouped;
}

struct quantity quantity_bytes(double bytes)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
    size_t unit = 0;
    for (; fabs(bytes) >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    return printed(unit ? 1 : 0, bytes, units[unit]);
}

struct quantity quantity_real(double value)
{
    double size = fabs(value);
    if (size >= 100 || size == floor(size))
        return quantity_count(value);
    struct quantity quantity;
    snprintf(quantity.text, sizeof quantity.text, "%#.3g", value);
    return size >= 99.95 ? quantity_count(value) : quantity;
}

struct quantity quantity_scaled(double value, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t prefix = 0;
    for (; fabs(value) >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        value /= 1000;
    struct quantity quantity;
    snprintf(quantity.text, sizeof quantity.text, "%.24s %s%.16s", quantity_real(value).text,
             prefixes[prefix], unit);
    return quantity;
}

struct quantity quantity_of(enum column_type type, double value)
{
    switch (type) {
    case COLUMN_FLAG:
        return value != 0 ? (struct quantity){"yes"} : (struct quantity){"no"};
    case COLUMN_ID:
        return printed(0, value, "");
    case COLUMN_COUNT:
        return quantity_count(value);
    case COLUMN_BYTES:
        return quantity_bytes(value);
    case COLUMN_SECONDS:
        return printed(3, value, "");
    case COLUMN_PERCENT:
        return printed(1, value, "%");
    default:
        return quantity_real(value);
    }
}
