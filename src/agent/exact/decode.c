#include "agent/exact/decode.h"

static ZydisDecoder decoder;

bool decode_start(void)
{
    return ZYAN_SUCCESS(
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64));
}

/* Instructions that leave a flag undefined are missing: processors may leave it unchanged. The
 * logical ones are the exception, since all processors clear AF. */
static bool overwrites_flags(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_COMISD:
    case ZYDIS_MNEMONIC_COMISS:
    case ZYDIS_MNEMONIC_UCOMISD:
    case ZYDIS_MNEMONIC_UCOMISS:
    case ZYDIS_MNEMONIC_VCOMISD:
    case ZYDIS_MNEMONIC_VCOMISS:
    case ZYDIS_MNEMONIC_VUCOMISD:
    case ZYDIS_MNEMONIC_VUCOMISS:
        return true;
    default:
        return false;
    }
}

static bool uses_gs(const ZydisDecodedInstruction *raw, const ZydisDecodedOperand *operands)
{
    return raw->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS ||
           raw->mnemonic == ZYDIS_MNEMONIC_RDGSBASE || raw->mnemonic == ZYDIS_MNEMONIC_WRGSBASE ||
           raw->mnemonic == ZYDIS_MNEMONIC_LGS ||
           (raw->operand_count && operands->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operands->reg.value == ZYDIS_REGISTER_GS &&
            operands->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
}

static enum flow flow_of(const ZydisDecodedInstruction *raw)
{
    bool direct = raw->raw.imm[0].is_relative;
    switch (raw->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_XBEGIN:
        return FLOW_TRANSACTION;
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
        return FLOW_COUNT_BRANCH;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_TRAP;
    default:
        return direct ? FLOW_BRANCH : FLOW_NEXT;
    }
}

static bool is_unsupported(const ZydisDecodedInstruction *raw, enum flow flow)
{
    /* On a branch, Intel ignores this prefix and AMD cuts the address to 16 bits. REX.W overrides
     * it, as in the calls for thread-local storage. */
    bool is_16_bit = raw->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE && !raw->raw.rex.W;
    return raw->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || (flow != FLOW_NEXT && is_16_bit) ||
           (flow == FLOW_SYSTEM_CALL && raw->length != 2) ||
           raw->mnemonic == ZYDIS_MNEMONIC_SYSENTER || raw->mnemonic == ZYDIS_MNEMONIC_UIRET ||
           (raw->meta.category == ZYDIS_CATEGORY_RET && flow != FLOW_RETURN) ||
           raw->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX;
}

static uint8_t rex_bits(const ZydisDecodedInstruction *raw)
{
    switch (raw->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX:
        return !raw->raw.vex.B;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX:
        return !raw->raw.evex.B;
    case ZYDIS_INSTRUCTION_ENCODING_XOP:
        return !raw->raw.xop.B;
    default:
        return (uint8_t)(raw->raw.rex.X << 1 | raw->raw.rex.B);
    }
}

static uint16_t registers_used(const ZydisDecodedInstruction *raw,
                               const ZydisDecodedOperand *operands)
{
    uint16_t used = 0;
    for (size_t i = 0; i < raw->operand_count; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        ZydisRegister whole =
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value);
        if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
            used |= (uint16_t)(1U << (whole - ZYDIS_REGISTER_RAX));
    }
    return used;
}

static bool stores_outside_stack(const ZydisDecodedInstruction *raw,
                                 const ZydisDecodedOperand *operands)
{
    for (size_t i = 0; i < raw->operand_count; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
            operands[i].mem.base != ZYDIS_REGISTER_RSP)
            return true;
    return false;
}

int decode_form(const uint8_t *bytes, size_t size, struct instruction *decoded)
{
    ZydisDecoderContext context;
    ZydisDecodedInstruction raw;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder, &context, bytes, size, &raw);
    if (ZYAN_SUCCESS(status) && raw.operand_count)
        status = ZydisDecoderDecodeOperands(&decoder, &context, &raw, operands, raw.operand_count);
    if (ZYAN_FAILED(status))
        return status == ZYDIS_STATUS_NO_MORE_DATA ? DECODE_CUT_SHORT : GAP_UNKNOWN_INSTRUCTION;
    enum flow flow = flow_of(&raw);
    if (uses_gs(&raw, operands))
        return GAP_USES_GS;
    if (is_unsupported(&raw, flow))
        return GAP_UNSUPPORTED_INSTRUCTION;

    *decoded = (struct instruction){
        .flow = flow,
        .length = raw.length,
        .opcode = raw.opcode,
        .modrm_offset = raw.raw.modrm.offset,
        .displacement_offset = raw.raw.disp.offset,
        .immediate_size = raw.raw.imm[0].size / 8,
        .rex = rex_bits(&raw),
        .is_rip_relative = raw.attributes & ZYDIS_ATTRIB_HAS_MODRM && raw.raw.modrm.mod == 0 &&
                           raw.raw.modrm.rm == 5 && raw.raw.disp.size == 32,
        .has_relative_target = raw.raw.imm[0].is_relative,
        .has_short_address = raw.address_width == 32,
        .uses_fs = raw.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS,
        .overwrites_flags = overwrites_flags(raw.mnemonic),
        .may_store_to_code = stores_outside_stack(&raw, operands),
    };
    if (decoded->is_rip_relative)
        decoded->registers_used = registers_used(&raw, operands);
    x86_tally(&raw, operands, &decoded->tally, &decoded->units);
    /* These have their opcode, or their number of products, in the last byte. */
    bool whole = raw.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ||
                 decoded->tally.operation == OPERATION_DOT_PRODUCT;
    decoded->form_length = whole                 ? raw.length
                           : raw.raw.disp.size   ? raw.raw.disp.offset
                           : raw.raw.imm[0].size ? raw.raw.imm[0].offset
                                                 : raw.length;
    return GAP_NONE;
}
