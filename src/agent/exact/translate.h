/* Turns a block of native code into a copy that counts. This needs the engine's lock. */
#pragma once

#include "agent/exact/block.h"
#include "agent/exact/link.h"

/* Gives NULL if the tables or the cache are full. An `arena` of -1 leaves the choice open. */
struct translation *translate(const struct block *block, bool with_pad, int arena);

/* Gives the new counter's number. */
uint32_t counter_new(struct exact_counter counter);
