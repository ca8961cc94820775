/* Source files, lines and inlined calls from DWARF. */
#pragma once

#include "symbol/binary.h"

struct source_query {
    uint64_t address;
    uint32_t tag; /* the caller's own */
};

struct source_frame {
    const char *symbol; /* of an inlined function; NULL for the function that holds the address */
    const char *file;
    uint32_t line;
};

/* Frames run from the innermost inlined call outwards, and are valid during the call. */
typedef void source_visitor(void *context, uint32_t tag, const struct source_frame *frames,
                            size_t count);

/* Visits the queries that have a line, and reorders the list. One pass serves them all. */
void source_lines_resolve(const struct binary *binary, bool use_debug_file,
                          struct source_query *queries, size_t count, source_visitor *visit,
                          void *context);

/* Whether the binary has line information of its own. */
bool source_lines_in(const struct binary *binary);
