#include "metric/number.h"

#include <locale.h>
#include <stdlib.h>

double parse_real(const char *string, const char **end)
{
    /* The C locale is built in, so this neither allocates nor fails. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double value = strtod_l(string, (char **)end, plain);
    freelocale(plain);
    return value;
}
