#include "agent/exact/translate.h"

#include "agent/exact/cache.h"
#include "agent/exact/count.h"
#include "agent/exact/image.h"
#include "agent/exact/support.h"

/* A step of a counter in memory takes several cycles, and each waits for the one before. So a short
 * loop is unrolled, and counted once for all of its copies. */
#define MOST_COPIES 8
#define UNROLLED_INSTRUCTION_LIMIT 128
#define LOOP_ALIGNMENT 32
#define BLOCKS_IN_A_BATCH 1024
/* Signals need counters too, and cannot do without. */
#define COUNTERS_KEPT_FREE 4096

struct work {
    struct emitter emitter;
    const struct block *block;
    struct translation *translation;
    uint32_t number;
    struct exit *exits[BLOCK_RUN_LIMIT + 1];
    size_t exit_count;
    /* Out of an unrolled loop's copies, and the place to which they all lead. */
    uint8_t *early_exits[MOST_COPIES - 1], *after_loop;
    size_t early_exit_count;
};

uint32_t counter_new(struct exact_counter counter)
{
    uint32_t number = image->counter_count;
    image->counters[number] = counter;
    atomic_store_explicit(&image->counter_count, number + 1, memory_order_release);
    return number;
}

static void stand_between_runs(struct emitter *emitter, uint64_t native)
{
    emitter->native = native;
    emitter->state = MARK_BETWEEN_RUNS;
    emitter->owed = 0;
}

static void branch_to(struct work *work, unsigned condition, uint64_t target)
{
    struct exit *exit = work->exits[work->exit_count++] =
        exit_new(work->translation, EXIT_BRANCH, target);
    exit->branch = emit_branch(&work->emitter, condition);
}

static void go_on_at(struct work *work, uint64_t target)
{
    stand_between_runs(&work->emitter, target);
    branch_to(work, CONDITION_ALWAYS, target);
}

/* The stack gets the native return address, so unwinders, longjmp and the profiler see no change.
 * A wide address comes from after the branch, whose place the caller gives to put_return_address.
 */
static uint8_t *push_return_address(struct emitter *emitter, uint64_t address)
{
    if (fits_32_bits((int64_t)address)) {
        EMIT(emitter, 0x68);
        emit_32(emitter, (uint32_t)address);
        return NULL;
    }
    EMIT(emitter, 0xff, 0x35, 0, 0, 0, 0); /* push [rip + d] */
    return emitter->at - sizeof(int32_t);
}

static void put_return_address(struct emitter *emitter, uint8_t *displacement, uint64_t address)
{
    if (!displacement)
        return;
    emitter->at += -(uintptr_t)emitter->at % sizeof address;
    patch_branch(displacement, emitter->at);
    emit_bytes(emitter, &address, sizeof address);
}

static void emit_indirect(struct emitter *emitter, const struct instruction *instruction)
{
    uint64_t next = instruction->address + instruction->length;
    uint8_t *literal = NULL;
    emit_save(emitter, MARK_RAX_SAVED | MARK_RCX_SAVED);
    if (instruction->flow != FLOW_RETURN) {
        emit_load_target(emitter, instruction);
    } else if (instruction->target == 0) {
        EMIT(emitter, 0x58); /* pop rax */
    } else {
        EMIT(emitter, 0x48, 0x8b, 0x04, 0x24); /* mov rax, [rsp] */
        EMIT(emitter, 0x48, 0x8d, 0xa4, 0x24); /* lea rsp, [rsp + d] */
        emit_32(emitter, (uint32_t)(instruction->target + sizeof next));
    }
    if (instruction->flow == FLOW_INDIRECT_CALL)
        literal = push_return_address(emitter, next);
    emitter->owed = 0;
    emit_indirect_branch(emitter);
    put_return_address(emitter, literal, next);
}

/* The engine sees each call first. Most it sends back to be made here, where a signal that
 * interrupts them finds the job's state. */
