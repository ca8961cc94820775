/* The instructions that the machine at hand may lack. The bytes are GNU as's, and the expected work
 * follows from the pseudo-code in Intel's manual. */
#include "unit.h"

#ifdef __x86_64__

#include "isa/x86_tally.h"

#include <string.h>

static const struct example {
    const char *bytes;
    enum float_precision precision;
    enum float_width width;
    unsigned flops, loaded, stored, per_unit;
    struct units units;
} examples[] = {
    /* vfmadd231pd zmm2, zmm1, [rsi] */
    {"\x62\xf2\xf5\x48\xb8\x16", PRECISION_FP64, WIDTH_512, 16, 64, 0, 0, {0}},
    /* vaddps zmm2, zmm1, zmm3 */
    {"\x62\xf1\x74\x48\x58\xd3", PRECISION_FP32, WIDTH_512, 16, 0, 0, 0, {0}},
    /* vaddpd zmm2, zmm1, zmm3, {rz-sae} */
    {"\x62\xf1\xf5\x78\x58\xd3", PRECISION_FP64, WIDTH_512, 8, 0, 0, 0, {0}},
    /* vfmadd231pd zmm2{k3}, zmm1, [rsi] */
    {"\x62\xf2\xf5\x4b\xb8\x16",
     PRECISION_FP64,
     WIDTH_512,
     2,
     8,
     0,
     FLOPS_PER_UNIT | BYTES_PER_UNIT,
     {UNITS_MASK, 8, {3}}},
    /* vmulps ymm2{k1}, ymm1, [rsi]{1to8} */
    {"\x62\xf1\x74\x39\x59\x16",
     PRECISION_FP32,
     WIDTH_256,
     1,
     4,
     0,
     FLOPS_PER_UNIT,
     {UNITS_MASK, 8, {1}}},
    /* vsqrtsd xmm2{k1}, xmm1, [rsi] */
    {"\x62\xf1\xf7\x09\x51\x16",
     PRECISION_FP64,
     WIDTH_SCALAR,
     1,
     8,
     0,
     FLOPS_PER_UNIT | BYTES_PER_UNIT,
     {UNITS_MASK, 1, {1}}},
    /* vaddph zmm2, zmm1, zmm3 */
    {"\x62\xf5\x74\x48\x58\xd3", PRECISION_FP16, WIDTH_512, 32, 0, 0, 0, {0}},
    /* vfmadd213ph zmm2{k2}, zmm1, [rsi] */
    {"\x62\xf6\x75\x4a\xa8\x16",
     PRECISION_FP16,
     WIDTH_512,
     2,
     2,
     0,
     FLOPS_PER_UNIT | BYTES_PER_UNIT,
     {UNITS_MASK, 32, {2}}},
    /* vdivsh xmm2, xmm1, xmm3 */
    {"\x62\xf5\x76\x08\x5e\xd3", PRECISION_FP16, WIDTH_SCALAR, 1, 0, 0, 0, {0}},
    /* vfmulcph ymm2, ymm1, ymm3 */
    {"\x62\xf6\x76\x28\xd6\xd3", PRECISION_FP16, WIDTH_256, 48, 0, 0, 0, {0}},
    /* vfmaddcph zmm2{k1}, zmm1, [rsi] */
    {"\x62\xf6\x76\x49\x56\x16",
     PRECISION_FP16,
     WIDTH_512,
     8,
     4,
     0,
     FLOPS_PER_UNIT | BYTES_PER_UNIT,
     {UNITS_MASK, 16, {1}}},
    /* vdpbf16ps ymm2, ymm1, ymm3 */
    {"\x62\xf2\x76\x28\x52\xd3", PRECISION_BF16, WIDTH_256, 32, 0, 0, 0, {0}},
    /* vfmaddpd ymm0, ymm1, ymm2, ymm3 */
    {"\xc4\xe3\xf5\x69\xc3\x20", PRECISION_FP64, WIDTH_256, 8, 0, 0, 0, {0}},
    /* tdpbf16ps tmm1, tmm2, tmm3 */
    {"\xc4\xe2\x62\x5c\xca",
     PRECISION_BF16,
     WIDTH_TILE,
     1,
     0,
     0,
     FLOPS_PER_UNIT,
     {UNITS_TILE_PRODUCT, 0, {1, 2}}},
    /* tdpbssd tmm1, tmm2, tmm3 */
    {"\xc4\xe2\x63\x5e\xca", 0, 0, 0, 0, 0, 0, {0}},
    /* tileloadd tmm4, [rsi+rcx] */
    {"\xc4\xe2\x7b\x4b\x24\x0e", 0, 0, 0, 1, 0, BYTES_PER_UNIT, {UNITS_TILE_BYTES, 0, {4}}},
    /* tilestored [rsi+rcx], tmm5 */
    {"\xc4\xe2\x7a\x4b\x2c\x0e", 0, 0, 0, 0, 1, BYTES_PER_UNIT, {UNITS_TILE_BYTES, 0, {5}}},
    /* vscatterdpd [rsi+ymm4]{k2}, zmm1 */
    {"\x62\xf2\xfd\x4a\xa2\x0c\x26", 0, 0, 0, 0, 8, BYTES_PER_UNIT, {UNITS_MASK, 8, {2}}},
    /* vcompressps [rsi]{k1}, zmm1 */
    {"\x62\xf2\x7d\x49\x8a\x0e", 0, 0, 0, 0, 4, BYTES_PER_UNIT, {UNITS_MASK, 16, {1}}},
    /* vpermps zmm2{k1}, zmm1, [rsi] */
    {"\x62\xf2\x75\x49\x16\x16", 0, 0, 0, 64, 0, 0, {0}},
    /* vmaxpd zmm2, zmm1, zmm3 */
    {"\x62\xf1\xf5\x48\x5f\xd3", 0, 0, 0, 0, 0, 0, {0}},
};

TEST(tallies_match_the_manual)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (const struct example *example = examples; example < examples + COUNT_OF(examples);
         example++) {
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        struct tally tally;
        struct units units;
        assert_true(ZYAN_SUCCESS(ZydisDecoderDecodeFull(
            &decoder, example->bytes, strlen(example->bytes), &instruction, operands)));
        x86_tally(&instruction, operands, &tally, &units);
        print_message("%s\n", ZydisMnemonicGetString(instruction.mnemonic));
        assert_int_equal(tally.class,
                         example->flops ? float_class(example->precision, example->width) : 0);
        assert_int_equal(tally.flops, example->flops);
        assert_int_equal(tally.loaded, example->loaded);
        assert_int_equal(tally.stored, example->stored);
        assert_int_equal(tally.per_unit, example->per_unit);
        assert_int_equal(units.source, example->units.source);
        assert_int_equal(units.lanes, example->units.lanes);
        assert_memory_equal(units.registers, example->units.registers, sizeof units.registers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tallies_match_the_manual)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    return 0;
}

#endif
