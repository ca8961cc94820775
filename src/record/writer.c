#include "record/writer.h"

#include "base/file.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/pool.h"
#include "record/folder.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#define FRAME_TARGET (1 * MIB)
#define BACKLOG_LIMIT (8 * MIB)

struct record_writer {
    int file;
    char *path;
    int64_t origin;
    ZSTD_CCtx *compressor;
    struct text frame;   /* packed, not yet compressed */
    struct text backlog; /* compressed, not yet written */
    struct map counts;   /* by kind of record */
    struct pool notes;
    bool abandoned;
    record_visitor *visit;
    void *visit_context;
};

struct record_writer *record_writer_new(int file, const char *path, int64_t origin)
{
    struct record_writer *writer = NEW(struct record_writer);
    writer->file = file;
    writer->path = xstrdup(path);
    writer->origin = origin;
    writer->compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    uint32_t version = htole32(RUN_FORMAT_VERSION);
    text_append_bytes(&writer->backlog, RECORD_FILE_MAGIC, RECORD_MAGIC_SIZE);
    text_append_bytes(&writer->backlog, &version, sizeof version);
    return writer;
}

void record_writer_free(struct record_writer *writer)
{
    if (!writer)
        return;
    close_indirect(&writer->file);
    ZSTD_freeCCtx(writer->compressor);
    text_free(&writer->frame);
    text_free(&writer->backlog);
    map_free(&writer->counts);
    pool_free(&writer->notes);
    free(writer->path);
    free(writer);
}

void record_writer_observe(struct record_writer *writer, record_visitor *visit, void *context)
{
    writer->visit = visit;
    writer->visit_context = context;
}

int64_t record_time(const struct record_writer *writer, int64_t clock_time)
{
    return clock_time - writer->origin;
}

static void seal_frame(struct record_writer *writer)
{
    /* Later records refer to earlier ones, so no frame may follow a dropped one. */
    writer->abandoned |= writer->backlog.length > BACKLOG_LIMIT;
    if (writer->frame.length && !writer->abandoned) {
        size_t start = writer->backlog.length, bound = ZSTD_compressBound(writer->frame.length);
        size_t size = ZSTD_compress2(writer->compressor, text_extend(&writer->backlog, bound),
                                     bound, writer->frame.bytes, writer->frame.length);
        writer->abandoned = ZSTD_isError(size);
        text_truncate(&writer->backlog, start + (writer->abandoned ? 0 : size));
    }
    text_truncate(&writer->frame, 0);
}

uint32_t record_write(struct record_writer *writer, const ProtobufCMessage *message)
{
    const ProtobufCFieldDescriptor *field = rec__record__descriptor.fields;
    while (field->descriptor != message->descriptor)
        field++;
    Rec__Record record = REC__RECORD__INIT, *records = &record;
    record.kind_case = field->id;
    memcpy((char *)&record + field->offset, &message, sizeof message);
    if (writer->visit)
        writer->visit(writer->visit_context, &record);

    /* Packed messages concatenate, so frames of one record add up to a frame of many. */
    Rec__Frame frame = REC__FRAME__INIT;
    frame.records = &records;
    frame.n_records = 1;
    char *packed = text_extend(&writer->frame, rec__frame__get_packed_size(&frame));
    rec__frame__pack(&frame, (uint8_t *)packed);
    if (writer->frame.length >= FRAME_TARGET)
        seal_frame(writer);

    map_add(&writer->counts, field->id, 1);
    return (uint32_t)map_get(&writer->counts, field->id);
}

void record_note(struct record_writer *writer, const char *topic, const char *reason,
                 const char *fix)
{
    AUTO_FREE char *key = xasprintf("%s\n%s", topic, reason);
    size_t known = writer->notes.strings.count;
    if (pool_add(&writer->notes, key) < known)
        return;
    Rec__Note note = REC__NOTE__INIT;
    note.topic = (char *)topic;
    note.reason = (char *)reason;
    note.fix = (char *)fix;
    record_write(writer, &note.base);
}

int record_flush(struct record_writer *writer, struct error *error)
{
    seal_frame(writer);
    struct text *backlog = &writer->backlog;
    while (backlog->length) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(writer->file, backlog->bytes, backlog->length));
        if (wrote < 0)
            return error_from_errno(error, "cannot write %s", writer->path);
        memmove(backlog->bytes, backlog->bytes + wrote, backlog->length - wrote);
        text_truncate(backlog, backlog->length - wrote);
    }
    return 0;
}

int record_finish(struct record_writer *writer, struct error *error)
{
    return record_flush(writer, error)
               ?: run_folder_restore_file(writer->file, writer->path, error);
}
