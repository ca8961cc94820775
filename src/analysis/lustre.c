#include "analysis/lustre.h"

#define MAGIC_PLAIN 0x0bd10bd0
#define MAGIC_POOL 0x0bd30bd0
#define MAGIC_SPECIFIC 0x0bd50bd0
#define MAGIC_COMPOSITE 0x0bd60bd0
#define PATTERN_ON_METADATA_TARGET 0x100
#define PATTERN_RELEASED 0x80000000
#define FLAG_INSTANTIATED 0x10
#define FIRST_ALL_OSTS_MARKER 0xffe0

enum { HEADER_SIZE = 32, POOL_HEADER_SIZE = 48, OBJECT_SIZE = 24, ENTRY_SIZE = 48 };

struct blob {
    const uint8_t *bytes;
    size_t size;
    bool big_endian;
};

/* 0 past the end. */
static uint64_t field(const struct blob *blob, size_t offset, size_t width)
{
    uint64_t value = 0;
    for (size_t i = 0; i < width && offset + width <= blob->size; i++)
        value = value << 8 | blob->bytes[offset + (blob->big_endian ? i : width - 1 - i)];
    return value;
}

/* Every magic number ends in 0x0bd0. */
static struct blob blob_of(const uint8_t *bytes, size_t size)
{
    return (struct blob){bytes, size, size && bytes[0] != 0xd0};
}

static bool parse_plain(const struct blob *blob, struct lustre_part part, bool instantiated,
                        lustre_layout *layout)
{
    uint64_t magic = field(blob, 0, 4), pattern = field(blob, 4, 4), count = field(blob, 28, 2);
    size_t objects = magic == MAGIC_PLAIN ? HEADER_SIZE : POOL_HEADER_SIZE;
    if ((magic != MAGIC_PLAIN && magic != MAGIC_POOL && magic != MAGIC_SPECIFIC) ||
        blob->size < objects)
        return false;
    part.stripe_size = (uint32_t)field(blob, 24, 4);
    part.on_metadata_target = pattern & PATTERN_ON_METADATA_TARGET;
    part.stripe_count = part.on_metadata_target          ? 0
                        : count >= FIRST_ALL_OSTS_MARKER ? -1
                                                         : (int32_t)count;
    for (int32_t i = 0; instantiated && !(pattern & PATTERN_RELEASED) && i < part.stripe_count &&
                        objects + (size_t)(i + 1) * OBJECT_SIZE <= blob->size;
         i++)
        ARRAY_PUSH(part.osts, (uint32_t)field(blob, objects + (size_t)i * OBJECT_SIZE + 20, 4));
    ARRAY_PUSH(*layout, part);
    return true;
}

bool lustre_parse(const uint8_t *bytes, size_t size, lustre_layout *layout)
{
    struct blob whole = blob_of(bytes, size);
    if (field(&whole, 0, 4) != MAGIC_COMPOSITE)
        return parse_plain(&whole, (struct lustre_part){.end = LUSTRE_TO_END}, true, layout);
    for (size_t i = 0, count = field(&whole, 14, 2); i < count; i++) {
        size_t entry = HEADER_SIZE + i * ENTRY_SIZE, start = field(&whole, entry + 24, 4),
               length = field(&whole, entry + 28, 4);
        if (entry + ENTRY_SIZE > size || start + length > size)
            return false;
        struct blob inner = blob_of(bytes + start, length);
        struct lustre_part part = {.start = field(&whole, entry + 8, 8),
                                   .end = field(&whole, entry + 16, 8),
                                   .mirror = (uint32_t)(field(&whole, entry, 4) >> 16 & 0x7fff)};
        if (!parse_plain(&inner, part, field(&whole, entry + 4, 4) & FLAG_INSTANTIATED, layout))
            return false;
    }
    return layout->count;
}

void lustre_layout_free(lustre_layout *layout)
{
    ARRAY_FOR_EACH(part, *layout)
        ARRAY_FREE(part->osts);
    ARRAY_FREE(*layout);
}
