#pragma once

#include <stdbool.h>

/* The name as the source has it: C++ without return type and parameters, Fortran as
 * module::procedure. The caller frees it. */
char *demangle(const char *symbol, bool fortran);
