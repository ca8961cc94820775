#include "agent/exact/link.h"

#include "agent/exact/support.h"
#include "agent/exact/switch.h"

#include <cpuid.h>

#define EXIT_LIMIT (1U << 23)
#define EXITS_IN_A_BLOCK 32
#define ADDRESS_BUCKETS (1U << 16)
#define FILTER_BITS (1U << 20)
#define PAGE_BUCKETS (1U << 13)
/* Indexed by the low 16 bits of a target. */
#define PAD_BUCKETS (1U << 16)
/* A pad is preceded by the address of the next, and a jump to it. */
#define PAD_PREFIX_SIZE 14

typedef _Atomic(const void *) pad_link;

static struct translation *translations, *by_address[ADDRESS_BUCKETS], *by_page[PAGE_BUCKETS];
/* Most searches are for code that has never run. This answers them without a cache miss. */
static uint8_t ever_translated[FILTER_BITS / 8];
static struct exit *exits;
static uint32_t translation_count, exit_count = EXIT_INDIRECT + 1;
static pad_link *pads;
static bool loop_is_fast;

static void *reserve_in_huge_pages(size_t size)
{
    void *memory = reserve_table(size + HUGE_PAGE_SLACK);
    return memory ? begin_before_huge_pages(memory, size + HUGE_PAGE_SLACK) : NULL;
}

bool link_start(void)
{
    size_t size = PAD_BUCKETS * sizeof *pads;
    char *room = reserve_table(2 * size);
    translations = reserve_in_huge_pages(EXACT_BLOCK_LIMIT * sizeof *translations);
    exits = reserve_in_huge_pages(EXIT_LIMIT * sizeof *exits);
    if (!room || !translations || !exits)
        return false;
    pads = (pad_link *)(room + -(uintptr_t)room % size);
    populate((void *)pads, size);
    populate(by_address, sizeof by_address);
    populate(ever_translated, sizeof ever_translated);
    for (size_t i = 0; i < PAD_BUCKETS; i++)
        atomic_init(&pads[i], (const void *)switch_indirect_miss);
    unsigned vendor;
    __get_cpuid_max(0, &vendor);
    loop_is_fast = vendor == signature_AMD_ebx;
    return true;
}

bool link_has_room(void)
{
    return translation_count < EXACT_BLOCK_LIMIT && exit_count + EXITS_IN_A_BLOCK < EXIT_LIMIT;
}

struct translation *translation_new(void)
{
    return &translations[translation_count++];
}

struct exit *exit_new(struct translation *from, enum exit_kind kind, uint64_t target)
{
    exits[exit_count] = (struct exit){.target = target, .from = from, .kind = kind};
    return &exits[exit_count++];
}

struct exit *exit_numbered(uint32_t number)
{
    return &exits[number];
}

void emit_exit_stub(struct emitter *emitter, struct exit *exit)
{
    exit->stub = emitter->at;
    EMIT_ON_THREAD(emitter, 0, THREAD_SLOT(exit), 0xc7); /* mov */
    emit_32(emitter, (uint32_t)(exit - exits));
    EMIT_ON_THREAD(emitter, 4, THREAD_SLOT(enter), 0xff); /* jmp */
}

/* Each branch has a jump of its own, for the predictor's sake. The table is aligned to its size, so
 * that a 16-bit move makes the index without a third register or the flags. */
void emit_indirect_branch(struct emitter *emitter)
{
    emitter->state |= MARK_IN_TRANSIT | MARK_BETWEEN_RUNS;
    emit_constant(emitter, RCX, (uintptr_t)pads / sizeof *pads);
    EMIT(emitter, 0x66, 0x89, 0xc1);             /* mov cx, ax */
    EMIT(emitter, 0xff, 0x24, 0xcd, 0, 0, 0, 0); /* jmp [rcx * 8] */
}

static pad_link *link_before(const void *pad)
{
    return (pad_link *)((const char *)pad - PAD_PREFIX_SIZE);
}