static void emit_system_call(struct work *work, uint64_t next)
{
    struct emitter *emitter = &work->emitter;
    struct exit *exit = exit_new(work->translation, EXIT_SYSTEM_CALL, next);
    emit_exit_stub(emitter, exit);
    exit->branch = emitter->at;
    emitter->state = MARK_SYSTEM_CALL;
    EMIT(emitter, 0x0f, 0x05);
    stand_between_runs(emitter, next);
    emitter->state |= MARK_SYSTEM_CALL;
    emit_constant(emitter, RCX, next);
    go_on_at(work, next);
}

static void emit_count_branch(struct work *work, const struct instruction *instruction)
{
    struct emitter *emitter = &work->emitter;
    emit_mark(emitter);
    emit_bytes(emitter, instruction->bytes, instruction->length);
    uint8_t *untaken = emitter->at;
    go_on_at(work, instruction->address + instruction->length);
    untaken[-1] = (uint8_t)(emitter->at - untaken);
    go_on_at(work, instruction->target);
}

static void emit_instruction(struct work *work, const struct instruction *instruction)
{
    struct emitter *emitter = &work->emitter;
    uint64_t next = instruction->address + instruction->length;
    uint8_t *literal = NULL, index = (uint8_t)(instruction - work->block->instructions);
    switch (instruction->flow) {
    case FLOW_NEXT:
    case FLOW_TRAP:
        if (instruction->units.source == UNITS_NONE)
            emit_copy(emitter, instruction);
        else
            emit_copy_counting_units(
                emitter, instruction,
                counter_new((struct exact_counter){work->number, index, 1, true}));
        break;
    case FLOW_BRANCH:
        branch_to(work, instruction->opcode & 15, instruction->target);
        emitter->native = next;
        break;
    case FLOW_COUNT_BRANCH:
        emit_count_branch(work, instruction);
        break;
    case FLOW_TRANSACTION:
        /* It aborts at once, as any transaction may. */
        emit_constant(emitter, RAX, 0);
        go_on_at(work, instruction->target);
        break;
    case FLOW_CALL:
        literal = push_return_address(emitter, next);
        /* fall through */
    case FLOW_JUMP:
        go_on_at(work, instruction->target);
        put_return_address(emitter, literal, next);
        break;
    case FLOW_SYSTEM_CALL:
        emit_system_call(work, next);
        break;
    default:
        emit_indirect(emitter, instruction);
    }
}

/* An indirect branch has to save it anyway, and these do not read it. */
static bool leaves_rcx_saved(const struct instruction *instruction)
{
    return instruction->flow == FLOW_RETURN ||
           (instruction->flow == FLOW_INDIRECT_JUMP && instruction->is_rip_relative);
}

/* Counts where the flags are free, or failing that before the last instruction. */
static void emit_run(struct work *work, const struct instruction *first,
                     const struct instruction *last, uint32_t counter, int runs)
{
    struct emitter *emitter = &work->emitter;
    const struct instruction *place = last;
    while (place > first && !place->overwrites_flags)
        place--;
    place = place->overwrites_flags ? place : last;
    for (const struct instruction *instruction = first; instruction <= last; instruction++) {
        if (instruction == place && place->overwrites_flags) {
            emit_count_over_flags(emitter, counter, runs);
        } else if (instruction == place) {
            emit_count_keeping_flags(emitter, counter, runs);
            if (!leaves_rcx_saved(last))
                emit_restore(emitter, MARK_RCX_SAVED);
        }
        emit_instruction(work, instruction);
    }
    emitter->owed = 0;
}

static const struct instruction *end_of_run(const struct block *block,
                                            const struct instruction *first)
{
    while (first->flow == FLOW_NEXT && first + 1 < block->instructions + block->count)
        first++;
    return first;
}

