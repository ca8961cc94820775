#include "base/text.h"

#include "base/array.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_free(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

char *text_extend(struct text *text, size_t size)
{
    if (!text->bytes || text->length + size >= text->capacity)
        text->bytes = array_grow(text->bytes, &text->capacity, text->length + size + 1, 1);
    text->length += size;
    text->bytes[text->length] = '\0';
    return text->bytes + text->length - size;
}

void text_truncate(struct text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->bytes[length] = '\0';
    }
}

void text_append_bytes(struct text *text, const void *bytes, size_t size)
{
    if (size)
        memcpy(text_extend(text, size), bytes, size);
}

void text_append(struct text *text, const char *string)
{
    text_append_bytes(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length > 0)
        vsnprintf(text_extend(text, length), length + 1, format, again);
    va_end(again);
    va_end(arguments);
}

void text_append_shell_word(struct text *text, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (*word && !word[strspn(word, plain)]) {
        text_append(text, word);
        return;
    }
    text_append(text, "'");
    for (; *word; word++) {
        if (*word == '\'')
            text_append(text, "'\\''");
        else
            text_append_bytes(text, word, 1);
    }
    text_append(text, "'");
}

char *text_take(struct text *text)
{
    char *string = text->bytes ? text->bytes : xstrdup("");
    *text = (struct text){0};
    return string;
}

bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && equals(string + length - suffix_length, suffix);
}

bool equals(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool parse_integer(const char *string, int64_t *value)
{
    char *end;
    errno = 0;
    int64_t parsed = strtoll(string, &end, 10);
    if (errno || end == string || end[strspn(end, " \t\r\n")])
        return false;
    *value = parsed;
    return true;
}
