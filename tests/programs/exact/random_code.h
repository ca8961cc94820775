/* Writes a seeded random sequence of instructions, at addresses that are the same in every run. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

#define CODE ((uint8_t *)0x200000000000)
#define CODE_SIZE (256 * KIB)
#define DATA_SIZE (4 * KIB)
#define GUARD (CODE + MIB)
#define STATE ((struct state *)(CODE + 2 * MIB))

/* The last two cannot both be in reach of a translation, wherever it is put. */
static uint8_t *const data_pages[] = {CODE + 3 * MIB, CODE + 2046 * MIB, CODE - 2046 * MIB};

struct state {
    uint8_t vectors_in[4 * KIB], vectors_out[4 * KIB];
    uint64_t registers[16], flags;
    uint64_t loop_counts[8];
    uint8_t stack[2 * KIB];
    uint64_t callers_stack; /* last, as it differs between runs */
};

/* For the handler of a fault, by offset in the code. */
struct fault_site {
    uint8_t length;
    bool writes_flags;
};
extern struct fault_site fault_sites[CODE_SIZE];

uint64_t random_next(void);
/* The code is a function that keeps no register but rsp. It takes the xsave mask in rax. */
void random_code_write(uint64_t seed);
