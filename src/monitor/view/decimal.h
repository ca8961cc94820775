/* Writes numbers ten times as fast as printf(), which alone would take a 256-CPU tick's budget. */
#pragma once

#include "base/text.h"

#define DECIMAL_SIZE 32

/* With that many decimals. Gives the length; there is no NUL. */
size_t decimal_fixed(char out[DECIMAL_SIZE], double number, int decimals);
/* At least six significant digits, whole numbers in full, and no trailing zeros. */
void decimal_append(struct text *text, double number);
