/* Steps from a frame to its caller, on a copy of the stack. */
#pragma once

#include "base/registers.h"

#include <stdbool.h>
#include <stddef.h>

#define UNWIND_BASE_CFA 0xff

/* A register's value in the caller: a register or the CFA, plus an offset, perhaps loaded. */
struct unwind_value {
    int32_t offset;
    uint8_t target, base;
    bool load;
    uint8_t unused; /* no padding, so that rules can be compared as bytes */
};

enum unwind_kind {
    UNWIND_CALL,
    UNWIND_SIGNAL, /* the caller was interrupted, so its address is not a return address */
    UNWIND_OUTERMOST,
    UNWIND_GUESS, /* no table: by the frame pointer */
};

struct unwind_rule {
    enum unwind_kind kind;
    uint32_t count;
    struct unwind_value cfa, restored[REGISTER_COUNT];
};

struct stack_copy {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

enum unwind_result { UNWIND_STEPPED, UNWIND_COMPLETE, UNWIND_TRUNCATED, UNWIND_FAILED };

extern const struct unwind_rule unwind_frame_pointer_rule;

enum unwind_result unwind_step(const struct unwind_rule *rule, const struct stack_copy *stack,
                               struct registers *registers);
