/* Chooses the native instructions that make up a block.
 *
 * A block goes on past conditional branches, so that the untaken side costs no jump. Each stretch
 * up to a branch is a run, and has a counter. */
#pragma once

#include "agent/exact/decode.h"

#define BLOCK_INSTRUCTION_LIMIT 128
#define BLOCK_RUN_LIMIT 8

struct block {
    uint64_t start, end;
    uint32_t mapping;
    bool is_checked; /* its bytes are compared on every entry */
    size_t count;
    struct instruction instructions[BLOCK_INSTRUCTION_LIMIT];
    /* Of a checked block, as they were when decoded. */
    uint8_t bytes[BLOCK_INSTRUCTION_LIMIT * ZYDIS_MAX_INSTRUCTION_LENGTH];
};

enum { BLOCK_NOT_EXECUTABLE = -1 };
/* `is_in_loop`: a branch goes back to the address.
 * Gives GAP_NONE, why the first instruction cannot be translated, or BLOCK_NOT_EXECUTABLE. */
int block_read(uint64_t address, bool is_in_loop, struct block *block);

/* For when a thread runs natively, and so can change the memory map unseen. */
void blocks_check_all(void);
