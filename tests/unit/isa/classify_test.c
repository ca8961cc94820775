/* Every encoding comes from GNU as: at build time for x86-64, and as listed for arm64. */
#include "unit.h"

#include "isa/classify.h"

#define FLOAT(precision, width) float_class(PRECISION_##precision, WIDTH_##width)

#ifdef __x86_64__

#define ASSEMBLED(text)                                                                            \
    ({                                                                                             \
        const uint8_t *start, *end;                                                                \
        __asm__(".pushsection .rodata; 1: " text "; 2: .popsection;"                               \
                "lea 1b(%%rip), %0; lea 2b(%%rip), %1"                                             \
                : "=r"(start), "=r"(end));                                                         \
        classify_last_instruction(start, end - start);                                             \
    })

TEST(x86_arithmetic_has_a_precision_and_a_width)
{
    assert_int_equal(ASSEMBLED("mulsd (%%rax), %%xmm0"), FLOAT(FP64, SCALAR));
    assert_int_equal(ASSEMBLED("sqrtss %%xmm1, %%xmm0"), FLOAT(FP32, SCALAR));
    assert_int_equal(ASSEMBLED("addsubpd %%xmm1, %%xmm0"), FLOAT(FP64, 128));
    assert_int_equal(ASSEMBLED("vfnmadd231ps %%ymm1, %%ymm2, %%ymm0"), FLOAT(FP32, 256));
    assert_int_equal(ASSEMBLED("vdivpd %%zmm1, %%zmm2, %%zmm0"), FLOAT(FP64, 512));
    assert_int_equal(ASSEMBLED("vaddph %%zmm1, %%zmm2, %%zmm0"), FLOAT(FP16, 512));
    assert_int_equal(ASSEMBLED("vdpbf16ps %%ymm1, %%ymm2, %%ymm0"), FLOAT(BF16, 256));
    assert_int_equal(ASSEMBLED("tdpbf16ps %%tmm1, %%tmm2, %%tmm0"), FLOAT(BF16, TILE));
    assert_int_equal(ASSEMBLED("fmulp"), FLOAT(X87, SCALAR));
}

TEST(x86_moves_compares_and_integers_are_not_arithmetic)
{
    assert_int_equal(ASSEMBLED("vmovupd (%%rax), %%ymm0"), INSTRUCTION_MEMORY);
    assert_int_equal(ASSEMBLED("rep movsb"), INSTRUCTION_MEMORY);
    assert_int_equal(ASSEMBLED("add %%rax, 8(%%rsp)"), INSTRUCTION_MEMORY);
    assert_int_equal(ASSEMBLED("maxpd %%xmm1, %%xmm0"), INSTRUCTION_OTHER);
    assert_int_equal(ASSEMBLED("cvtsi2sd %%rax, %%xmm0"), INSTRUCTION_OTHER);
    assert_int_equal(ASSEMBLED("vpaddd %%ymm1, %%ymm2, %%ymm0"), INSTRUCTION_OTHER);
    assert_int_equal(ASSEMBLED("div %%rcx"), INSTRUCTION_OTHER);
    assert_int_equal(ASSEMBLED("lea 8(%%rax), %%rax"), INSTRUCTION_OTHER);
    assert_int_equal(ASSEMBLED("nopw (%%rax, %%rax)"), INSTRUCTION_OTHER);
}

TEST(x86_decoding_recovers_from_a_start_inside_an_instruction)
{
    assert_int_equal(ASSEMBLED(".byte 0x0f, 0x48, 0xb8; mov %%rax, %%rcx; add $1, %%rcx;"
                               "mov (%%rcx), %%rdx; cmp %%rdx, %%rax; divsd %%xmm1, %%xmm0"),
                     FLOAT(FP64, SCALAR));
}

#endif

