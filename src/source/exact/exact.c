/* The half in the recorder: follows each launch's program images from start to end. */
#include "source/exact/exact.h"

#include "base/clock.h"
#include "base/file.h"
#include "source/exact/gaps.h"
#include "source/exact/image_reader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* While processes and libraries come and go, we look often, to find them still there. */
#define BUSY_PAUSE (5 * MILLISECOND)
#define IDLE_PAUSE (50 * MILLISECOND)
/* Counts by function are large, so they are written when an image is this much older. */
#define DETAILS_GROWTH_DIVISOR 8
#define COUNTERS_WORTH_NAMING 10000

struct counted_launch {
    struct launch *launch;
    int memory;
    struct exact_launch *shared;
    uint32_t images_seen, gaps_noted;
    ARRAY(uint32_t) unready;
    ARRAY(struct image_reader *) readers;
};

struct exact {
    const struct source_context *context;
    ARRAY(struct counted_launch) launches;
};

static void *exact_open(const struct source_context *context)
{
    if (!context->options->exact_cpu)
        return NULL;
    struct exact *exact = NEW(struct exact);
    exact->context = context;
    context->code->is_counting = true;
    return exact;
}

static void note_gap(const struct exact *exact, const char *reason)
{
    record_note(exact->context->writer, TOPIC_NOT_COUNTED, reason, "");
}

static void exact_adopt(void *source, struct launch *launch, struct handover *handover)
{
    struct exact *exact = source;
    struct exact_attachment attachment;
    if (!handover_get(handover, &attachment, sizeof attachment))
        return;
    struct counted_launch counted = {.launch = launch, .shared = MAP_FAILED};
    if (handover->descriptors.count) {
        counted.memory = handover->descriptors.items[0];
        counted.shared = mmap(NULL, sizeof *counted.shared, PROT_READ | PROT_WRITE, MAP_SHARED,
                              counted.memory, 0);
    }
    if (counted.shared == MAP_FAILED) {
        note_gap(exact, *attachment.obstacle
                            ? attachment.obstacle
                            : "the recorder cannot map the counts; raise ulimit -n and -v");
        return;
    }
    handover->descriptors.items[0] = -1;
    ARRAY_PUSH(exact->launches, counted);
}

static bool find_new_images(struct exact *exact, struct counted_launch *counted)
{
    uint32_t count = counted->shared->image_count;
    size_t before = counted->readers.count, kept = 0;
    while (counted->images_seen < MIN(count, EXACT_IMAGE_LIMIT))
        ARRAY_PUSH(counted->unready, counted->images_seen++);
    ARRAY_FOR_EACH(serial, counted->unready) {
        uint8_t state = counted->shared->states[*serial];
        if (state == IMAGE_UNREADY)
            counted->unready.items[kept++] = *serial;
        if (state != IMAGE_READY)
            continue;
        struct image_reader *reader =
            image_reader_open(exact->context, counted->launch, counted->memory, *serial);
        if (reader)
            ARRAY_PUSH(counted->readers, reader);
        else
            note_gap(exact, "the recorder cannot map a process's counts; raise ulimit -v");
    }
    counted->unready.count = kept;
    return counted->readers.count > before;
}

static void finish_image(struct image_reader *reader)
{
    if (!reader->ended)
        image_reader_write(reader, true);
    reader->ended = true;
}

/* Naming a start-up's worth of code takes a while. Done as it comes, it does not delay the report.
 */
static bool follow_new_code(struct image_reader *reader)
{
    bool has_new_modules = image_reader_find_modules(reader);
    if (reader->image->counter_count > reader->counters_detailed * 5 / 4 + COUNTERS_WORTH_NAMING)
        image_reader_write(reader, true);
    return has_new_modules;
}

static void free_image(struct counted_launch *counted, struct image_reader *reader)
{
    counted->shared->states[reader->serial] = IMAGE_FREED;
    fallocate(counted->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              exact_image_offset(reader->serial), EXACT_IMAGE_STRIDE);
    image_reader_close(reader);
}

/* An image is freed one drain after its end, when its last samples have been mapped back too. */
static bool follow_images(struct counted_launch *counted)
{
    bool busy = !counted->readers.count;
    for (size_t i = counted->readers.count; i-- > 0;) {
        struct image_reader *reader = counted->readers.items[i];
        if (reader->ended) {
            free_image(counted, reader);
            ARRAY_REMOVE_UNORDERED(counted->readers, i);
        } else if (image_reader_has_ended(reader)) {
            finish_image(reader);
        } else {
            busy |= follow_new_code(reader);
        }
    }
    return busy;
}

static int64_t exact_drain(void *source, int64_t now)
{
    struct exact *exact = source;
    bool busy = false;
    ARRAY_FOR_EACH(counted, exact->launches) {
        busy |= find_new_images(exact, counted);
        busy |= follow_images(counted);
    }
    return now + (busy ? BUSY_PAUSE : IDLE_PAUSE);
}

static void note_gaps(const struct exact *exact, struct counted_launch *counted)
{
    for (uint32_t i = 0; i < EXACT_GAP_LIMIT; i++) {
        if (counted->gaps_noted >> i & 1 || !counted->shared->gaps[i].reason)
            continue;
        counted->gaps_noted |= 1U << i;
        AUTO_FREE char *reason = gap_describe(&counted->shared->gaps[i]);
        note_gap(exact, reason);
    }
}

static void flush_image(struct image_reader *reader, int64_t now)
{
    bool with_details = now >= reader->next_details;
    if (!reader->ended)
        image_reader_write(reader, with_details);
    if (with_details)
        reader->next_details =
            now + (now - CLAMP(reader->image->started, 0, now)) / DETAILS_GROWTH_DIVISOR;
    ARRAY_FOR_EACH(module, reader->modules)
        if (*module)
            (*module)->in_use = true;
}

static void exact_flush(void *source, int64_t now)
{
    struct exact *exact = source;
    ARRAY_FOR_EACH(counted, exact->launches) {
        note_gaps(exact, counted);
        ARRAY_FOR_EACH(reader, counted->readers)
            flush_image(*reader, now);
    }
}

/* The memory is left as it is, for any process that outlives the job. */
static void let_go(struct exact *exact, struct counted_launch *counted)
{
    find_new_images(exact, counted);
    note_gaps(exact, counted);
    ARRAY_FOR_EACH(reader, counted->readers) {
        finish_image(*reader);
        image_reader_close(*reader);
    }
    ARRAY_FREE(counted->readers);
    ARRAY_FREE(counted->unready);
    munmap(counted->shared, sizeof *counted->shared);
    close(counted->memory);
}

static void exact_release(void *source, struct launch *launch)
{
    struct exact *exact = source;
    for (size_t i = exact->launches.count; i-- > 0;) {
        if (exact->launches.items[i].launch == launch) {
            let_go(exact, &exact->launches.items[i]);
            ARRAY_REMOVE_UNORDERED(exact->launches, i);
        }
    }
}

static void exact_close(void *source)
{
    struct exact *exact = source;
    ARRAY_FOR_EACH(counted, exact->launches)
        let_go(exact, counted);
    ARRAY_FREE(exact->launches);
    free(exact);
}

const struct source_ops exact_source = {
    .open = exact_open,
    .adopt = exact_adopt,
    .drain = exact_drain,
    .flush = exact_flush,
    .release = exact_release,
    .close = exact_close,
    .attach = exact_attach,
    .detach = exact_detach,
};
