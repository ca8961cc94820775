#include "source/exact/image_reader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_AGENTS "/libflopsight-"
/* A separate debug file is slow to read, so it is consulted only for code that ran this often. */
#define STEPS_WORTH_A_LINE 10000
#define STEPS_WORTH_A_DEBUG_FILE 10000000
#define MOST_LANES 64
#define FLOPS_WORTH_A_DEBUG_FILE 1000000

struct image_reader *image_reader_open(const struct source_context *context, struct launch *launch,
                                       int memory, uint32_t serial)
{
    const struct exact_image *image =
        mmap(NULL, sizeof *image, PROT_READ, MAP_SHARED, memory, exact_image_offset(serial));
    if (image == MAP_FAILED)
        return NULL;
    struct process_table *table = context->processes;
    struct process *process = process_find(table, image->pid);
    if (!process || process->found_gone)
        process =
            process_discover(table, image->pid, launch)
                ?: process_started(table, image->pid, image->parent_pid, launch, image->started);
    AUTO_FREE char *name = xstrndup(image->name, sizeof image->name);
    if (!image->forked)
        process_execed(table, process, name);

    struct image_reader *reader = NEW(struct image_reader);
    *reader = (struct image_reader){.context = context,
                                    .memory = memory,
                                    .serial = serial,
                                    .process = process_id(table, process),
                                    .image = image};
    ARRAY_PUSH(context->code->caches.all, image);
    return reader;
}

void image_reader_close(struct image_reader *reader)
{
    code_caches_remove(&reader->context->code->caches, reader->image);
    munmap((void *)reader->image, sizeof *reader->image);
    ARRAY_FREE(reader->modules);
    ARRAY_FREE(reader->totalled);
    ledger_free(&reader->totals);
    free(reader);
}

bool image_reader_find_modules(struct image_reader *reader)
{
    const struct exact_image *image = reader->image;
    size_t known = reader->modules.count, count = image->mapping_count;
    while (reader->modules.count < MIN(count, EXACT_MAPPING_LIMIT)) {
        const struct exact_mapping *mapping = &image->mappings[reader->modules.count];
        size_t at = mapping->path % EXACT_PATH_BYTES;
        AUTO_FREE char *path = xstrndup(image->paths + at, EXACT_PATH_BYTES - at);
        struct mapped_file file = {.path = path, .inode = mapping->inode};
        ARRAY_PUSH(reader->modules,
                   strstr(path, OWN_AGENTS)
                       ? NULL
                       : modules_find(&reader->context->code->modules, image->pid, &file));
    }
    return reader->modules.count > known;
}

