#include "record/reader.h"

#include "base/array.h"
#include "base/file.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#define READ_SIZE (256 * KIB)
#define ARENA_BLOCK (64 * KIB)

/* A frame's messages are freed together. */
struct arena {
    ARRAY(char *) blocks;
    char *next;
    size_t left;
};

struct reader {
    const char *path;
    int file;
    struct text input;
    size_t consumed;
    size_t file_offset;
    struct text frame;
    ZSTD_DCtx *decompressor;
    struct arena arena;
};

static void *arena_allocate(void *context, size_t size)
{
    struct arena *arena = context;
    size = (size + 15) & ~(size_t)15;
    if (size > arena->left) {
        arena->left = MAX(size, ARENA_BLOCK);
        arena->next = *ARRAY_PUSH(arena->blocks, xreallocarray(NULL, arena->left, 1));
    }
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

static void arena_ignore(void *context UNUSED, void *pointer UNUSED)
{
}

static void arena_empty(struct arena *arena)
{
    ARRAY_FOR_EACH(block, arena->blocks)
        free(*block);
    arena->blocks.count = arena->left = 0;
}

/* Gives the number of bytes added, or -errno. */
static ssize_t read_more(struct reader *reader, struct error *error)
{
    struct text *input = &reader->input;
    size_t kept = input->length - reader->consumed, room = MAX(kept, READ_SIZE);
    if (kept)
        memmove(input->bytes, input->bytes + reader->consumed, kept);
    text_truncate(input, kept);
    reader->file_offset += reader->consumed;
    reader->consumed = 0;
    ssize_t got = TEMP_FAILURE_RETRY(read(reader->file, text_extend(input, room), room));
    text_truncate(input, kept + MAX(got, 0));
    return got < 0 ? error_from_errno(error, "cannot read %s", reader->path) : got;
}

static int cut_short(const struct reader *reader, struct error *error)
{
    return error_set(error, ENODATA, "%s is cut short after byte %zu", reader->path,
                     reader->file_offset + reader->consumed);
}

static int damaged(const struct reader *reader, struct error *error)
{
    return error_set(error, EBADMSG, "%s is damaged after byte %zu", reader->path,
                     reader->file_offset + reader->consumed);
}

static int read_magic(struct reader *reader, struct error *error)
{
    uint32_t version;
    ssize_t got = read_more(reader, error);
    if (got < 0)
        return (int)got;
    if (memcmp(reader->input.bytes, RECORD_FILE_MAGIC, MIN((size_t)got, RECORD_MAGIC_SIZE)) != 0)
        return error_set(error, EBADMSG, "%s is not a flopsight record file", reader->path);
    if ((size_t)got < RECORD_MAGIC_SIZE + sizeof version)
        return cut_short(reader, error);
    memcpy(&version, reader->input.bytes + RECORD_MAGIC_SIZE, sizeof version);
    if (le32toh(version) > RUN_FORMAT_VERSION)
        return error_set(error, EPROTO,
                         "%s has format version %u, and this flopsight reads up to %d; "
                         "use a newer flopsight",
                         reader->path, le32toh(version), RUN_FORMAT_VERSION);
    reader->consumed = RECORD_MAGIC_SIZE + sizeof version;
    return 0;
}

/* Gives the compressed size of the next frame once all of it is in the input, or 0 at the end. */
static ssize_t buffer_frame(struct reader *reader, struct error *error)
{
    for (;;) {
        size_t left = reader->input.length - reader->consumed;
        size_t size = ZSTD_findFrameCompressedSize(reader->input.bytes + reader->consumed, left);
        if (!ZSTD_isError(size))
            return (ssize_t)size;
        if (ZSTD_getErrorCode(size) != ZSTD_error_srcSize_wrong || left > 2 * RECORD_FRAME_LIMIT)
            return damaged(reader, error);
        ssize_t got = read_more(reader, error);
        if (got <= 0)
            return got == 0 && left ? cut_short(reader, error) : got;
    }
}

static Rec__Frame *unpack_frame(struct reader *reader, size_t compressed_size)
{
    const char *compressed = reader->input.bytes + reader->consumed;
    unsigned long long size = ZSTD_getFrameContentSize(compressed, compressed_size);
    if (size > RECORD_FRAME_LIMIT)
        return NULL;
    text_truncate(&reader->frame, 0);
    char *packed = text_extend(&reader->frame, size);
    if (ZSTD_decompressDCtx(reader->decompressor, packed, size, compressed, compressed_size) !=
        size)
        return NULL;
    arena_empty(&reader->arena);
    ProtobufCAllocator allocator = {arena_allocate, arena_ignore, &reader->arena};
    return rec__frame__unpack(&allocator, size, (const uint8_t *)packed);
}

static int read_frames(struct reader *reader, record_visitor *visit, void *context,
                       struct error *error)
{
    for (;;) {
        ssize_t size = buffer_frame(reader, error);
        if (size <= 0)
            return (int)size;
        const Rec__Frame *frame = unpack_frame(reader, size);
        if (!frame)
            return damaged(reader, error);
        reader->consumed += size;
        for (size_t i = 0; i < frame->n_records; i++)
            if (!visit(context, frame->records[i]))
                return 0;
    }
}

int record_read_file(const char *path, record_visitor *visit, void *context, struct error *error)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return error_from_errno(error, "cannot open %s", path);
    struct reader reader = {.path = path, .file = file, .decompressor = ZSTD_createDCtx()};
    int result = read_magic(&reader, error);
    if (result == 0)
        result = read_frames(&reader, visit, context, error);
    arena_empty(&reader.arena);
    ARRAY_FREE(reader.arena.blocks);
    ZSTD_freeDCtx(reader.decompressor);
    text_free(&reader.input);
    text_free(&reader.frame);
    return result;
}