TEST(arm64_instructions)
{
    const struct {
        uint32_t encoding;
        instruction_class expected;
    } cases[] = {
        {0x1e622820, FLOAT(FP64, SCALAR)}, /* fadd d0, d1, d2 */
        {0x1e221820, FLOAT(FP32, SCALAR)}, /* fdiv s0, s1, s2 */
        {0x1ee28820, FLOAT(FP16, SCALAR)}, /* fnmul h0, h1, h2 */
        {0x1e61c020, FLOAT(FP64, SCALAR)}, /* fsqrt d0, d1 */
        {0x1f628c20, FLOAT(FP64, SCALAR)}, /* fnmsub d0, d1, d2, d3 */
        {0x7e70d820, FLOAT(FP64, SCALAR)}, /* faddp d0, v1.2d */
        {0x5fa21020, FLOAT(FP32, SCALAR)}, /* fmla s0, s1, v2.s[1] */
        {0x5fc29820, FLOAT(FP64, SCALAR)}, /* fmul d0, d1, v2.d[1] */
        {0x4ee2d420, FLOAT(FP64, 128)},    /* fsub v0.2d, v1.2d, v2.2d */
        {0x0ea2cc20, FLOAT(FP32, 64)},     /* fmls v0.2s, v1.2s, v2.2s */
        {0x6e22dc20, FLOAT(FP32, 128)},    /* fmul v0.4s, v1.4s, v2.4s */
        {0x6e62fc20, FLOAT(FP64, 128)},    /* fdiv v0.2d, v1.2d, v2.2d */
        {0x6ea1f820, FLOAT(FP32, 128)},    /* fsqrt v0.4s, v1.4s */
        {0x4e421420, FLOAT(FP16, 128)},    /* fadd v0.8h, v1.8h, v2.8h */
        {0x4e420c20, FLOAT(FP16, 128)},    /* fmla v0.8h, v1.8h, v2.8h */
        {0x2e421c20, FLOAT(FP16, 64)},     /* fmul v0.4h, v1.4h, v2.4h */
        {0x6e423c20, FLOAT(FP16, 128)},    /* fdiv v0.8h, v1.8h, v2.8h */
        {0x6ef9f820, FLOAT(FP16, 128)},    /* fsqrt v0.8h, v1.8h */
        {0x4fc21020, FLOAT(FP64, 128)},    /* fmla v0.2d, v1.2d, v2.d[0] */
        {0x4fa29820, FLOAT(FP32, 128)},    /* fmul v0.4s, v1.4s, v2.s[3] */
        {0x6e42ec20, FLOAT(BF16, 128)},    /* bfmmla v0.4s, v1.8h, v2.8h */
        {0x6ec2cc20, FLOAT(FP64, 128)},    /* fcmla v0.2d, v1.2d, v2.2d, #90 */
        {0x65e20020, FLOAT(FP64, SVE)},    /* fmla z0.d, p0/m, z1.d, z2.d */
        {0x65820020, FLOAT(FP32, SVE)},    /* fadd z0.s, z1.s, z2.s */
        {0x65428440, FLOAT(FP16, SVE)},    /* fmul z0.h, p1/m, z0.h, z2.h */
        {0x65cd8440, FLOAT(FP64, SVE)},    /* fdiv z0.d, p1/m, z0.d, z2.d */
        {0x65d88400, FLOAT(FP64, SVE)},    /* fadd z0.d, p1/m, z0.d, #0.5 */
        {0x658da440, FLOAT(FP32, SVE)},    /* fsqrt z0.s, p1/m, z2.s */
        {0x65c02020, FLOAT(FP64, SVE)},    /* faddv d0, p0, z1.d */
        {0x65982020, FLOAT(FP32, SVE)},    /* fadda s0, p0, s0, z1.s */
        {0x64aa0020, FLOAT(FP32, SVE)},    /* fmla z0.s, z1.s, z2.s[1] */
        {0x64f22020, FLOAT(FP64, SVE)},    /* fmul z0.d, z1.d, z2.d[1] */
        {0x64c22020, FLOAT(FP64, SVE)},    /* fcmla z0.d, p0/m, z1.d, z2.d, #90 */
        {0x64628020, FLOAT(BF16, SVE)},    /* bfdot z0.s, z1.h, z2.h */
        {0x6462e420, FLOAT(BF16, SVE)},    /* bfmmla z0.s, z1.h, z2.h */
        {0xfd400020, INSTRUCTION_MEMORY},  /* ldr d0, [x1] */
        {0xa9bf7bfd, INSTRUCTION_MEMORY},  /* stp x29, x30, [sp, #-16]! */
        {0xa5e0a000, INSTRUCTION_MEMORY},  /* ld1d z0.d, p0/z, [x0] */
        {0xe540e000, INSTRUCTION_MEMORY},  /* st1w z0.s, p0, [x0] */
        {0x1e624820, INSTRUCTION_OTHER},   /* fmax d0, d1, d2 */
        {0x1e612000, INSTRUCTION_OTHER},   /* fcmp d0, d1 */
        {0x4e62f420, INSTRUCTION_OTHER},   /* fmax v0.2d, v1.2d, v2.2d */
        {0x65c68020, INSTRUCTION_OTHER},   /* fmax z0.d, p0/m, z0.d, z1.d */
        {0x4ea28420, INSTRUCTION_OTHER},   /* add v0.4s, v1.4s, v2.4s */
        {0x9b027c20, INSTRUCTION_OTHER},   /* mul x0, x1, x2 */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (classify_arm64(cases[i].encoding) != cases[i].expected)
            fail_msg("%#x is classed as %#x", cases[i].encoding, classify_arm64(cases[i].encoding));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef __x86_64__
        cmocka_unit_test(x86_arithmetic_has_a_precision_and_a_width),
        cmocka_unit_test(x86_moves_compares_and_integers_are_not_arithmetic),
        cmocka_unit_test(x86_decoding_recovers_from_a_start_inside_an_instruction),
#endif
        cmocka_unit_test(arm64_instructions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
