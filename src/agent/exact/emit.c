#include "agent/exact/emit.h"

#include "agent/exact/support.h"

/* Processors fetch code in aligned pieces of at least this size, each all old or all new. */
#define FETCH_SIZE 16

void emit_mark(struct emitter *emitter)
{
    uint32_t offset = (uint32_t)(emitter->at - emitter->start);
    int32_t native = (int32_t)(emitter->native - emitter->block);
    if (emitter->mark_count) {
        const struct exact_mark *last = &emitter->marks[emitter->mark_count - 1];
        int32_t advance = last->state & MARK_LINEAR ? (int32_t)(offset - last->offset) : 0;
        /* A linear mark also covers the first instruction that is not a copy. */
        if (last->native + advance == native && exact_runs_owed(*last) == emitter->owed &&
            (last->state == emitter->state || last->state == (emitter->state | MARK_LINEAR)))
            return;
    }
    emitter->marks[emitter->mark_count++] =
        (struct exact_mark){native, offset & 0x7fff, emitter->state & 0x3ff, emitter->spare & 7,
                            (unsigned)(emitter->owed + 1) & 15};
}

static uint8_t rex_for(unsigned number)
{
    return number >= R8 ? 0x4c : 0x48;
}

void emit_store(struct emitter *emitter, uint32_t offset, unsigned from)
{
    EMIT_ON_THREAD(emitter, from, offset, rex_for(from), 0x89);
}

void emit_load(struct emitter *emitter, unsigned to, uint32_t offset)
{
    EMIT_ON_THREAD(emitter, to, offset, rex_for(to), 0x8b);
}

void emit_constant(struct emitter *emitter, unsigned to, uint64_t value)
{
    bool wide = value > UINT32_MAX;
    EMIT(emitter, (uint8_t)(0x40 | wide << 3 | to >> 3), (uint8_t)(0xb8 | (to & 7)));
    emit_32(emitter, (uint32_t)value);
    if (wide)
        emit_32(emitter, (uint32_t)(value >> 32));
}

/* The state changes after both instructions, so that they share a mark. */
void emit_save(struct emitter *emitter, unsigned which)
{
    if (which & ~emitter->state & MARK_RAX_SAVED)
        emit_store(emitter, THREAD_SLOT(saved_rax), RAX);
    if (which & ~emitter->state & MARK_RCX_SAVED)
        emit_store(emitter, THREAD_SLOT(saved_rcx), RCX);
    emitter->state |= which;
}

void emit_restore(struct emitter *emitter, unsigned which)
{
    if (which & MARK_RCX_SAVED)
        emit_load(emitter, RCX, THREAD_SLOT(saved_rcx));
    if (which & MARK_RAX_SAVED)
        emit_load(emitter, RAX, THREAD_SLOT(saved_rax));
    emitter->state &= ~which;
}

void emit_save_flags(struct emitter *emitter)
{
    emit_save(emitter, MARK_RAX_SAVED | MARK_RCX_SAVED);
    EMIT(emitter, 0x9f);             /* lahf */
    EMIT(emitter, 0x0f, 0x90, 0xc0); /* seto al */
    emitter->state |= MARK_FLAGS_IN_RAX;
}

void emit_restore_flags(struct emitter *emitter)
{
    EMIT(emitter, 0x3c, 0x81); /* cmp al, -127: overflows if al is 1 */
    EMIT(emitter, 0x9e);       /* sahf */
    emitter->state &= ~MARK_FLAGS_IN_RAX;
    emit_restore(emitter, MARK_RAX_SAVED | MARK_RCX_SAVED);
}

uint8_t *emit_branch(struct emitter *emitter, unsigned condition)
{
    size_t opcode_size = condition == CONDITION_ALWAYS ? 1 : 2;
    emit_mark(emitter);
    /* Unlike a nop, an idle prefix does not part a branch from its comparison. */
    while ((uintptr_t)(emitter->at + opcode_size) % FETCH_SIZE > FETCH_SIZE - sizeof(int32_t))
        EMIT_MORE(emitter, 0x2e);
    if (condition == CONDITION_ALWAYS)
        EMIT_MORE(emitter, 0xe9);
    else
        EMIT_MORE(emitter, 0x0f, (uint8_t)(0x80 | condition));
    emit_32(emitter, 0);
    return emitter->at - sizeof(int32_t);
}

