/* Decodes through a memory of earlier answers. Zydis is the slowest step of translation, and most
 * instructions differ from an earlier one only in their constants. This needs the engine's lock. */
#pragma once

#include "agent/exact/decode.h"

void forms_start(void);
/* Gives what decode_form() does, but fills in everything and keeps the vector registers. */
int forms_decode(const uint8_t *bytes, size_t size, uint64_t address, struct instruction *decoded);
