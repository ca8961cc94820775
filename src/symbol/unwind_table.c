#include "symbol/unwind_table.h"

#include "base/memory.h"

#include <dwarf.h>
#include <string.h>

#define CONSTANT 0xfe
#define TERM_LIMIT 8

/* A DWARF expression is folded to base + offset. With the address known, that covers all that
 * compilers and linkers emit: realigned stacks, signal frames and the PLT. */
struct term {
    int base;
    int64_t offset;
    bool load;
};

struct folder {
    uint64_t address;
    struct term terms[TERM_LIMIT];
    size_t count;
};

static bool push(struct folder *folder, uint64_t base, int64_t offset)
{
    if (folder->count == TERM_LIMIT)
        return false;
    folder->terms[folder->count++] = (struct term){(int)base, offset, false};
    return true;
}

static bool push_register(struct folder *folder, uint64_t number, int64_t offset)
{
    /* Only the PLT uses its own address, and only the bits that loading leaves alone. */
    if (number == REGISTER_PC)
        return push(folder, CONSTANT, (int64_t)(folder->address + offset));
    return number < REGISTER_COUNT && push(folder, number, offset);
}

static bool combine(struct folder *folder, unsigned operation)
{
    if (folder->count < 2)
        return false;
    struct term right = folder->terms[--folder->count], *left = &folder->terms[folder->count - 1];
    if (right.base != CONSTANT || left->load || (operation != DW_OP_plus && left->base != CONSTANT))
        return false;
    uint64_t a = left->offset, b = right.offset;
    left->offset = (int64_t)(operation == DW_OP_plus  ? a + b
                             : operation == DW_OP_and ? a & b
                             : operation == DW_OP_shl ? a << (b & 63)
                                                      : left->offset >= right.offset);
    return true;
}

static bool apply(struct folder *folder, const Dwarf_Op *op)
{
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(folder, CONSTANT, op->atom - DW_OP_lit0);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(folder, op->atom - DW_OP_breg0, (int64_t)op->number);
    switch (op->atom) {
    case DW_OP_call_frame_cfa:
        return push(folder, UNWIND_BASE_CFA, 0);
    case DW_OP_bregx:
        return push_register(folder, op->number, (int64_t)op->number2);
    case DW_OP_regx:
        return push_register(folder, op->number, 0);
    case DW_OP_plus_uconst:
        return push(folder, CONSTANT, (int64_t)op->number) && combine(folder, DW_OP_plus);
    case DW_OP_plus:
    case DW_OP_and:
    case DW_OP_shl:
    case DW_OP_ge:
        return combine(folder, op->atom);
    case DW_OP_deref:
        if (!folder->count || folder->terms[folder->count - 1].load)
            return false;
        folder->terms[folder->count - 1].load = true;
        return true;
    default:
        return op->atom == DW_OP_stack_value;
    }
}

/* `is_location`: the expression says where the value is kept, not what it is. */
static bool fold(const Dwarf_Op *ops, size_t count, uint64_t address, bool is_location,
                 struct unwind_value *value)
{
    struct folder folder = {.address = address};
    for (size_t i = 0; i < count; i++)
        if (!apply(&folder, &ops[i]))
            return false;
    if (!folder.count)
        return false;
    struct term term = folder.terms[folder.count - 1];
    is_location &= ops[count - 1].atom != DW_OP_stack_value && ops[count - 1].atom != DW_OP_regx;
    if (term.base == CONSTANT || (term.load && is_location) || term.offset != (int32_t)term.offset)
        return false;
    value->base = (uint8_t)term.base;
    value->offset = (int32_t)term.offset;
    value->load = term.load || is_location;
    return true;
}

bool unwind_table_rule(Dwarf_CFI *table, uint64_t address, struct unwind_rule *rule)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *ops, own_ops[3];
    size_t count;
    bool signal_frame = false;
    memset(rule, 0, sizeof *rule);
    if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0 ||
        dwarf_frame_info(frame, NULL, NULL, &signal_frame) != REGISTER_RETURN ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 || !fold(ops, count, address, false, &rule->cfa))
        return false;
    rule->kind = signal_frame ? UNWIND_SIGNAL : UNWIND_CALL;

    for (int number = 0; number <= REGISTER_RETURN; number++) {
        if (number == REGISTER_SP ||
            dwarf_frame_register(frame, number, own_ops, &ops, &count) != 0)
            continue;
        struct unwind_value value = {.target = (uint8_t)number};
        bool undefined = count == 0 && ops;
        if (count && fold(ops, count, address, true, &value))
            rule->restored[rule->count++] = value;
        else if (number == REGISTER_RETURN && undefined)
            rule->kind = UNWIND_OUTERMOST;
        else if (number == REGISTER_RETURN && count)
            return false;
    }
    return true;
}

bool unwind_table_function(const struct binary *binary, uint64_t address, uint64_t *start,
                           uint64_t *end)
{
    /* The one layout that linkers write: pairs of 32-bit offsets from the header, sorted. */
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    enum { HEADER_SIZE = 12, ENTRY_SIZE = 8 };
    GElf_Phdr segment;
    if (!binary_find_segment(binary, PT_GNU_EH_FRAME, &segment) || segment.p_filesz < HEADER_SIZE)
        return false;
    const uint8_t *header = binary->image + segment.p_offset;
    if (memcmp(header, usual, sizeof usual) != 0)
        return false;

    uint32_t listed;
    memcpy(&listed, header + HEADER_SIZE - sizeof listed, sizeof listed);
    size_t low = 0, high = MIN(listed, (segment.p_filesz - HEADER_SIZE) / ENTRY_SIZE);
    int32_t offsets[2], found[2] = {0}; /* of a function and of its entry */
    while (low < high) {
        size_t middle = (low + high) / 2;
        memcpy(offsets, header + HEADER_SIZE + middle * ENTRY_SIZE, sizeof offsets);
        if (segment.p_vaddr + offsets[0] <= address) {
            memcpy(found, offsets, sizeof found);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    struct {
        uint32_t length, common_part;
        int32_t start;
        uint32_t size;
    } entry;
    size_t size = 0;
    const uint8_t *bytes = low ? binary_bytes_at(binary, segment.p_vaddr + found[1], &size) : NULL;
    if (!bytes || size < sizeof entry)
        return false;
    memcpy(&entry, bytes, sizeof entry);
    *start = segment.p_vaddr + found[0];
    *end = *start + entry.size;
    /* If the entry gives another start, its fields are not the usual 32 bits wide. */
    return found[1] + ENTRY_SIZE + (int64_t)entry.start == found[0] && address < *end;
}
