#ifdef __x86_64__

#include "isa/x86_tally.h"

#include "base/macros.h"

static uint8_t number_of(const ZydisDecodedOperand *operand)
{
    return (uint8_t)ZydisRegisterGetId(operand->reg.value);
}

/* Most instructions are not arithmetic, and finding that out from the name is slow. */
static bool describe(const ZydisDecodedInstruction *instruction, struct float_instruction *found)
{
    static _Atomic bool ruled_out[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    if (ruled_out[instruction->mnemonic])
        return false;
    if (x86_float_describe(instruction, found))
        return true;
    ruled_out[instruction->mnemonic] = true;
    return false;
}

/* A lane is what one bit of a mask governs. */
struct lane {
    unsigned bits, flops;
};

static struct lane lane_of(ZydisMnemonic mnemonic, const struct float_instruction *arithmetic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_VFMULCPH:
    case ZYDIS_MNEMONIC_VFMULCSH:
    case ZYDIS_MNEMONIC_VFCMULCPH:
    case ZYDIS_MNEMONIC_VFCMULCSH:
        return (struct lane){32, 6};
    case ZYDIS_MNEMONIC_VFMADDCPH:
    case ZYDIS_MNEMONIC_VFMADDCSH:
    case ZYDIS_MNEMONIC_VFCMADDCPH:
    case ZYDIS_MNEMONIC_VFCMADDCSH:
    case ZYDIS_MNEMONIC_V4FMADDPS:
    case ZYDIS_MNEMONIC_V4FMADDSS:
    case ZYDIS_MNEMONIC_V4FNMADDPS:
    case ZYDIS_MNEMONIC_V4FNMADDSS:
        return (struct lane){32, 8};
    case ZYDIS_MNEMONIC_VDPBF16PS:
        return (struct lane){32, 4};
    default:
        return (struct lane){arithmetic->precision == PRECISION_FP64   ? 64
                             : arithmetic->precision == PRECISION_FP32 ? 32
                                                                       : 16,
                             arithmetic->operation == OPERATION_FMA ? 2 : 1};
    }
}

/* dpps and dppd: the chosen products of each 128 bits, and the additions between them. */
static struct lane dot_product_lane(const ZydisDecodedInstruction *instruction, bool is_double)
{
    unsigned products = 0;
    for (unsigned bit = 4; bit < (is_double ? 6 : 8); bit++)
        products += (unsigned)(instruction->raw.imm[0].value.u >> bit & 1);
    return (struct lane){128, products ? 2 * products - 1 : 0};
}

static bool is_masked(const ZydisDecodedInstruction *instruction)
{
    return instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && instruction->raw.evex.aaa;
}

static void tally_flops(const ZydisDecodedInstruction *instruction,
                        const ZydisDecodedOperand *operands, struct tally *tally,
                        struct units *units)
{
    struct float_instruction arithmetic;
    if (!describe(instruction, &arithmetic))
        return;
    tally->class = float_class(arithmetic.precision, arithmetic.width);
    tally->operation = (uint8_t)arithmetic.operation;
    if (arithmetic.width == WIDTH_TILE) {
        *units =
            (struct units){UNITS_TILE_PRODUCT, 0, {number_of(operands), number_of(operands + 1)}};
        tally->flops = 1;
        tally->per_unit = FLOPS_PER_UNIT;
        return;
    }
    struct lane lane = arithmetic.operation == OPERATION_DOT_PRODUCT && instruction->raw.imm[0].size
                           ? dot_product_lane(instruction, arithmetic.precision == PRECISION_FP64)
                           : lane_of(instruction->mnemonic, &arithmetic);
    unsigned lanes =
        arithmetic.width == WIDTH_SCALAR ? 1 : (128U << (arithmetic.width - WIDTH_128)) / lane.bits;
    if (is_masked(instruction)) {
        *units = (struct units){UNITS_MASK, (uint8_t)lanes, {instruction->raw.evex.aaa}};
        tally->per_unit = FLOPS_PER_UNIT;
        lanes = 1;
    }
    tally->flops = (uint8_t)(lane.flops * lanes);
}

