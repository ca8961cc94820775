#include "isa/classify.h"

#ifdef __x86_64__

#include "isa/x86_float.h"

instruction_class classify_instruction(const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction, operands)))
        return INSTRUCTION_UNKNOWN;

    struct float_instruction arithmetic;
    if (x86_float_describe(&instruction, &arithmetic))
        return float_class(arithmetic.precision, arithmetic.width);
    ZydisInstructionCategory category = instruction.meta.category;
    if (category == ZYDIS_CATEGORY_WIDENOP || category == ZYDIS_CATEGORY_CALL ||
        category == ZYDIS_CATEGORY_RET)
        return INSTRUCTION_OTHER;
    for (int i = 0; i < instruction.operand_count; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operands[i].mem.type != ZYDIS_MEMOP_TYPE_AGEN)
            return INSTRUCTION_MEMORY;
    return INSTRUCTION_OTHER;
}

/* Decoding from a wrong start falls into step with the real instructions within a few of them. */
instruction_class classify_last_instruction(const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction = {0};
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    for (size_t start = 0; start < size; start++) {
        size_t at = start;
        while (at < size && ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes + at,
                                                                       size - at, &instruction)))
            at += instruction.length;
        if (at == size)
            return classify_instruction(bytes + size - instruction.length, instruction.length);
    }
    return INSTRUCTION_OTHER;
}

#else

#include <string.h>

instruction_class classify_instruction(const uint8_t *bytes, size_t size)
{
    uint32_t instruction;
    if (size < sizeof instruction)
        return INSTRUCTION_UNKNOWN;
    memcpy(&instruction, bytes, sizeof instruction);
    return classify_arm64(instruction);
}

instruction_class classify_last_instruction(const uint8_t *bytes, size_t size)
{
    return size < 4 ? INSTRUCTION_OTHER : classify_instruction(bytes + size - 4, 4);
}

#endif
