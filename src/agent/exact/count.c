#include "agent/exact/count.h"

/* In the 64 bytes that sttilecfg stores. */
#define TILE_ROW_BYTES(tile) (THREAD_SLOT(tile_shapes) + 16 + 2 * (tile))
#define TILE_ROWS(tile) (THREAD_SLOT(tile_shapes) + 48 + (tile))

static uint32_t slot_of(uint32_t counter)
{
    return (uint32_t)(COUNTERS_OFFSET + counter * sizeof(int64_t));
}

void emit_count_over_flags(struct emitter *emitter, uint32_t counter, int runs)
{
    EMIT_ON_THREAD(emitter, 0, slot_of(counter), 0x48, 0x83); /* add */
    EMIT_MORE(emitter, (uint8_t)runs);
    emitter->owed -= runs;
}

void emit_count_keeping_flags(struct emitter *emitter, uint32_t counter, int runs)
{
    emit_save(emitter, MARK_RCX_SAVED);
    emit_load(emitter, RCX, slot_of(counter));
    EMIT(emitter, 0x48, 0x8d, 0x49, (uint8_t)runs); /* lea rcx, [rcx + runs] */
    emit_store(emitter, slot_of(counter), RCX);
    emitter->owed -= runs;
}

/* Adds or subtracts rcx, keeping the flags. */
static void count_repeats(struct emitter *emitter, const struct instruction *instruction,
                          uint32_t counter, bool subtract)
{
    emit_save(emitter, MARK_RAX_SAVED | MARK_RCX_SAVED);
    if (instruction->has_short_address)
        EMIT(emitter, 0x89, 0xc9); /* mov ecx, ecx */
    emit_load(emitter, RAX, slot_of(counter));
    if (subtract)
        EMIT(emitter, 0x48, 0xf7, 0xd1);             /* not rcx */
    EMIT(emitter, 0x48, 0x8d, 0x44, 0x08, subtract); /* lea rax, [rax + rcx + subtract] */
    emit_store(emitter, slot_of(counter), RAX);
    emitter->state ^= MARK_REPEATS_AHEAD;
    emit_restore(emitter, MARK_RAX_SAVED | MARK_RCX_SAVED);
}

static void load_active_lanes(struct emitter *emitter, const struct units *units)
{
    uint8_t number = units->registers[0], modrm = 0xc8 | (number & 7);
    if (units->source == UNITS_MASK && units->lanes <= 16) {
        EMIT(emitter, 0xc5, 0xf8, 0x93, modrm); /* kmovw ecx, k */
    } else if (units->source == UNITS_MASK) {
        /* kmovd ecx, k or kmovq rcx, k */
        EMIT(emitter, 0xc4, 0xe1, units->lanes == 32 ? 0x7b : 0xfb, 0x93, modrm);
    } else {
        /* vmovmskps or vmovmskpd ecx, ymm */
        EMIT(emitter, 0xc4, number < 8 ? 0xe1 : 0xc1, units->source == UNITS_SIGNS_64 ? 0x7d : 0x7c,
             0x50, modrm);
    }
    if (units->lanes < 16) {
        EMIT(emitter, 0x81, 0xe1); /* and ecx */
        emit_32(emitter, (1U << units->lanes) - 1);
    }
    EMIT(emitter, 0xf3, 0x48, 0x0f, 0xb8, 0xc9); /* popcnt rcx, rcx */
}

static void multiply_by_row_bytes(struct emitter *emitter, unsigned tile)
{
    emit_store(emitter, THREAD_SLOT(units), RCX);
    EMIT_ON_THREAD(emitter, RCX, TILE_ROW_BYTES(tile), 0x0f, 0xb7);     /* movzx */
    EMIT_ON_THREAD(emitter, RCX, THREAD_SLOT(units), 0x48, 0x0f, 0xaf); /* imul */
}

static void load_tile_units(struct emitter *emitter, const struct units *units)
{
    EMIT_ON_THREAD(emitter, 0, THREAD_SLOT(tile_shapes), 0xc4, 0xe2, 0x79, 0x49); /* sttilecfg */
    EMIT_ON_THREAD(emitter, RCX, TILE_ROWS(units->registers[0]), 0x0f, 0xb6);     /* movzx */
    multiply_by_row_bytes(emitter, units->registers[0]);
    if (units->source == UNITS_TILE_BYTES)
        return;
    /* Each result, of 4 bytes, takes an FMA for every 2 bytes in a row of the first factor. */
    multiply_by_row_bytes(emitter, units->registers[1]);
    EMIT(emitter, 0xc1, 0xe9, 2); /* shr ecx, 2 */
}

void emit_copy_counting_units(struct emitter *emitter, const struct instruction *instruction,
                              uint32_t counter)
{
    enum unit_source source = instruction->units.source;
    EMIT_ON_THREAD(emitter, 0, THREAD_SLOT(unit_counter), 0xc7); /* mov */
    emit_32(emitter, counter);
    if (source == UNITS_REPEATS) {
        count_repeats(emitter, instruction, counter, false);
        emit_copy(emitter, instruction);
        /* Only cmps and scas can stop early. */
        if ((instruction->opcode & 0xf6) == 0xa6)
            count_repeats(emitter, instruction, counter, true);
        emitter->state &= ~MARK_REPEATS_AHEAD;
        return;
    }
    /* Before the instruction, since a gather clears its mask. */
    emit_save_flags(emitter);
    if (source == UNITS_TILE_BYTES || source == UNITS_TILE_PRODUCT)
        load_tile_units(emitter, &instruction->units);
    else
        load_active_lanes(emitter, &instruction->units);
    emit_store(emitter, THREAD_SLOT(units), RCX);
    EMIT_ON_THREAD(emitter, RCX, slot_of(counter), 0x48, 0x01); /* add */
    emitter->state |= MARK_UNITS_AHEAD;
    emit_restore_flags(emitter);
    emit_copy(emitter, instruction);
}