static bool moves_no_data(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_MPX:
        return true;
    default:
        return instruction->mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
    }
}

/* The shuffles, whose mask governs the result but not which bytes are read. */
static bool reads_whole_operand(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E2NF:
    case ZYDIS_EXCEPTION_CLASS_E3NF:
    case ZYDIS_EXCEPTION_CLASS_E4NF:
    case ZYDIS_EXCEPTION_CLASS_E6NF:
    case ZYDIS_EXCEPTION_CLASS_E9NF:
    case ZYDIS_EXCEPTION_CLASS_E10NF:
    case ZYDIS_EXCEPTION_CLASS_E11NF:
        return true;
    default:
        return instruction->avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID;
    }
}

static unsigned register_bytes(ZydisRegister name)
{
    return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name) / 8;
}

static struct units signs_of(const ZydisDecodedOperand *mask, unsigned lanes, unsigned lane_bytes)
{
    return (struct units){
        lane_bytes == 8 ? UNITS_SIGNS_64 : UNITS_SIGNS_32, (uint8_t)lanes, {number_of(mask)}};
}

/* Gathers and scatters. The operand's size is that of one element. */
static struct units scattered_units(const ZydisDecodedInstruction *instruction,
                                    const ZydisDecodedOperand *memory,
                                    const ZydisDecodedOperand *operands)
{
    unsigned element = memory->size / 8, index = instruction->opcode & 1 ? 8 : 4;
    unsigned lanes = instruction->avx.vector_length / 8 / MAX(element, index);
    return is_masked(instruction)
               ? (struct units){UNITS_MASK, (uint8_t)lanes, {instruction->raw.evex.aaa}}
               : signs_of(&operands[2], lanes, element);
}

/* Gives the bytes in a unit, or 0 if the whole operand is moved once. */
static unsigned find_memory_units(const ZydisDecodedInstruction *instruction,
                                  const ZydisDecodedOperand *memory,
                                  const ZydisDecodedOperand *operands, struct units *units)
{
    unsigned size = memory->size / 8, element = 0;
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_TILELOADD:
    case ZYDIS_MNEMONIC_TILELOADDT1:
    case ZYDIS_MNEMONIC_TILESTORED:
        *units = (struct units){UNITS_TILE_BYTES, 0, {number_of(&operands[memory == operands])}};
        return 1;
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
        element = 4;
        break;
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        element = 8;
        break;
    default:
        break;
    }
    if (element) {
        *units = signs_of(&operands[1], register_bytes(operands[1].reg.value) / element, element);
        return element;
    }
    if (memory->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
        *units = scattered_units(instruction, memory, operands);
        return size;
    }
    if (instruction->meta.category == ZYDIS_CATEGORY_STRINGOP &&
        instruction->attributes &
            (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) {
        units->source = UNITS_REPEATS;
        return size;
    }
    if (!is_masked(instruction) || reads_whole_operand(instruction) || !memory->element_count)
        return 0;
    if (units->source == UNITS_NONE)
        *units =
            (struct units){UNITS_MASK, (uint8_t)memory->element_count, {instruction->raw.evex.aaa}};
    return size / units->lanes;
}

void x86_tally(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands,
               struct tally *tally, struct units *units)
{
    *tally = (struct tally){0};
    *units = (struct units){0};
    tally_flops(instruction, operands, tally, units);
    for (const ZydisDecodedOperand *operand = operands;
         operand < operands + instruction->operand_count; operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || moves_no_data(instruction) ||
            operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
            continue;
        unsigned unit = find_memory_units(instruction, operand, operands, units);
        uint16_t size = (uint16_t)(unit ?: operand->size / 8U);
        tally->per_unit |= unit ? BYTES_PER_UNIT : 0;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            tally->loaded += size;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            tally->stored += size;
    }
}

#endif
