#ifdef __x86_64__

#include "isa/x86_float.h"

#include "base/macros.h"

#include <string.h>

/* Mnemonics are regular: an optional "v", a stem, then a suffix for shape and precision. */
static const struct stem {
    const char *text;
    enum float_operation operation;
} vector_stems[] =
    {
        {"add", OPERATION_ADD},          {"sub", OPERATION_ADD},
        {"hadd", OPERATION_ADD},         {"hsub", OPERATION_ADD},
        {"mul", OPERATION_MULTIPLY},     {"fmul", OPERATION_MULTIPLY},
        {"fcmul", OPERATION_MULTIPLY},   {"fmadd", OPERATION_FMA},
        {"fmsub", OPERATION_FMA},        {"fnmadd", OPERATION_FMA},
        {"fnmsub", OPERATION_FMA},       {"fcmadd", OPERATION_FMA},
        {"div", OPERATION_DIVIDE},       {"rcp", OPERATION_DIVIDE},
        {"sqrt", OPERATION_SQUARE_ROOT}, {"rsqrt", OPERATION_SQUARE_ROOT},
        {"dp", OPERATION_DOT_PRODUCT},   {"4f", OPERATION_FMA},
},
  x87_stems[] = {
      {"fadd", OPERATION_ADD},    {"fiadd", OPERATION_ADD},     {"fsub", OPERATION_ADD},
      {"fisub", OPERATION_ADD},   {"fmul", OPERATION_MULTIPLY}, {"fimul", OPERATION_MULTIPLY},
      {"fdiv", OPERATION_DIVIDE}, {"fidiv", OPERATION_DIVIDE},  {"fsqrt", OPERATION_SQUARE_ROOT},
};

static bool find_stem(const char *name, const struct stem *stems, size_t count,
                      enum float_operation *operation)
{
    for (size_t i = 0; i < count; i++) {
        if (strncmp(name, stems[i].text, strlen(stems[i].text)) == 0) {
            *operation = stems[i].operation;
            return true;
        }
    }
    return false;
}

static bool describe_vector(const ZydisDecodedInstruction *instruction, const char *name,
                            struct float_instruction *described)
{
    name += name[0] == 'v';
    if (!find_stem(name, vector_stems, COUNT_OF(vector_stems), &described->operation))
        return false;
    const char *suffix = name + strlen(name) - 2;
    if ((suffix[0] != 's' && suffix[0] != 'p') ||
        (suffix[1] != 'd' && suffix[1] != 's' && suffix[1] != 'h'))
        return false;
    described->precision = instruction->mnemonic == ZYDIS_MNEMONIC_VDPBF16PS ? PRECISION_BF16
                           : suffix[1] == 'd'                                ? PRECISION_FP64
                           : suffix[1] == 's'                                ? PRECISION_FP32
                                                                             : PRECISION_FP16;
    described->width = suffix[0] == 's'                        ? WIDTH_SCALAR
                       : instruction->avx.vector_length == 512 ? WIDTH_512
                       : instruction->avx.vector_length == 256 ? WIDTH_256
                                                               : WIDTH_128;
    return true;
}

bool x86_float_describe(const ZydisDecodedInstruction *instruction,
                        struct float_instruction *described)
{
    const char *name = ZydisMnemonicGetString(instruction->mnemonic);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_TDPBF16PS) {
        *described = (struct float_instruction){OPERATION_DOT_PRODUCT, PRECISION_BF16, WIDTH_TILE};
        return true;
    }
    if (instruction->meta.category == ZYDIS_CATEGORY_X87_ALU) {
        *described = (struct float_instruction){.precision = PRECISION_X87, .width = WIDTH_SCALAR};
        return find_stem(name, x87_stems, COUNT_OF(x87_stems), &described->operation);
    }
    return name && describe_vector(instruction, name, described);
}

#endif
