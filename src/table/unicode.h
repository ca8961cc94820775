/* Names and paths are any bytes at all, but what we write must be text. */
#pragma once

#include <stddef.h>

/* A copy with each byte that is not UTF-8 written as \xNN, or NULL if there is none. */
char *unicode_repair(const char *bytes);
/* A copy in which control characters are written that way too, so that a terminal obeys none. */
char *unicode_printable(const char *bytes);

/* In printable text: the size of the first character, and the columns that it takes. */
size_t unicode_next(const char *text, int *width);
int unicode_width(const char *text);
