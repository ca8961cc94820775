#include "source/files/files.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "channel/files.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#define LUSTRE_MAGIC 0x0bd00bd0
#define LAYOUT_SIZE_LIMIT (64 * KIB)
/* Each costs a request to the metadata server, so only files that matter are asked about. */
#define LAYOUTS_LIMIT 256
#define READ_BYTES_WORTH_A_LAYOUT (1 * MIB)
#define TALLIES_IN_A_RECORD 4096

enum { KERNEL_READ, KERNEL_WRITTEN, KERNEL_STORAGE_READ, KERNEL_STORAGE_WRITTEN, KERNEL_TOTALS };

struct written_tally {
    uint64_t counts[FILE_COUNTS];
};

struct counted_launch {
    struct launch *launch;
    const struct file_table *table; /* NULL without an agent */
    ARRAY(struct written_tally) written;
    struct map owners; /* a process of each */
    int64_t kernel_at_start[KERNEL_TOTALS];
};

struct files {
    const struct source_context *context;
    ARRAY(struct counted_launch) launches;
    struct map numbers; /* by the hash of a path */
    struct map worth_a_layout;
    int64_t first_time;
    uint64_t first_ticks;
    /* Not yet written. */
    ARRAY(char *) paths;
    ARRAY(uint32_t) file_numbers, processes;
    ARRAY(uint64_t) counts;
};

static void *open_source(const struct source_context *context)
{
    if (context->options->no_io) {
        record_note(context->writer, TOPIC_IO, "--no-io was given", "");
        return NULL;
    }
    struct files *files = NEW(struct files);
    *files =
        (struct files){.context = context, .first_time = clock_now(), .first_ticks = file_ticks()};
    return files;
}

/* A process's totals include the children that it has waited for, and its thread's do not. */
static bool read_children_s_totals(pid_t wrapper, int64_t totals[KERNEL_TOTALS])
{
    static const char *const keys[KERNEL_TOTALS] = {"rchar", "wchar", "read_bytes", "write_bytes"};
    AUTO_TEXT struct text all = {0}, own = {0};
    if (!process_read(&all, "/proc/%d/io", wrapper) ||
        !process_read(&own, "/proc/%d/task/%d/io", wrapper, wrapper))
        return false;
    for (int i = 0; i < KERNEL_TOTALS; i++)
        totals[i] = MAX(find_integer_field(all.bytes, keys[i], 0) -
                            find_integer_field(own.bytes, keys[i], 0),
                        0);
    return true;
}

static void adopt(void *source, struct launch *launch, struct handover *attachment)
{
    struct files *files = source;
    struct counted_launch *counted = ARRAY_PUSH(files->launches, {.launch = launch});
    /* After a takeover they include the recorder that died. */
    if (launch->resumed)
        read_children_s_totals(launch->wrapper, counted->kernel_at_start);
    void *memory = attachment->descriptors.count
                       ? mmap(NULL, sizeof(struct file_table), PROT_READ, MAP_SHARED,
                              attachment->descriptors.items[0], 0)
                       : MAP_FAILED;
    if (memory != MAP_FAILED)
        counted->table = memory;
    else
        record_note(files->context->writer, TOPIC_IO,
                    attachment->bytes.length ? attachment->bytes.bytes
                                             : "the recorder could not map the agent's memory",
                    "");
}

static uint32_t file_number(struct files *files, const struct file_table *table, uint32_t entry,
                            const uint64_t *counts)
{
    size_t place = MIN(table->entries[entry].path, FILES_PATH_BYTES - 1);
    AUTO_FREE char *path = xstrndup(table->paths + place, MIN(FILES_PATH_BYTES - place, PATH_MAX));
    uint64_t key = hash_string(0, path);
    uint32_t number = (uint32_t)map_get(&files->numbers, key);
    if (!number) {
        map_put(&files->numbers, key, number = (uint32_t)files->numbers.count + 1);
        ARRAY_PUSH(files->paths, xstrdup(path));
    }
    if (path[0] == '/' &&
        (counts[COUNT_WRITE_BYTES] || counts[COUNT_READ_BYTES] >= READ_BYTES_WORTH_A_LAYOUT) &&
        files->worth_a_layout.count < LAYOUTS_LIMIT && !map_get(&files->worth_a_layout, number))
        map_put_pointer(&files->worth_a_layout, number, TAKE(path));
    return number;
}

/* It stands for its rank. The first that we can still find is kept, as others may be gone. */
static uint32_t process_of(struct files *files, struct counted_launch *counted,
                           const struct file_tally *tally)
{
    struct process_table *processes = files->context->processes;
    struct process *process =
        map_get(&counted->owners, tally->owner) ? NULL : process_find(processes, tally->pid);
    if (process && !process->rank_unread)
        map_put(&counted->owners, tally->owner, process_id(processes, process));
    return (uint32_t)map_get(&counted->owners, tally->owner);
}

static void write_counts(struct files *files, Rec__FileCounts *record)
{
    RECORD_LIST(*record, paths, files->paths);
    RECORD_LIST(*record, files, files->file_numbers);
    RECORD_LIST(*record, processes, files->processes);
    RECORD_LIST(*record, counts, files->counts);
    record_write(files->context->writer, &record->base);
    ARRAY_FOR_EACH(path, files->paths)
        free(*path);
    files->paths.count = files->file_numbers.count = files->processes.count = files->counts.count =
        0;
    record->first = false;
}