void patch_branch(uint8_t *displacement, const void *target) /* NOLINT: written by the asm */
{
    int32_t value = (int32_t)((const uint8_t *)target - (displacement + sizeof value));
    __asm__ volatile("movl %1, (%0)" : : "r"(displacement), "r"(value) : "memory");
}

static bool reaches(const struct emitter *emitter, const struct instruction *instruction)
{
    int64_t distance = (int64_t)(instruction->target - (uintptr_t)emitter->at);
    return fits_32_bits(distance) &&
           fits_32_bits(distance - 2 * (int64_t)ZYDIS_MAX_INSTRUCTION_LENGTH);
}

/* For the instruction that has just been written. */
static void aim(const struct emitter *emitter, uint8_t *displacement, uint64_t target)
{
    int32_t value = (int32_t)(target - (uintptr_t)emitter->at);
    memcpy(displacement, &value, sizeof value);
}

/* [rip + d] becomes [spare + 0], which has the same length. The encoding's B bit, idle until now,
 * decides which half of the registers the spare must come from. */
static void copy_through_spare(struct emitter *emitter, const struct instruction *instruction)
{
    emitter->spare = instruction->rex & 1 ? COUNT_OF(spare_registers) / 2 : 0;
    while (instruction->registers_used >> spare_registers[emitter->spare] & 1)
        emitter->spare++;
    unsigned spare = spare_registers[emitter->spare];
    emit_store(emitter, THREAD_SLOT(saved_spare), spare);
    emitter->state |= MARK_SPARE_SAVED;
    emit_constant(emitter, spare, instruction->target);

    uint8_t *copy = emitter->at;
    emit_mark(emitter);
    emit_bytes(emitter, instruction->bytes, instruction->length);
    copy[instruction->modrm_offset] =
        (uint8_t)(0x80 | (copy[instruction->modrm_offset] & 0x38) | (spare & 7));
    memset(copy + instruction->displacement_offset, 0, sizeof(int32_t));

    emitter->native += instruction->length;
    emitter->state &= ~MARK_UNITS_AHEAD;
    emit_load(emitter, spare, THREAD_SLOT(saved_spare));
    emitter->state &= ~MARK_SPARE_SAVED;
}

void emit_copy(struct emitter *emitter, const struct instruction *instruction)
{
    if (instruction->is_rip_relative && !reaches(emitter, instruction)) {
        copy_through_spare(emitter, instruction);
        return;
    }
    uint8_t *copy = emitter->at;
    emitter->state |= MARK_LINEAR;
    emit_mark(emitter);
    emit_bytes(emitter, instruction->bytes, instruction->length);
    if (instruction->is_rip_relative)
        aim(emitter, copy + instruction->displacement_offset, instruction->target);
    emitter->native += instruction->length;
    emitter->state &= ~(MARK_LINEAR | MARK_UNITS_AHEAD);
}

void emit_load_target(struct emitter *emitter, const struct instruction *instruction)
{
    bool far = instruction->is_rip_relative && !reaches(emitter, instruction);
    if (far)
        emit_constant(emitter, RAX, instruction->target);
    emit_mark(emitter);
    if (instruction->uses_fs)
        EMIT_MORE(emitter, 0x64);
    if (instruction->has_short_address)
        EMIT_MORE(emitter, 0x67);
    if (far) {
        EMIT_MORE(emitter, 0x48, 0x8b, 0x00); /* mov rax, [rax] */
        return;
    }
    const uint8_t *modrm = instruction->bytes + instruction->modrm_offset;
    EMIT_MORE(emitter, 0x48 | instruction->rex, 0x8b, *modrm & 0xc7); /* mov rax, the operand */
    emit_bytes(emitter, modrm + 1, instruction->length - instruction->modrm_offset - 1U);
    if (instruction->is_rip_relative)
        aim(emitter, emitter->at - sizeof(int32_t), instruction->target);
}
