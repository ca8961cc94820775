/* A growable buffer of bytes, always followed by a NUL, and small string helpers. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text {
    char *bytes;
    size_t length, capacity;
};

void text_free(struct text *text);
#define AUTO_TEXT __attribute__((cleanup(text_free)))

/* Lengthens the text and gives the new, unwritten part. */
char *text_extend(struct text *text, size_t size);
void text_truncate(struct text *text, size_t length);
void text_append_bytes(struct text *text, const void *bytes, size_t size);
void text_append(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);
/* Appends the word so that a shell reads it back as one argument. */
void text_append_shell_word(struct text *text, const char *word);
/* Hands the string to the caller and leaves the text empty. */
char *text_take(struct text *text);

static inline const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
bool equals(const char *a, const char *b);
/* The part after the last slash. */
const char *base_name(const char *path);
/* The whole string as a decimal integer; white space around it is allowed. */
bool parse_integer(const char *string, int64_t *value);
