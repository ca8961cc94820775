#pragma once

/* strtod() with a decimal point in any locale: the library runs inside other programs. */
double parse_real(const char *string, const char **end);
