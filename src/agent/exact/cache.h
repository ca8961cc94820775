/* Executable memory for translations, near the code that they come from so that rip-relative
 * operands still reach. Nothing in it is ever freed. All of this needs the engine's lock. */
#pragma once

#include "channel/exact.h"

/* No block is longer, nor has more marks. */
#define BLOCK_SIZE_LIMIT (32 * KIB)

/* Gives the index of an arena with room for a block, or -1. */
int cache_arena_near(uint64_t address);
uint8_t *cache_free_space(int arena);
/* Takes the space up to `end` for the block. */
void cache_commit(int arena, uint32_t block, uint8_t *end);
