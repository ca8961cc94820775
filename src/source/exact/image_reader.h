/* Reads one program image's counters, and writes them to the run. The job can scribble on all that
 * is read here, so every index is checked. */
#pragma once

#include "channel/exact.h"
#include "source/code/code.h"
#include "source/exact/ledger.h"
#include "source/source.h"

struct image_reader {
    const struct source_context *context;
    int memory; /* the launch's */
    uint32_t serial, process;
    const struct exact_image *image;
    ARRAY(struct module *) modules; /* by mapping; NULL for our own agents */
    bool ended;
    int64_t next_details;
    struct ledger totals;
    ARRAY(int64_t) totalled; /* by counter */
    size_t counters_detailed;
};

/* Gives NULL if the image cannot be mapped. */
struct image_reader *image_reader_open(const struct source_context *context, struct launch *launch,
                                       int memory, uint32_t serial);
void image_reader_close(struct image_reader *reader);

/* Opens the files that code has come from since the last call, while they are still there. Gives
 * whether there were any. */
bool image_reader_find_modules(struct image_reader *reader);
bool image_reader_has_ended(const struct image_reader *reader);
/* Writes the totals so far and, if asked, what each function and line has added. */
void image_reader_write(struct image_reader *reader, bool with_details);
