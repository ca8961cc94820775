/* What the engine has in place of a C library. It runs between any two instructions of the job, so
 * it may use none of the job's locks, errno or vector registers, nor a function that the job can
 * replace. support.c therefore also defines the string functions. */
#pragma once

#include "base/macros.h"
#include "base/raw_syscall.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One lock guards translation and all tables. A signal never finds its own thread holding it. */
void engine_lock(void);
void engine_unlock(void);

/* Zeroed memory that costs nothing until it is touched, or NULL. */
void *reserve(size_t size);
/* The same, for memory that release_tables() gives back once no thread runs translated. */
void *reserve_table(size_t size);
void release_tables(void);
/* For the same memory, if it is filled in order. Gives where to begin so that a small program has
 * small pages, and a large one is spared most of its page faults. */
void *begin_before_huge_pages(void *memory, size_t size);
#define HUGE_PAGE_SLACK (2 * MIB)
/* Spares the page faults of memory that is about to be written. */
void populate(void *start, size_t size);
/* Whether the job's pointer can be read, for a size from 8 bytes to a page. */
bool is_readable(uint64_t address, size_t size);

static inline bool call_failed(long result)
{
    return (unsigned long)result > -4096UL;
}

static inline bool fits_32_bits(int64_t value)
{
    return value == (int32_t)value;
}
