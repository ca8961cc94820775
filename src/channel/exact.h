/* The shared memory of exact counting: one sparse memfd for each launch.
 *
 * Every program image in the job, made by exec or by fork, takes a serial number and with it a part
 * of the file. There it describes the code that it has translated, and each of its threads keeps
 * counters. Descriptions are only appended, and never change once their count covers them.
 *
 * An image locks the first byte of its part through the open file behind its mapping. So the lock
 * goes exactly when the image does, whatever ends it, and the recorder then frees the part. */
#pragma once

#include "base/macros.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define EXACT_VARIABLE "FLOPSIGHT_EXACT_MEMORY"

#define EXACT_IMAGE_LIMIT (1U << 23)
#define EXACT_THREAD_LIMIT 4096
#define EXACT_ARENA_LIMIT 64
#define EXACT_ARENA_SIZE (32 * MIB)
#define EXACT_ARENA_BLOCK_LIMIT (1U << 18)
#define EXACT_MAPPING_LIMIT (1U << 16)
#define EXACT_PATH_BYTES (4 * MIB)
#define EXACT_BLOCK_LIMIT (1U << 21)
#define EXACT_COUNTER_LIMIT (1U << 22)
#define EXACT_INSTRUCTION_LIMIT (1U << 24)
#define EXACT_MARK_LIMIT (1U << 24)
#define EXACT_GAP_LIMIT 16
#define EXACT_PROGRAM_SIZE 236

/* Why something went uncounted. */
enum exact_gap_reason {
    GAP_NONE,
    GAP_UNKNOWN_INSTRUCTION,
    GAP_UNSUPPORTED_INSTRUCTION,
    GAP_USES_GS,
    GAP_UNREADABLE_CODE,
    GAP_NO_ROOM,
    GAP_NO_SHARED_MEMORY,
    GAP_SHADOW_STACK,
    GAP_ADDRESS_SPACE_LIMIT,
    GAP_RAW_EXEC,
    GAP_PROGRAM, /* one that no agent can enter */
};

struct exact_gap {
    _Atomic uint32_t reason; /* written last */
    uint32_t obstacle;       /* for GAP_PROGRAM */
    uint64_t address;        /* where a thread left the translator, or 0 */
    uint64_t file_offset;
    char path[EXACT_PROGRAM_SIZE]; /* of the program, or of the file at the address */
};

enum exact_image_state { IMAGE_UNREADY, IMAGE_READY, IMAGE_FREED };

/* At the start of the file. */
struct exact_launch {
    _Atomic uint32_t image_count, gap_count;
    struct exact_gap gaps[EXACT_GAP_LIMIT];
    _Atomic uint8_t states[EXACT_IMAGE_LIMIT];
};

/* Executable memory. Mapping 0 stands for all that is in no file. */
struct exact_mapping {
    uint64_t start, file_offset, inode;
    uint32_t path; /* an offset into `paths` */
};

/* Consecutive native instructions, and their translation. */
struct exact_block {
    uint64_t native, cache;
    uint32_t mapping, first_instruction, first_mark, first_counter;
    uint16_t mark_count;
    uint8_t instruction_count, counter_count;
};

struct exact_instruction {
    uint8_t length;
    uint8_t tally[8]; /* a struct tally */
};

/* What one step of a counter stands for: a run through some of a block's instructions, or one unit
 * of an instruction whose work varies. */
struct exact_counter {
    uint32_t block;
    uint8_t first, count;
    bool counts_units;
};

enum exact_mark_state {
    MARK_LINEAR = 1,       /* copied instructions: the native address advances with the cache's */
    MARK_BETWEEN_RUNS = 2, /* no run is half done */
    MARK_IN_TRANSIT = 4,   /* the native address is in rax */
    MARK_RAX_SAVED = 8,
    MARK_RCX_SAVED = 16,
    MARK_SPARE_SAVED = 32,
    MARK_FLAGS_IN_RAX = 64,
    MARK_UNITS_AHEAD = 128,   /* counted for an instruction that has not run */
    MARK_REPEATS_AHEAD = 256, /* the same for rcx repetitions */
    MARK_SYSTEM_CALL = 512,
};

/* How to get the native state from an address in a block, up to the next mark. The stack pointer is
 * always native. */
struct exact_mark {
    int32_t native; /* from the block's */
    uint32_t offset : 15;
    uint32_t state : 10;
    uint32_t spare : 3; /* an index into the emitter's spare registers */
    uint32_t owed_plus_one : 4;
};

/* Runs completed, less runs counted. */
static inline int exact_runs_owed(struct exact_mark mark)
{
    return (int)mark.owed_plus_one - 1;
}

/* A stretch of code cache. */
struct exact_arena {
    uint64_t start;
    _Atomic uint32_t block_count;
};

struct exact_image {
    int32_t pid, parent_pid;
    int64_t started;
    bool forked;
    char name[16];
    _Atomic uint32_t thread_count, arena_count, mapping_count, counter_count;
    uint32_t path_bytes, block_count, instruction_count, mark_count;
    struct exact_arena arenas[EXACT_ARENA_LIMIT];
    struct exact_mapping mappings[EXACT_MAPPING_LIMIT];
    char paths[EXACT_PATH_BYTES];
    struct exact_block blocks[EXACT_BLOCK_LIMIT];
    struct exact_counter counters[EXACT_COUNTER_LIMIT];
    struct exact_instruction instructions[EXACT_INSTRUCTION_LIMIT];
    struct exact_mark marks[EXACT_MARK_LIMIT];
    /* In order of address. */
    uint32_t arena_blocks[EXACT_ARENA_LIMIT][EXACT_ARENA_BLOCK_LIMIT];
};

#define EXACT_IMAGE_STRIDE (UINT64_C(1) << 38)
#define EXACT_FILE_SIZE ((EXACT_IMAGE_LIMIT + 1) * EXACT_IMAGE_STRIDE)
#define EXACT_COUNTERS_SIZE (EXACT_COUNTER_LIMIT * sizeof(int64_t))
/* In place of a thread: the sums that the recorder has written to the run. */
#define EXACT_RECORDED EXACT_THREAD_LIMIT

static inline int64_t exact_image_offset(uint32_t serial)
{
    return (int64_t)((serial + 1) * EXACT_IMAGE_STRIDE);
}

static inline int64_t exact_counters_offset(uint32_t serial, uint32_t thread)
{
    return exact_image_offset(serial) + (int64_t)(1024 * MIB + thread * EXACT_COUNTERS_SIZE);
}

_Static_assert(sizeof(struct exact_image) <= 1024 * MIB, "the counters come after the tables");

struct exact_position {
    const struct exact_block *block;
    struct exact_mark mark;
    uint64_t native; /* meaningless if the mark is in transit */
};

/* Gives false if the address is not in the code cache. Any content of the image is safe to read. */
bool exact_find_position(const struct exact_image *image, uint64_t address,
                         struct exact_position *position);
