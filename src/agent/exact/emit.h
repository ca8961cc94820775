/* Writes machine code, and the marks that lead from it back to the native state.
 *
 * A signal may arrive between any two instructions. So the emitter's state always says how to get
 * the job's registers back, and each instruction is written under a mark that holds that state.
 * Nothing here touches the job's stack, whose red zone may be in use. */
#pragma once

#include "agent/exact/decode.h"
#include "agent/exact/thread.h"

#include <string.h>

struct emitter {
    uint8_t *start, *at;
    uint64_t block; /* the native address that marks count from */
    struct exact_mark *marks;
    uint32_t mark_count;
    /* What holds before the next instruction to be written. */
    uint64_t native;
    unsigned state, spare;
    int owed;
};

/* What a rip-relative operand goes through when its target is out of reach. */
static const uint8_t spare_registers[] = {RBX, RSI, RDI, RDX, R11, R14, R15, R10};

/* Starts an instruction. */
void emit_mark(struct emitter *emitter);

static inline void emit_bytes(struct emitter *emitter, const void *bytes, size_t size)
{
    memcpy(emitter->at, bytes, size);
    emitter->at += size;
}

#define EMIT_MORE(emitter, ...)                                                                    \
    emit_bytes(emitter, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))
#define EMIT(emitter, ...) (emit_mark(emitter), EMIT_MORE(emitter, __VA_ARGS__))

static inline void emit_32(struct emitter *emitter, uint32_t value)
{
    emit_bytes(emitter, &value, sizeof value);
}

/* An instruction whose memory operand is an offset from GS. The bytes come before the ModRM. */
#define EMIT_ON_THREAD(emitter, number, offset, ...)                                               \
    (EMIT(emitter, 0x65, __VA_ARGS__, (uint8_t)(((number)&7) << 3 | 4), 0x25),                     \
     emit_32(emitter, offset))

void emit_store(struct emitter *emitter, uint32_t offset, unsigned from);
void emit_load(struct emitter *emitter, unsigned to, uint32_t offset);
void emit_constant(struct emitter *emitter, unsigned to, uint64_t value);

/* `which` is MARK_RAX_SAVED, MARK_RCX_SAVED or both. Saving what is saved does nothing. */
void emit_save(struct emitter *emitter, unsigned which);
void emit_restore(struct emitter *emitter, unsigned which);
/* Frees the flags and rcx, at the price of rax. */
void emit_save_flags(struct emitter *emitter);
void emit_restore_flags(struct emitter *emitter);

enum { CONDITION_NOT_EQUAL = 5, CONDITION_ALWAYS = 16 };
/* Gives the place of the displacement, which can be changed while other threads run it. */
uint8_t *emit_branch(struct emitter *emitter, unsigned condition);
void patch_branch(uint8_t *displacement, const void *target);

/* An instruction that does not branch. */
void emit_copy(struct emitter *emitter, const struct instruction *instruction);
/* Loads the target of an indirect jump or call into rax. */
void emit_load_target(struct emitter *emitter, const struct instruction *instruction);