static int copies_of_first_run(const struct block *block)
{
    const struct instruction *last = end_of_run(block, block->instructions);
    if (block->is_checked || last->flow != FLOW_BRANCH || last->target != block->start)
        return 1;
    for (const struct instruction *instruction = block->instructions; instruction < last;
         instruction++)
        if (instruction->units.source != UNITS_NONE)
            return 1;
    return (int)MIN(UNROLLED_INSTRUCTION_LIMIT / (last + 1 - block->instructions), MOST_COPIES);
}

static void emit_uncounted_copy(struct work *work, const struct instruction *last)
{
    struct emitter *emitter = &work->emitter;
    for (const struct instruction *instruction = work->block->instructions; instruction < last;
         instruction++)
        emit_copy(emitter, instruction);
    work->early_exits[work->early_exit_count++] = emit_branch(emitter, (last->opcode & 15) ^ 1);
    emitter->native = work->block->start;
    emitter->owed++;
}

static void emit_early_exits(struct work *work, uint32_t counter)
{
    struct emitter *emitter = &work->emitter;
    const struct instruction *last = end_of_run(work->block, work->block->instructions);
    for (size_t i = 0; i < work->early_exit_count; i++) {
        patch_branch(work->early_exits[i], emitter->at);
        stand_between_runs(emitter, last->address + last->length);
        emitter->owed = (int)i + 1;
        emit_count_keeping_flags(emitter, counter, emitter->owed);
        emit_restore(emitter, MARK_RCX_SAVED);
        patch_branch(emit_branch(emitter, CONDITION_ALWAYS), work->after_loop);
    }
}

static void emit_runs(struct work *work, int copies)
{
    const struct instruction *all = work->block->instructions, *last = all;
    uint32_t first_counter = image->counter_count;
    for (const struct instruction *first = all; first < all + work->block->count;
         first = last + 1) {
        last = end_of_run(work->block, first);
        uint32_t counter = counter_new((struct exact_counter){work->number, (uint8_t)(first - all),
                                                              (uint8_t)(last + 1 - first), false});
        for (int copy = 1; first == all && copy < copies; copy++)
            emit_uncounted_copy(work, last);
        emit_run(work, first, last, counter, first == all ? copies : 1);
        work->after_loop = work->after_loop ?: work->emitter.at;
    }
    if (last->flow == FLOW_NEXT || last->flow == FLOW_TRAP || last->flow == FLOW_BRANCH)
        go_on_at(work, work->block->end);
    emit_early_exits(work, first_counter);
}

static uint8_t *emit_changed_stub(struct work *work)
{
    struct emitter *emitter = &work->emitter;
    uint8_t *stub = emitter->at;
    emitter->state = MARK_RAX_SAVED | MARK_RCX_SAVED | MARK_FLAGS_IN_RAX;
    emit_restore_flags(emitter);
    emit_exit_stub(emitter, exit_new(work->translation, EXIT_CODE_CHANGED, work->block->start));
    return stub;
}

/* Each load is aligned, as the job may have alignment checking on. */
static void emit_check(struct emitter *emitter, const struct block *block, const uint8_t *changed)
{
    size_t size = block->end - block->start;
    emit_save_flags(emitter);
    emit_constant(emitter, RCX, block->start);
    for (size_t at = 0, step; at < size; at += step) {
        for (step = sizeof(uint32_t); (block->start + at) % step || at + step > size;)
            step /= 2;
        emit_mark(emitter);
        if (step == sizeof(uint16_t))
            EMIT_MORE(emitter, 0x66);
        bool is_near = at <= INT8_MAX;
        EMIT_MORE(emitter, step == 1 ? 0x80 : 0x81, is_near ? 0x79 : 0xb9); /* cmp [rcx + at] */
        emit_bytes(emitter, &at, is_near ? 1 : sizeof(uint32_t));
        emit_bytes(emitter, block->bytes + at, step);
        patch_branch(emit_branch(emitter, CONDITION_NOT_EQUAL), changed);
    }
    emit_restore_flags(emitter);
}

