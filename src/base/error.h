/* A function that can fail returns -errno and fills the caller's message, which names the
 * operation and the path. The error argument comes last and may be NULL. */
#pragma once

#include "base/macros.h"

#include <errno.h>

struct error {
    char message[1024];
};

/* Writes the message, followed by the text of `cause` unless that is 0. */
void error_describe(struct error *error, int cause, const char *format, ...) PRINTF_LIKE(3);

/* Sets the message and gives -code. */
#define error_set(error, code, ...) (error_describe(error, 0, __VA_ARGS__), -(code))

/* Sets the message, adds errno's text, and gives -errno. */
#define error_from_errno(error, ...)                                                               \
    ({                                                                                             \
        int cause_ = errno > 0 ? errno : EIO;                                                      \
        error_describe(error, cause_, __VA_ARGS__);                                                \
        -cause_ < 0 ? -cause_ : -EIO;                                                              \
    })