static void collect(struct files *files, struct counted_launch *counted)
{
    const struct file_table *table = counted->table;
    Rec__FileCounts record = REC__FILE_COUNTS__INIT;
    record.launch = counted->launch->number;
    record.first = !counted->written.items;
    record.time = record_time(files->context->writer, clock_now());
    double tick_ns = (double)(clock_now() - files->first_time) /
                     (double)MAX(file_ticks() - files->first_ticks, 1);
    ARRAY_RESERVE(counted->written, 1);

    for (uint32_t i = 0, count = MIN(table->tally_count, FILES_TALLY_LIMIT); i < count; i++) {
        const struct file_tally *tally = &table->tallies[i + 1];
        uint64_t *written = (i < counted->written.count ? &counted->written.items[i]
                                                        : ARRAY_PUSH(counted->written, {0}))
                                ->counts;
        uint64_t now[FILE_COUNTS];
        for (int kind = 0; kind < FILE_COUNTS; kind++)
            now[kind] = atomic_load_explicit(&tally->counts[kind], memory_order_relaxed);
        uint32_t entry = tally->file;
        if (!entry || entry > FILES_ENTRY_LIMIT || memcmp(now, written, sizeof now) == 0)
            continue;
        ARRAY_PUSH(files->file_numbers, file_number(files, table, entry, now));
        ARRAY_PUSH(files->processes, process_of(files, counted, tally));
        for (int kind = 0; kind < FILE_COUNTS; kind++) {
            bool is_time =
                kind == COUNT_READ_TICKS || kind == COUNT_WRITE_TICKS || kind == COUNT_OTHER_TICKS;
            uint64_t step = now[kind] - written[kind];
            ARRAY_PUSH(files->counts, is_time ? (uint64_t)MIN((double)step * tick_ns, 1e18) : step);
            written[kind] = now[kind];
        }
        if (files->file_numbers.count == TALLIES_IN_A_RECORD)
            write_counts(files, &record);
    }
    if (files->file_numbers.count || record.first)
        write_counts(files, &record);
}

static void flush(void *source, int64_t now UNUSED)
{
    struct files *files = source;
    ARRAY_FOR_EACH(counted, files->launches)
        if (counted->table)
            collect(files, counted);
}

static void let_go(struct counted_launch *counted)
{
    if (counted->table)
        munmap((void *)TAKE(counted->table), sizeof(struct file_table));
    ARRAY_FREE(counted->written);
    map_free(&counted->owners);
}

static void release(void *source, struct launch *launch)
{
    struct files *files = source;
    ARRAY_FOR_EACH(counted, files->launches) {
        if (counted->launch != launch)
            continue;
        Rec__IoTotals record = REC__IO_TOTALS__INIT;
        int64_t totals[KERNEL_TOTALS];
        if (counted->table) {
            collect(files, counted);
            record.saw_async_io = counted->table->saw_async_io;
        }
        let_go(counted);
        /* A `flopsight run` that vanished has reported no usage, and has no totals either. */
        if (!launch->usage.ru_maxrss || !read_children_s_totals(launch->wrapper, totals))
            continue;
        record.launch = launch->number;
        record.bytes_read = MAX(totals[KERNEL_READ] - counted->kernel_at_start[KERNEL_READ], 0);
        record.bytes_written =
            MAX(totals[KERNEL_WRITTEN] - counted->kernel_at_start[KERNEL_WRITTEN], 0);
        record.storage_bytes_read =
            MAX(totals[KERNEL_STORAGE_READ] - counted->kernel_at_start[KERNEL_STORAGE_READ], 0);
        record.storage_bytes_written = MAX(
            totals[KERNEL_STORAGE_WRITTEN] - counted->kernel_at_start[KERNEL_STORAGE_WRITTEN], 0);
        record_write(files->context->writer, &record.base);
    }
}

/* At the end, because a composite layout gets its later parts as the file grows. */
static void write_layout(struct files *files, uint32_t number, const char *path)
{
    struct statfs system;
    if (statfs(path, &system) < 0 || system.f_type != LUSTRE_MAGIC)
        return;
    AUTO_FREE uint8_t *bytes = xcalloc(LAYOUT_SIZE_LIMIT, 1);
    ssize_t size = getxattr(path, "lustre.lov", bytes, LAYOUT_SIZE_LIMIT);
    Rec__LustreLayout record = REC__LUSTRE_LAYOUT__INIT;
    record.file = number;
    record.attribute = (ProtobufCBinaryData){MAX(size, 0), bytes};
    if (size > 0)
        record_write(files->context->writer, &record.base);
}

static void close_source(void *source)
{
    struct files *files = source;
    MAP_FOR_EACH(entry, &files->worth_a_layout) {
        write_layout(files, (uint32_t)entry->key, (char *)entry->value);
        free((char *)entry->value);
    }
    ARRAY_FOR_EACH(counted, files->launches)
        let_go(counted);
    ARRAY_FREE(files->launches);
    map_free(&files->numbers);
    map_free(&files->worth_a_layout);
    ARRAY_FREE(files->paths);
    ARRAY_FREE(files->file_numbers);
    ARRAY_FREE(files->processes);
    ARRAY_FREE(files->counts);
    free(files);
}

const struct source_ops files_source = {
    .open = open_source,
    .adopt = adopt,
    .flush = flush,
    .release = release,
    .close = close_source,
    .attach = files_attach,
    .detach = files_detach,
};