static void emit_block(struct work *work, bool with_pad)
{
    struct emitter *emitter = &work->emitter;
    int copies = copies_of_first_run(work->block);
    const uint8_t *changed = work->block->is_checked ? emit_changed_stub(work) : NULL;
    if (with_pad)
        emit_pad(emitter, work->translation);
    else if (copies > 1)
        emitter->at += -(uintptr_t)emitter->at % LOOP_ALIGNMENT;
    work->translation->body = emitter->at;
    if (changed)
        emit_check(emitter, work->block, changed);
    emit_runs(work, copies);
    for (size_t i = 0; i < work->exit_count; i++) {
        stand_between_runs(emitter, work->exits[i]->target);
        emit_exit_stub(emitter, work->exits[i]);
        patch_branch(work->exits[i]->branch, work->exits[i]->stub);
    }
}

static struct exact_block *describe(const struct block *block, const uint8_t *cache)
{
    struct exact_block *described = &image->blocks[image->block_count++];
    *described = (struct exact_block){.native = block->start,
                                      .cache = (uintptr_t)cache,
                                      .mapping = block->mapping,
                                      .first_instruction = image->instruction_count,
                                      .first_mark = image->mark_count,
                                      .first_counter = image->counter_count,
                                      .instruction_count = (uint8_t)block->count};
    for (size_t i = 0; i < block->count; i++) {
        struct exact_instruction *instruction = &image->instructions[image->instruction_count++];
        instruction->length = block->instructions[i].length;
        _Static_assert(sizeof instruction->tally == sizeof(struct tally), "it is stored whole");
        memcpy(instruction->tally, &block->instructions[i].tally, sizeof instruction->tally);
    }
    return described;
}

/* Gets pages in batches once a program has proved to be large. */
static void populate_tables(void)
{
    if (image->block_count == 0 || image->block_count % BLOCKS_IN_A_BATCH)
        return;
#define POPULATE(table, count)                                                                     \
    populate(&image->table[image->count],                                                          \
             image->count / image->block_count * BLOCKS_IN_A_BATCH * sizeof *image->table)
    POPULATE(blocks, block_count);
    POPULATE(instructions, instruction_count);
    POPULATE(marks, mark_count);
}

static bool tables_have_room(void)
{
    return link_has_room() && image->counter_count + COUNTERS_KEPT_FREE < EXACT_COUNTER_LIMIT &&
           image->instruction_count + BLOCK_INSTRUCTION_LIMIT < EXACT_INSTRUCTION_LIMIT &&
           image->mark_count + BLOCK_SIZE_LIMIT < EXACT_MARK_LIMIT;
}

struct translation *translate(const struct block *block, bool with_pad, int arena)
{
    arena = cache_arena_near(arena < 0 ? block->start : image->arenas[arena].start);
    if (arena < 0 || !tables_have_room())
        return NULL;
    populate_tables();
    uint8_t *start = cache_free_space(arena);
    struct work work = {.emitter = {.start = start,
                                    .at = start,
                                    .block = block->start,
                                    .marks = &image->marks[image->mark_count],
                                    .native = block->start},
                        .block = block,
                        .translation = translation_new(),
                        .number = image->block_count};
    *work.translation =
        (struct translation){.native = block->start, .native_end = block->end, .arena = arena};
    struct exact_block *described = describe(block, start);
    emit_block(&work, with_pad);
    described->mark_count = (uint16_t)work.emitter.mark_count;
    described->counter_count = (uint8_t)(image->counter_count - described->first_counter);
    image->mark_count += work.emitter.mark_count;
    cache_commit(arena, work.number, work.emitter.at);

    translation_publish(work.translation);
    for (size_t i = 0; i < work.exit_count; i++) {
        struct translation *target = translation_find(work.exits[i]->target, false);
        if (target)
            exit_link(work.exits[i], target);
    }
    return work.translation;
}
