#include "agent/exact/block.h"

#include "agent/exact/forms.h"
#include "agent/exact/link.h"
#include "agent/exact/regions.h"

/* Most code runs once or never, so outside loops little is translated on a guess, or twice. */
#define RUNS_OUTSIDE_LOOPS 3

static bool all_are_checked;

void blocks_check_all(void)
{
    if (!all_are_checked)
        translations_withdraw(0, UINT64_MAX);
    all_are_checked = true;
}

static int find_code(uint64_t address, struct region *region)
{
    enum region_answer answer = regions_find(address, region);
    return answer == REGION_NOT_EXECUTABLE              ? BLOCK_NOT_EXECUTABLE
           : answer == REGION_FOUND && region->readable ? GAP_NONE
                                                        : GAP_UNREADABLE_CODE;
}

static int read_instruction(struct block *block, uint64_t limit)
{
    const uint8_t *bytes = (const uint8_t *)block->end;
    size_t size = MIN(limit - block->end, ZYDIS_MAX_INSTRUCTION_LENGTH);
    if (block->is_checked)
        bytes = memcpy(block->bytes + (block->end - block->start), bytes, size);
    int result = size ? forms_decode(bytes, size, block->end, &block->instructions[block->count])
                      : DECODE_CUT_SHORT;
    if (result == GAP_NONE)
        block->end += block->instructions[block->count++].length;
    return result;
}

/* An instruction that lies in two regions is a block of its own. */
static int read_straddler(struct block *block, uint64_t boundary)
{
    struct region next;
    int result = find_code(boundary, &next);
    if (result != GAP_NONE)
        return result;
    block->is_checked |= next.may_change;
    return read_instruction(block, next.end);
}

static bool goes_on(const struct block *block, bool is_in_loop, size_t *runs)
{
    const struct instruction *last = &block->instructions[block->count - 1];
    if (block->count == BLOCK_INSTRUCTION_LIMIT)
        return false;
    /* The store may have changed the next instruction. */
    if (block->is_checked)
        return last->flow == FLOW_NEXT && !last->may_store_to_code;
    if (last->flow != FLOW_BRANCH)
        return last->flow == FLOW_NEXT;
    if (++*runs == BLOCK_RUN_LIMIT || block->end / PAGE != block->start / PAGE)
        return false;
    return is_in_loop || (*runs < RUNS_OUTSIDE_LOOPS && !translation_find(block->end, false));
}

int block_read(uint64_t address, bool is_in_loop, struct block *block)
{
    struct region region;
    int result = find_code(address, &region);
    if (result != GAP_NONE)
        return result;
    block->start = block->end = address;
    block->mapping = region.mapping;
    block->is_checked = region.may_change || all_are_checked;
    block->count = 0;
    result = read_instruction(block, region.end);
    if (result == DECODE_CUT_SHORT)
        return read_straddler(block, region.end);
    size_t runs = 0;
    for (int next = result; next == GAP_NONE && goes_on(block, is_in_loop, &runs);)
        next = read_instruction(block, region.end);
    return result;
}
