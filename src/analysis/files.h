/* The run's I/O, as files.c gathers it and file_tables.c shows it. */
#pragma once

#include "analysis/lustre.h"
#include "analysis/run.h"

#define NO_FILE "[no file]"

struct file_row {
    const char *path;
    bool hidden; /* /proc, /sys, pipes, sockets and the like */
    double counts[IO_COUNTS];
    uint32_t ranks[IO_DIRECTIONS];
    lustre_layout layout;
};

struct files {
    struct pool paths;
    ARRAY(struct file_row) rows; /* by path */
    double remainder[IO_DIRECTIONS], storage_bytes[IO_DIRECTIONS];
    bool from_storage[IO_DIRECTIONS]; /* the remainder is the block layer's figure */
    bool unchecked[IO_DIRECTIONS];    /* the agent saw processes that the kernel's totals lack */
    size_t launches, with_agent, with_totals;
    bool saw_async_io;
};

static inline double file_seconds(const struct file_row *row)
{
    return (row->counts[IO_READ_NS] + row->counts[IO_WRITE_NS] + row->counts[IO_OTHER_NS]) * 1e-9;
}

void files_report(void *state, struct run *run, struct report *report);