void emit_pad(struct emitter *emitter, struct translation *translation)
{
    emitter->state = MARK_IN_TRANSIT | MARK_BETWEEN_RUNS | MARK_RAX_SAVED | MARK_RCX_SAVED;
    emitter->at += -(uintptr_t)emitter->at % sizeof(pad_link) + sizeof(pad_link);
    uint8_t *miss = emitter->at;
    EMIT(emitter, 0xff, 0x25); /* jmp [the link] */
    emit_32(emitter, -PAD_PREFIX_SIZE);

    translation->pad = emitter->at;
    int64_t offset = loop_is_fast - (int64_t)translation->native;
    if (fits_32_bits(offset)) {
        EMIT(emitter, 0x48, 0x8d, 0x88); /* lea rcx, [rax + offset] */
        emit_32(emitter, (uint32_t)offset);
    } else {
        emit_constant(emitter, RCX, offset);
        EMIT(emitter, 0x48, 0x8d, 0x0c, 0x08); /* lea rcx, [rax + rcx] */
    }
    /* Neither way touches the flags. With `loop`, a hit takes no branch. */
    if (!loop_is_fast)
        EMIT(emitter, 0xe3, 2); /* jrcxz */
    uint8_t back = (uint8_t)(miss - (emitter->at + 2));
    EMIT(emitter, loop_is_fast ? 0xe2 : 0xeb, back);
    emitter->state &= ~(MARK_IN_TRANSIT | MARK_BETWEEN_RUNS);
    emit_restore(emitter, MARK_RAX_SAVED | MARK_RCX_SAVED);
}

static struct translation **address_bucket(uint64_t address)
{
    return &by_address[(address ^ address >> 16) % ADDRESS_BUCKETS];
}

void translation_publish(struct translation *translation)
{
    struct translation **bucket = address_bucket(translation->native);
    translation->next_by_address = *bucket;
    *bucket = translation;
    ever_translated[translation->native % FILTER_BITS / 8] |=
        (uint8_t)(1U << translation->native % 8);
    bucket = &by_page[translation->native / PAGE % PAGE_BUCKETS];
    translation->next_by_page = *bucket;
    *bucket = translation;
    if (translation->pad) {
        pad_link *first = &pads[translation->native % PAD_BUCKETS];
        atomic_init(link_before(translation->pad), *first);
        *first = translation->pad;
    }
}

struct translation *translation_find(uint64_t address, bool with_pad)
{
    if (!(ever_translated[address % FILTER_BITS / 8] >> address % 8 & 1))
        return NULL;
    struct translation *found = *address_bucket(address);
    while (found && (found->native != address || (with_pad && !found->pad)))
        found = found->next_by_address;
    return found;
}

bool exit_link(struct exit *exit, struct translation *target)
{
    if (!fits_32_bits(target->body - (exit->branch + sizeof(int32_t))))
        return false;
    /* Another thread may have come through the same exit just before. */
    int32_t displacement;
    memcpy(&displacement, exit->branch, sizeof displacement);
    if (exit->branch + sizeof displacement + displacement == exit->stub) {
        patch_branch(exit->branch, target->body);
        exit->next_link = target->links;
        target->links = exit;
    }
    return true;
}

void translation_withdraw(struct translation *translation)
{
    if (translation->withdrawn)
        return;
    translation->withdrawn = true;
    for (const struct exit *exit = translation->links; exit; exit = exit->next_link)
        patch_branch(exit->branch, exit->stub);
    struct translation **place = address_bucket(translation->native);
    while (*place != translation)
        place = &(*place)->next_by_address;
    *place = translation->next_by_address;
    if (translation->pad) {
        pad_link *link = &pads[translation->native % PAD_BUCKETS];
        while (*link != translation->pad)
            link = link_before(*link);
        *link = *link_before(translation->pad);
    }
}

void translations_withdraw(uint64_t start, uint64_t end)
{
    /* A block may begin on the page before. */
    uint64_t first = start / PAGE - (start >= PAGE);
    uint64_t count = MIN((end - 1) / PAGE - first + 1, PAGE_BUCKETS);
    for (uint64_t page = first; page < first + count; page++) {
        for (struct translation **place = &by_page[page % PAGE_BUCKETS]; *place;) {
            if ((*place)->native < end && (*place)->native_end > start)
                translation_withdraw(*place);
            if ((*place)->withdrawn)
                *place = (*place)->next_by_page;
            else
                place = &(*place)->next_by_page;
        }
    }
}
