/* Counts a job's file I/O at the C library's system call wrappers. */
#pragma once

#include "channel/files.h"

#include <stdbool.h>
#include <stddef.h>

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* NULL while this process is not counting. */
extern struct file_table *table;

/* In the order of their claim to the table's room. */
enum file_use { USE_STAT, USE_READ, USE_WRITE };

/* table.c. Gives the path's entry, or that of a folder above it once the table is full. */
uint32_t file_named(char *path, size_t length, enum file_use use);
const char *file_name(uint32_t file);
/* The calling thread's counts for an entry. */
_Atomic uint64_t *counts_of(uint32_t file);
void table_start(void);
void table_forked(void);
/* Stops counting and unmaps the table, if that is safe. */
bool table_release(void);
bool is_own_process(void);

/* descriptors.c. */
void descriptors_start(void);
/* These give 0 for no file. */
uint32_t file_of(int descriptor, bool written);
uint32_t file_opened(int descriptor, int flags);
uint32_t file_at(int folder, const char *path);
void forget_descriptors(unsigned first, unsigned last);

/* wrappers.c and streams.c. */
void wrappers_start(void);
void streams_start(void);

static inline void add_count(_Atomic uint64_t *count, uint64_t amount)
{
    atomic_fetch_add_explicit(count, amount, memory_order_relaxed);
}

/* `first` is COUNT_READ_BYTES or COUNT_WRITE_BYTES. A call that failed is not counted. */
static inline void count_transfer(int descriptor, enum file_count first, long bytes, uint64_t ticks)
{
    uint32_t file = table && bytes >= 0 ? file_of(descriptor, first == COUNT_WRITE_BYTES) : 0;
    if (!file)
        return;
    _Atomic uint64_t *counts = counts_of(file) + first;
    add_count(&counts[0], bytes);
    add_count(&counts[1], 1);
    add_count(&counts[2], ticks);
}

static inline void count_operation(uint32_t file, enum file_count kind, uint64_t ticks)
{
    if (!file)
        return;
    _Atomic uint64_t *counts = counts_of(file);
    add_count(&counts[kind], 1);
    add_count(&counts[COUNT_OTHER_TICKS], ticks);
}

/* Where the job has forbidden the instruction, it has turned us off too. */
static inline uint64_t ticks_now(void)
{
    return table ? file_ticks() : 0;
}

static inline uint64_t ticks_since(uint64_t start)
{
    uint64_t now = ticks_now();
    return start && now > start ? now - start : 0;
}