bool image_reader_has_ended(const struct image_reader *reader)
{
    struct flock lock = {
        .l_type = F_WRLCK, .l_start = exact_image_offset(reader->serial), .l_len = 1};
    return fcntl(reader->memory, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

/* Through the descriptor: touching a mapping would fill its holes with pages. */
static void read_counters(const struct image_reader *reader, uint32_t thread, int64_t *values,
                          size_t count)
{
    if (pread(reader->memory, values, count * sizeof *values,
              exact_counters_offset(reader->serial, thread)) < 0)
        memset(values, 0, count * sizeof *values);
}

static int64_t *sum_threads(const struct image_reader *reader, size_t count)
{
    int64_t *sums = xcalloc(count, sizeof *sums);
    AUTO_FREE int64_t *values = xcalloc(count, sizeof *values);
    for (uint32_t thread = 0; thread < reader->image->thread_count && thread < EXACT_THREAD_LIMIT;
         thread++) {
        read_counters(reader, thread, values, count);
        for (size_t i = 0; i < count; i++)
            sums[i] = (int64_t)((uint64_t)sums[i] + values[i]);
    }
    return sums;
}

static bool wants_line(struct code *code, struct module *module, const struct tally *tally,
                       int64_t steps)
{
    enum line_source source = module_line_source(module, code->round);
    if (source != LINES_IN_DEBUG_FILE)
        return source == LINES_IN_BINARY;
    module->has_counted_work |=
        steps >= STEPS_WORTH_A_DEBUG_FILE || (tally->flops && steps >= FLOPS_WORTH_A_DEBUG_FILE);
    return module->kind == REC__MODULE__KIND__PROGRAM || tally->flops ||
           steps >= STEPS_WORTH_A_LINE;
}

/* Consecutive counters are mostly in one function, so the last one found is kept. */
struct booking {
    struct ledger *ledger;
    struct code *code; /* NULL if only the totals are wanted */
    const struct module *module;
    uint64_t from, until;
    uint32_t function;
};

static uint32_t function_at(struct booking *booking, struct module *module, uint64_t offset)
{
    if (booking->code &&
        (module != booking->module || offset < booking->from || offset >= booking->until)) {
        booking->module = module;
        booking->from = offset;
        booking->function = code_function_at(booking->code, module, offset, &booking->until);
    }
    return booking->function;
}

static void book(const struct image_reader *reader, uint32_t number, int64_t steps,
                 struct booking *booking)
{
    const struct exact_image *image = reader->image;
    struct exact_counter counter = image->counters[number];
    struct exact_block block = image->blocks[counter.block % EXACT_BLOCK_LIMIT];
    struct module *module =
        block.mapping < reader->modules.count ? reader->modules.items[block.mapping] : NULL;
    if (!module)
        return;
    const struct exact_mapping *mapping = &image->mappings[block.mapping];
    uint64_t offset = block.native - mapping->start + mapping->file_offset;
    int64_t weight = counter.counts_units ? steps / MOST_LANES : steps;
    for (uint32_t i = 0; i < (uint32_t)counter.first + counter.count; i++) {
        const struct exact_instruction *instruction =
            &image->instructions[(block.first_instruction + i) % EXACT_INSTRUCTION_LIMIT];
        if (i >= counter.first) {
            struct tally tally;
            memcpy(&tally, instruction->tally, sizeof tally);
            uint32_t location = booking->code && wants_line(booking->code, module, &tally, weight)
                                    ? code_line_location(booking->code, module, offset)
                                    : 0;
            ledger_add(booking->ledger, function_at(booking, module, offset), location, &tally,
                       steps, counter.counts_units);
        }
        offset += instruction->length;
    }
}

/* Gives whether there were any. */
static bool book_changes(const struct image_reader *reader, const int64_t *sums,
                         const int64_t *before, size_t count, struct booking booking)
{
    bool changed = false;
    for (uint32_t i = 0; i < count; i++) {
        if (sums[i] != before[i]) {
            book(reader, i, (int64_t)((uint64_t)sums[i] - before[i]), &booking);
            changed = true;
        }
    }
    return changed;
}

static void write_totals(struct image_reader *reader, const int64_t *sums, size_t count)
{
    while (reader->totalled.count < count)
        ARRAY_PUSH(reader->totalled, 0);
    if (!book_changes(reader, sums, reader->totalled.items, count,
                      (struct booking){.ledger = &reader->totals}))
        return;
    memcpy(reader->totalled.items, sums, count * sizeof *sums);
    ledger_write(&reader->totals, reader->context->writer, reader->process, reader->serial + 1);
}

/* What has been written is kept in the shared memory, for a recorder that takes over. */
static void write_details(const struct image_reader *reader, const int64_t *sums, size_t count)
{
    struct code *code = reader->context->code;
    struct ledger ledger = {0};
    AUTO_FREE int64_t *recorded = xcalloc(count, sizeof *recorded);
    read_counters(reader, EXACT_RECORDED, recorded, count);
    if (memcmp(sums, recorded, count * sizeof *sums) == 0 ||
        pwrite(reader->memory, sums, count * sizeof *sums,
               exact_counters_offset(reader->serial, EXACT_RECORDED)) < 0)
        return;
    code->round++;
    book_changes(reader, sums, recorded, count, (struct booking){.ledger = &ledger, .code = code});
    code_write_locations(code);
    ledger_write(&ledger, reader->context->writer, reader->process, 0);
    ledger_free(&ledger);
    modules_trim(&code->modules);
}

void image_reader_write(struct image_reader *reader, bool with_details)
{
    size_t count = reader->image->counter_count % (EXACT_COUNTER_LIMIT + 1);
    image_reader_find_modules(reader);
    AUTO_FREE int64_t *sums = sum_threads(reader, count);
    write_totals(reader, sums, count);
    if (with_details) {
        write_details(reader, sums, count);
        reader->counters_detailed = count;
    }
}
