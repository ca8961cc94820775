#include "agent/exact/cache.h"

#include "agent/exact/image.h"
#include "agent/exact/support.h"

#include <sys/mman.h>

/* Leaves room for data well beyond the code, yet within 2 GiB of the arena. */
#define REACH (1536 * MIB)
#define BLOCK_ALIGNMENT 16

static uint8_t *free_space[EXACT_ARENA_LIMIT];

static bool is_near(uint64_t arena, uint64_t address)
{
    return (arena > address ? arena - address : address - arena) < REACH;
}

/* The kernel takes the place if it is free, and otherwise one of its own. */
static uint64_t map_arena(uint64_t place, uint64_t near, bool anywhere)
{
    long memory = raw_syscall(SYS_mmap, place, EXACT_ARENA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (call_failed(memory))
        return 0;
    if (anywhere || is_near(memory, near))
        return memory;
    raw_syscall(SYS_munmap, memory, EXACT_ARENA_SIZE);
    return 0;
}

/* Below the code if it can be. Above a program lies its heap, so there it stays far away. */
static uint64_t place_arena(uint64_t address)
{
    uint64_t base = address / EXACT_ARENA_SIZE * EXACT_ARENA_SIZE;
    uint64_t arena = map_arena(0, address, false);
    for (uint64_t step = EXACT_ARENA_SIZE; !arena && step < MIN(REACH, base);
         step += EXACT_ARENA_SIZE)
        arena = map_arena(base - step, address, false);
    for (uint64_t step = REACH - EXACT_ARENA_SIZE; !arena && step > 0; step -= EXACT_ARENA_SIZE)
        arena = map_arena(base + step, address, false);
    return arena ?: map_arena(0, address, true);
}

static bool has_room(uint32_t arena)
{
    return (uintptr_t)free_space[arena] + BLOCK_SIZE_LIMIT <=
               image->arenas[arena].start + EXACT_ARENA_SIZE &&
           image->arenas[arena].block_count < EXACT_ARENA_BLOCK_LIMIT;
}

int cache_arena_near(uint64_t address)
{
    /* What each was made for. One that could not be placed near still serves that code. */
    static uint64_t purposes[EXACT_ARENA_LIMIT];
    uint32_t count = image->arena_count;
    int roomy = -1;
    for (uint32_t i = 0; i < count; i++) {
        roomy = has_room(i) ? (int)i : roomy;
        if (roomy == (int)i && is_near(purposes[i], address))
            return roomy;
    }
    uint64_t start = count < EXACT_ARENA_LIMIT ? place_arena(address) : 0;
    if (!start)
        return roomy;
    purposes[count] = is_near(start, address) ? start : address;
    free_space[count] = begin_before_huge_pages((void *)start, EXACT_ARENA_SIZE);
    image->arenas[count].start = start;
    return (int)image->arena_count++;
}

uint8_t *cache_free_space(int arena)
{
    return free_space[arena];
}

void cache_commit(int arena, uint32_t block, uint8_t *end)
{
    free_space[arena] = end + -(uintptr_t)end % BLOCK_ALIGNMENT;
    image->arena_blocks[arena][image->arenas[arena].block_count] = block;
    image->arenas[arena].block_count++;
}
