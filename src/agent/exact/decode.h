/* One native instruction, reduced to what the translator needs. */
#pragma once

#include "channel/exact.h"
#include "isa/x86_tally.h"

enum flow {
    FLOW_NEXT,
    FLOW_BRANCH,       /* on a condition of the flags */
    FLOW_COUNT_BRANCH, /* jrcxz and the loops, which have only a short form */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_INDIRECT_JUMP,
    FLOW_INDIRECT_CALL,
    FLOW_RETURN,
    FLOW_SYSTEM_CALL,
    FLOW_TRANSACTION,
    FLOW_TRAP, /* copied, but what follows may not be code */
};

struct instruction {
    uint64_t address;
    /* Of a direct branch or a rip-relative operand. For a return, the bytes to release. */
    uint64_t target;
    const uint8_t *bytes;
    enum flow flow;
    uint8_t length, opcode, modrm_offset, displacement_offset, immediate_size;
    uint8_t form_length; /* the bytes that decide all but the target */
    uint8_t rex;         /* the X and B bits, wherever the encoding keeps them */
    bool is_rip_relative, has_relative_target, has_short_address, uses_fs;
    bool overwrites_flags; /* all six, without reading any */
    bool may_store_to_code;
    uint16_t registers_used; /* a bit for each; only for a rip-relative instruction */
    struct tally tally;
    struct units units;
};

/* Before the first translation. Gives false if Zydis cannot be used. */
bool decode_start(void);

enum { DECODE_CUT_SHORT = -1 };
/* Gives GAP_NONE, why the instruction cannot be translated, or DECODE_CUT_SHORT. It leaves out the
 * address, the bytes and the target, and may change vector registers. */
int decode_form(const uint8_t *bytes, size_t size, struct instruction *decoded);
