/* Adds a node's I/O to the run's, and works out what the agent missed. */
#include "analysis/files.h"

#include "base/pseudo_device.h"

#include "base/text.h"

#include <math.h>

/* The block layer counts whole pages or more, so its figure says that something was missed only
 * when it is well above what the calls account for. */
#define ROUNDING_PER_CALL (64.0 * KIB)
#define ROUNDING_IN_ALL (4.0 * MIB)

struct seen {
    double everything[IO_DIRECTIONS], in_files[IO_DIRECTIONS], file_calls[IO_DIRECTIONS];
};

static struct file_row *row_of(struct files *files, const char *path)
{
    uint32_t number = pool_add(&files->paths, path);
    if (number == files->rows.count)
        ARRAY_PUSH(files->rows, {.path = files->paths.strings.items[number],
                                 .hidden = path[0] == '/' ? starts_with(path, "/proc/") ||
                                                                starts_with(path, "/sys/") ||
                                                                is_pseudo_device(path)
                                                          : !starts_with(path, "std")});
    return &files->rows.items[number];
}

static void add_tally(struct files *files, struct run *run, const struct node *node,
                      const struct io_tally *tally, struct seen *seen, struct map *takers)
{
    struct file_row *row = row_of(files, node->file_io.paths.strings.items[tally->path]), own = {0};
    int32_t rank = tally->process != NO_INDEX
                       ? node_process_rank(node, &node->processes.items[tally->process])
                       : node_launch_rank(&node->launches.items[tally->launch]);
    for (int kind = 0; kind < IO_COUNTS; kind++)
        row->counts[kind] += own.counts[kind] = (double)tally->counts[kind];
    /* Waiting on a terminal or a pipe is not file I/O. */
    if (!row->hidden && !equals(row->path, "stdin"))
        run->io_seconds += file_seconds(&own);
    for (uint32_t direction = 0; direction < IO_DIRECTIONS; direction++) {
        const double *counts = own.counts + direction * IO_PER_DIRECTION;
        uint64_t key = map_pair(tally->path * IO_DIRECTIONS + direction, rank);
        /* A launcher that passes on its ranks' output is not one of them. */
        bool is_rank = rank != NO_RANK || !node->launches.items[tally->launch].has_ranks_inside;
        row->ranks[direction] += counts[1] > 0 && is_rank && !map_get(takers, key);
        map_add(takers, key, counts[1] > 0);
        seen->everything[direction] += counts[0];
        seen->in_files[direction] += row->hidden ? 0 : counts[0];
        seen->file_calls[direction] += row->hidden ? 0 : counts[1];
    }
}

static void add_remainder(struct files *files, const struct launch_io *io, const struct seen *seen)
{
    files->with_totals++;
    files->saw_async_io |= io->saw_async_io;
    for (int direction = 0; direction < IO_DIRECTIONS; direction++) {
        double missed = fmax((double)io->bytes[direction] - seen->everything[direction], 0);
        double beyond_calls = (double)io->storage_bytes[direction] - seen->in_files[direction];
        bool from_storage =
            io->has_agent && beyond_calls > missed +
                                                seen->file_calls[direction] * ROUNDING_PER_CALL +
                                                ROUNDING_IN_ALL;
        files->remainder[direction] += from_storage ? beyond_calls : missed;
        files->from_storage[direction] |= from_storage;
        files->unchecked[direction] |= seen->in_files[direction] > (double)io->bytes[direction];
        files->storage_bytes[direction] += (double)io->storage_bytes[direction];
    }
}

static void add_node(void *state, struct run *run, struct node *node)
{
    struct files *files = state;
    const struct node_files *io = &node->file_io;
    files->launches += node->launches.count;
    ARRAY_FOR_EACH(launch, io->launches)
        files->with_agent += launch->has_agent;
    if (files->with_agent && isnan(run->io_seconds))
        run->io_seconds = 0;

    AUTO_FREE struct seen *seen = xcalloc(node->launches.count, sizeof *seen);
    struct map takers = {0};
    ARRAY_FOR_EACH(tally, io->tallies)
        add_tally(files, run, node, tally, &seen[tally->launch], &takers);
    map_free(&takers);
    for (size_t i = 0; i < io->launches.count; i++)
        if (io->launches.items[i].has_totals)
            add_remainder(files, &io->launches.items[i], &seen[i]);
    ARRAY_FOR_EACH(attribute, io->layouts) {
        struct file_row *row = row_of(files, io->paths.strings.items[attribute->path]);
        lustre_layout_free(&row->layout);
        if (!lustre_parse(attribute->bytes, attribute->size, &row->layout))
            lustre_layout_free(&row->layout);
    }
}

static void free_files(void *state)
{
    struct files *files = state;
    ARRAY_FOR_EACH(row, files->rows)
        lustre_layout_free(&row->layout);
    ARRAY_FREE(files->rows);
    pool_free(&files->paths);
}

const struct topic file_topic = {sizeof(struct files), add_node, files_report, free_files};
