/* A node's I/O. */
#pragma once

#include "base/array.h"
#include "base/pool.h"

/* In the order of the run format's FileCounts. */
enum io_count {
    IO_READ_BYTES,
    IO_READ_CALLS,
    IO_READ_NS,
    IO_WRITE_BYTES,
    IO_WRITE_CALLS,
    IO_WRITE_NS,
    IO_OPENS,
    IO_SEEKS,
    IO_STATS,
    IO_SYNCS,
    IO_OTHER_NS,
    IO_MAPPED_BYTES,
    IO_COUNTS
};

/* A direction's three counts start at its number times this. */
enum io_direction { IO_READ, IO_WRITE, IO_DIRECTIONS };
#define IO_PER_DIRECTION 3

struct io_tally {
    uint32_t path, launch, process; /* the process may be NO_INDEX */
    uint64_t counts[IO_COUNTS];
};

struct launch_io {
    bool has_agent, has_totals, saw_async_io;
    uint64_t bytes[IO_DIRECTIONS], storage_bytes[IO_DIRECTIONS];
};

struct lustre_attribute {
    uint32_t path;
    uint8_t *bytes;
    size_t size;
};

struct node_files {
    struct pool paths;
    ARRAY(struct io_tally) tallies;
    struct map tally_numbers;
    ARRAY(struct launch_io) launches; /* by index in the node; may be shorter */
    ARRAY(struct lustre_attribute) layouts;
};

void node_files_free(struct node_files *files);
