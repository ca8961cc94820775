#include "agent/exact/forms.h"

#include "agent/exact/support.h"

#include <cpuid.h>
#include <string.h>

#define SLOT_BITS 15
#define FORM_LIMIT (1U << (SLOT_BITS - 1))
/* A key is a 1 and then the form's bytes. */
#define LONGEST_FORM 7
/* SSE, AVX and the three parts of AVX-512. */
#define VECTOR_COMPONENTS 0xe6

static struct form {
    uint64_t key;
    struct instruction instruction;
} forms[FORM_LIMIT];
static uint16_t slots[1U << SLOT_BITS], form_count = 1;
/* By an instruction's first two bytes: a bit for each length that such a form has had. */
static uint8_t lengths_seen[1U << 16];
static bool has_xsave;

void forms_start(void)
{
    unsigned unused, features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    has_xsave = features & bit_OSXSAVE;
    populate(slots, sizeof slots);
    populate(lengths_seen, sizeof lengths_seen);
}

/* The engine is built without vector registers, but Zydis is not. */
static int decode_keeping_vectors(const uint8_t *bytes, size_t size, struct instruction *decoded)
{
    static _Alignas(64) uint8_t state[4 * KIB];
#define ON_VECTORS(instruction)                                                                    \
    __asm__ volatile(instruction " (%0)"                                                           \
                     :                                                                             \
                     : "r"(state), "a"(VECTOR_COMPONENTS), "d"(0)                                  \
                     : "memor"                                                                     \
                       "y")
    if (has_xsave)
        ON_VECTORS("xsave64");
    else
        ON_VECTORS("fxsave64");
    int result = decode_form(bytes, size, decoded);
    if (has_xsave)
        ON_VECTORS("xrstor64");
    else
        ON_VECTORS("fxrstor64");
    return result;
}

/* The key's slot, or the empty one that would be. */
static uint16_t *slot_for(uint64_t key)
{
    size_t index = key * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    while (slots[index] && forms[slots[index]].key != key)
        index = (index + 1) % COUNT_OF(slots);
    return &slots[index];
}

static uint64_t key_of(const uint8_t *bytes, size_t length)
{
    uint64_t key = 1;
    while (length--)
        key = key << 8 | *bytes++;
    return key;
}

/* No form begins with another, so the first that matches is the one. */
static int find_form(const uint8_t *bytes, size_t size, struct instruction *decoded)
{
    uint8_t *lengths = &lengths_seen[bytes[0] << 8 | (size > 1 ? bytes[1] : 0)];
    for (unsigned left = *lengths; left && (size_t)__builtin_ctz(left) <= size; left &= left - 1) {
        uint16_t known = *slot_for(key_of(bytes, __builtin_ctz(left)));
        if (known) {
            *decoded = forms[known].instruction;
            return decoded->length <= size ? GAP_NONE : DECODE_CUT_SHORT;
        }
    }
    int result = decode_keeping_vectors(bytes, size, decoded);
    if (result != GAP_NONE || decoded->form_length > LONGEST_FORM)
        return result;
    uint64_t key = key_of(bytes, decoded->form_length);
    uint16_t *slot = slot_for(key);
    if (!*slot && form_count < FORM_LIMIT) {
        forms[form_count] = (struct form){key, *decoded};
        *slot = form_count++;
    }
    *lengths |= (uint8_t)(1U << decoded->form_length);
    return result;
}

static int64_t signed_at(const uint8_t *bytes, size_t size)
{
    int32_t wide;
    if (size == 1)
        return (int8_t)*bytes;
    memcpy(&wide, bytes, sizeof wide);
    return wide;
}

int forms_decode(const uint8_t *bytes, size_t size, uint64_t address, struct instruction *decoded)
{
    int result = find_form(bytes, size, decoded);
    if (result != GAP_NONE)
        return result;
    decoded->address = address;
    decoded->bytes = bytes;
    uint64_t next = address + decoded->length;
    const uint8_t *immediate = bytes + decoded->length - decoded->immediate_size;
    if (decoded->is_rip_relative) {
        decoded->target = next + signed_at(bytes + decoded->displacement_offset, sizeof(int32_t));
    } else if (decoded->flow == FLOW_RETURN && decoded->immediate_size) {
        decoded->target = immediate[0] | immediate[1] << 8;
    } else if (decoded->has_relative_target) {
        int64_t distance = signed_at(immediate, decoded->immediate_size);
        decoded->target = next + distance;
        /* A mark holds a target as 32 bits from the start of its block. */
        if (!fits_32_bits(distance + 8 * (int64_t)KIB))
            return GAP_UNSUPPORTED_INSTRUCTION;
    }
    return GAP_NONE;
}
