/* Shared memory in which the I/O agent counts, for one launch. The job's processes add to it with
 * no lock, so one that is killed at any point leaves it whole. Its size is fixed: past the limits,
 * files are counted by folder. */
#pragma once

#include "base/macros.h"

#include <stdatomic.h>
#include <stdint.h>

#define FILES_VARIABLE "FLOPSIGHT_FILES"

/* Each limit is on the number of entries so far, so the later ones are reserves. */
#define FILES_NAMED_LIMIT 24576
#define FILES_WRITTEN_LIMIT 32768
#define FILES_FOLDER_LIMIT 38912
#define FILES_ENTRY_LIMIT 40960
#define FILES_INDEX_SIZE 131072
#define FILES_TALLY_LIMIT 98304
#define FILES_PATH_BYTES (6 * MIB)

/* The same order as in the run format's FileCounts. */
enum file_count {
    COUNT_READ_BYTES,
    COUNT_READ_CALLS,
    COUNT_READ_TICKS,
    COUNT_WRITE_BYTES,
    COUNT_WRITE_CALLS,
    COUNT_WRITE_TICKS,
    COUNT_OPENS,
    COUNT_SEEKS,
    COUNT_STATS,
    COUNT_SYNCS,
    COUNT_OTHER_TICKS,
    COUNT_MAPPED_BYTES,
    FILE_COUNTS
};

/* One rank's counts for a file. A thread that uses the file heavily gets one to itself. */
struct file_tally {
    _Alignas(128) _Atomic uint64_t counts[FILE_COUNTS];
    _Atomic uint32_t file; /* set last */
    uint32_t next;         /* of the same file */
    uint32_t owner;        /* the same in all processes of a rank */
    uint32_t lane;
    int32_t pid; /* of its first user */
};

struct file_entry {
    uint32_t hash, path;
    _Atomic uint32_t first_tally;
};

/* Entries and tallies are numbered from 1. */
struct file_table {
    _Atomic uint32_t entry_count, tally_count, path_bytes, lanes;
    _Atomic uint32_t saw_async_io;
    _Atomic uint32_t streams[3]; /* hashes of what the job's standard streams were at its start */
    _Atomic uint32_t index[FILES_INDEX_SIZE];
    struct file_entry entries[FILES_ENTRY_LIMIT + 1];
    struct file_tally tallies[FILES_TALLY_LIMIT + 1];
    char paths[FILES_PATH_BYTES];
};

/* Several times cheaper than clock_gettime(). The recorder finds out how long a tick is. */
static inline uint64_t file_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}
