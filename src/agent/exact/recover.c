#include "agent/exact/recover.h"

#include "agent/exact/image.h"
#include "agent/exact/support.h"
#include "agent/exact/system_calls.h"
#include "agent/exact/translate.h"

#define FLAGS_IN_AH 0xd5
#define OVERFLOW_FLAG 0x800

const uint8_t context_slots[GPR_COUNT] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                          REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                          REG_R12, REG_R13, REG_R14, REG_R15};

/* By instruction: the counter of runs that were cut short just after it, or 0. */
static uint32_t *partial_runs;

bool recover_start(void)
{
    partial_runs = reserve_table(EXACT_INSTRUCTION_LIMIT * sizeof *partial_runs);
    return partial_runs;
}

static void restore_registers(const struct thread *thread, struct exact_mark mark, greg_t *context)
{
    greg_t rax = context[REG_RAX];
    if (mark.state & MARK_FLAGS_IN_RAX)
        context[REG_EFL] = (context[REG_EFL] & ~(FLAGS_IN_AH | OVERFLOW_FLAG)) |
                           (rax >> 8 & FLAGS_IN_AH) | (rax & 1 ? OVERFLOW_FLAG : 0);
    if (mark.state & MARK_RAX_SAVED)
        context[REG_RAX] = (greg_t)thread->saved_rax;
    if (mark.state & MARK_RCX_SAVED)
        context[REG_RCX] = (greg_t)thread->saved_rcx;
    if (mark.state & MARK_SPARE_SAVED)
        context[context_slots[spare_registers[mark.spare]]] = (greg_t)thread->saved_spare;
}

/* The thread will go on in another block, if at all. So this run counts only as far as it got. */
static void settle_run(int64_t *counters, const struct exact_position *position)
{
    const struct exact_block *block = position->block;
    uint32_t run = block->first_counter, done = 0;
    if (position->mark.state & MARK_BETWEEN_RUNS) {
        counters[run] += exact_runs_owed(position->mark);
        return;
    }
    for (uint64_t address = block->native; address < position->native; done++)
        address += image->instructions[block->first_instruction + done].length;
    for (uint32_t i = run; i < block->first_counter + block->counter_count; i++)
        if (!image->counters[i].counts_units && image->counters[i].first <= done)
            run = i;
    counters[run] += exact_runs_owed(position->mark);

    struct exact_counter partial = image->counters[run];
    partial.count = (uint8_t)(done - partial.first);
    if (!partial.count)
        return;
    uint32_t *known = &partial_runs[block->first_instruction + done - 1];
    if (!*known && image->counter_count < EXACT_COUNTER_LIMIT)
        *known = counter_new(partial);
    if (*known)
        counters[*known]++;
    else
        launch_note_gap(GAP_NO_ROOM, 0, 0, 0, "");
}

void recover_native_state(struct thread *thread, const struct exact_position *position,
                          greg_t *context)
{
    unsigned state = position->mark.state;
    greg_t native = state & MARK_IN_TRANSIT ? context[REG_RAX] : (greg_t)position->native;
    /* syscall leaves the address after it in rcx, also when the kernel has it made again. */
    uint64_t ahead = context[REG_RCX] - context[REG_RIP];
    if (state & MARK_SYSTEM_CALL && (state & MARK_BETWEEN_RUNS || ahead == SYSTEM_CALL_LENGTH))
        context[REG_RCX] = native + (state & MARK_BETWEEN_RUNS ? 0 : SYSTEM_CALL_LENGTH);
    context[REG_RIP] = native;
    restore_registers(thread, position->mark, context);

    int64_t *counters = thread_counters(thread);
    if (state & MARK_UNITS_AHEAD)
        counters[thread->unit_counter] -= (int64_t)thread->units;
    if (state & MARK_REPEATS_AHEAD)
        counters[thread->unit_counter] -= context[REG_RCX];
    settle_run(counters, position);
}
