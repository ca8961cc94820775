/* The code that steps a thread's counters. */
#pragma once

#include "agent/exact/emit.h"

/* Only before an instruction that overwrites the flags. */
void emit_count_over_flags(struct emitter *emitter, uint32_t counter, int runs);
/* Leaves rcx saved. */
void emit_count_keeping_flags(struct emitter *emitter, uint32_t counter, int runs);

/* Copies an instruction whose work varies, and counts its units. */
void emit_copy_counting_units(struct emitter *emitter, const struct instruction *instruction,
                              uint32_t counter);
