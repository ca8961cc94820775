/* Appends records to one file of a run. */
#pragma once

#include "base/error.h"
#include "record/reader.h"

struct record_writer;

/* Takes over the descriptor. `origin` is the clock_now() that the file's times count from. */
struct record_writer *record_writer_new(int file, const char *path, int64_t origin);
void record_writer_free(struct record_writer *writer);
/* Shows each further record to the visitor, which must write none itself. */
void record_writer_observe(struct record_writer *writer, record_visitor *visit, void *context);

int64_t record_time(const struct record_writer *writer, int64_t clock_time);

/* Adds one of the messages that a Record can hold. Gives how many of its kind the file now has,
 * which is its number. */
uint32_t record_write(struct record_writer *writer, const ProtobufCMessage *message);
void record_note(struct record_writer *writer, const char *topic, const char *reason,
                 const char *fix);

/* Writes what was added as one frame. What a full disk refuses is kept for the next call, up to a
 * limit; past that the file ends. */
int record_flush(struct record_writer *writer, struct error *error);

/* The last flush. The file is put back if it has been deleted. */
int record_finish(struct record_writer *writer, struct error *error);

/* Points a repeated field at an ARRAY's items. */
#define RECORD_LIST(message, field, array)                                                         \
    ((message).field = (array).items, (message).n_##field = (array).count)
