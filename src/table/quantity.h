/* Numbers as people read them. The results are small values, so they need no freeing. */
#pragma once

#include "table/table.h"

struct quantity {
    char text[48];
};

struct quantity quantity_count(double count);
struct quantity quantity_bytes(double bytes);
/* Without a unit, to about three digits. */
struct quantity quantity_real(double value);
/* With an SI prefix, as in "1.25 GFLOP". */
struct quantity quantity_scaled(double value, const char *unit);
struct quantity quantity_of(enum column_type type, double value);

static inline const char *plural(double count)
{
    return count == 1 ? "" : "s";
}
