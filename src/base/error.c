#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_describe(struct error *error, int cause, const char *format, ...)
{
    if (!error)
        return;
    /* A copy, so that a caller can wrap the message that is already there. */
    struct error next;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    size_t length = strlen(next.message);
    if (cause)
        snprintf(next.message + length, sizeof next.message - length, ": %s", strerror(cause));
    *error = next;
}
