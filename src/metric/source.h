/* The text that definitions came from, kept so that a fault can be given its line and column. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "base/text.h"

#include <stdbool.h>

#define SOURCE_SIZE_LIMIT (16 * MIB)

struct source {
    char *path; /* NULL for a definition that was typed */
    char *text;
    bool json;
};

/* Where a formula starts. */
struct place {
    const struct source *source;
    size_t offset;
};

/* Drops a byte-order mark, and refuses what is not text. */
int source_read(const char *path, struct source *source, struct error *error);
void source_free(struct source *source);
#define AUTO_SOURCE __attribute__((cleanup(source_free)))

struct json_t;
int source_parse_json(struct source *source, struct json_t **root, struct error *error);
/* Adds the paths of a folder's .json files, in order of name. */
void list_json_files(const char *folder, struct pool *paths);

/* Jansson keeps no positions. This moves to the value of the next key of that name. */
void place_seek_key(struct place *place, const char *key);
/* Puts "path:line:column: " before the error's message and gives -EINVAL. `offset` counts bytes
 * of the formula, after JSON's escapes are undone. */
int place_blame(struct place place, size_t offset, struct error *error);

#define place_fail(place, error, ...)                                                              \
    (error_describe(error, 0, __VA_ARGS__), place_blame(place, 0, error), -EINVAL)

/* Steps through the lines that are neither blank nor comments. Start with the source alone. */
struct line {
    const struct source *source;
    char *text; /* trimmed, and the caller's to change */
    struct place place;
    char *buffer;
    size_t next;
};

bool line_next(struct line *line);
void line_free(struct line *line);
#define AUTO_LINE __attribute__((cleanup(line_free)))

/* The place of a part of the line's text. */
static inline struct place line_place(const struct line *line, const char *part)
{
    return (struct place){line->source, line->place.offset + (part - line->text)};
}
