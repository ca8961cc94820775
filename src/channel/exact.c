#include "channel/exact.h"

#include <stddef.h>

static const struct exact_block *find_block(const struct exact_image *image, uint64_t address)
{
    uint32_t arena = 0, arena_count = image->arena_count % (EXACT_ARENA_LIMIT + 1);
    while (arena < arena_count && address - image->arenas[arena].start >= EXACT_ARENA_SIZE)
        arena++;
    if (arena == arena_count)
        return NULL;
    const struct exact_block *found = NULL;
    uint32_t low = 0, high = image->arenas[arena].block_count % (EXACT_ARENA_BLOCK_LIMIT + 1);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        const struct exact_block *block =
            &image->blocks[image->arena_blocks[arena][middle] % EXACT_BLOCK_LIMIT];
        if (block->cache <= address) {
            found = block;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

bool exact_find_position(const struct exact_image *image, uint64_t address,
                         struct exact_position *position)
{
    const struct exact_block *block = find_block(image, address);
    if (!block)
        return false;
    uint64_t offset = address - block->cache;
    struct exact_mark mark = {0};
    for (uint32_t i = 0; i < block->mark_count; i++) {
        struct exact_mark next = image->marks[(block->first_mark + i) % EXACT_MARK_LIMIT];
        if (next.offset > offset)
            break;
        mark = next;
    }
    uint64_t advance = mark.state & MARK_LINEAR ? offset - mark.offset : 0;
    *position = (struct exact_position){block, mark, block->native + mark.native + advance};
    return true;
}
