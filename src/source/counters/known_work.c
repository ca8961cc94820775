#include "source/counters/known_work.h"

#include "base/memory.h"
#include "host/cpu.h"

#include <string.h>
#include <sys/prctl.h>

/* Each row: function, name, feature, precision, width, operations, registers, instruction. */
#if defined(__x86_64__)

#define LOOP(r, instruction)                                                                       \
    "vmovups (%1), %%" r "0; vmovups (%2), %%" r "1; 1: " instruction " %%" r "1, %%" r            \
    "%c3, %%" r "0; dec %0; jnz 1b; vmovups %%" r "0, (%1); vzeroupper"
#define CLOBBERS "xmm0", "xmm1"

/* Older assemblers do not know the FP16 instructions. */
#if __GNUC__ >= 12
#define HALF_KERNELS(ROW)                                                                          \
    ROW(half_scalar, "scalar FP16 add", "avx512_fp16", 16, 16, 1, "xmm", "vaddsh")                 \
    ROW(half_128, "128-bit FP16 add", "avx512_fp16", 16, 128, 1, "xmm", "vaddph")                  \
    ROW(half_256, "256-bit FP16 add", "avx512_fp16", 16, 256, 1, "ymm", "vaddph")                  \
    ROW(half_512, "512-bit FP16 FMA", "avx512_fp16", 16, 512, 2, "zmm", "vfmadd231ph")
#else
#define HALF_KERNELS(ROW)
#endif

#define KERNELS(ROW)                                                                               \
    ROW(integer, "integer add", "avx", 0, 128, 1, "xmm", "vpaddq")                                 \
    ROW(double_scalar, "scalar FP64 add", "avx", 64, 64, 1, "xmm", "vaddsd")                       \
    ROW(double_128, "128-bit FP64 add", "avx", 64, 128, 1, "xmm", "vaddpd")                        \
    ROW(double_256, "256-bit FP64 add", "avx", 64, 256, 1, "ymm", "vaddpd")                        \
    ROW(double_fused, "256-bit FP64 FMA", "fma", 64, 256, 2, "ymm", "vfmadd231pd")                 \
    ROW(double_512, "512-bit FP64 FMA", "avx512f", 64, 512, 2, "zmm", "vfmadd231pd")               \
    ROW(single_scalar, "scalar FP32 add", "avx", 32, 32, 1, "xmm", "vaddss")                       \
    ROW(single_128, "128-bit FP32 add", "avx", 32, 128, 1, "xmm", "vaddps")                        \
    ROW(single_256, "256-bit FP32 add", "avx", 32, 256, 1, "ymm", "vaddps")                        \
    ROW(single_fused, "256-bit FP32 FMA", "fma", 32, 256, 2, "ymm", "vfmadd231ps")                 \
    ROW(single_512, "512-bit FP32 FMA", "avx512f", 32, 512, 2, "zmm", "vfmadd231ps")               \
    HALF_KERNELS(ROW)

#elif defined(__aarch64__)

#define LOOP(r, instruction)                                                                       \
    ".arch armv8.2-a+fp16+sve; ldr " r "0, [%1]; ldr " r "1, [%2]; 1: " instruction                \
    "; subs %0, %0, 1; b.ne 1b; str " r "0, [%1]"
#define CLOBBERS "v0", "v1"

#define KERNELS(ROW)                                                                               \
    ROW(integer, "integer add", "asimd", 0, 128, 1, "q", "add v0.2d, v0.2d, v1.2d")                \
    ROW(double_scalar, "scalar FP64 add", "fp", 64, 64, 1, "d", "fadd d0, d0, d1")                 \
    ROW(double_neon, "NEON FP64 FMA", "asimd", 64, 128, 2, "q", "fmla v0.2d, v1.2d, v1.2d")        \
    ROW(double_sve, "SVE FP64 add", "sve", 64, 0, 1, "z", "fadd z0.d, z0.d, z1.d")                 \
    ROW(single_scalar, "scalar FP32 add", "fp", 32, 32, 1, "s", "fadd s0, s0, s1")                 \
    ROW(single_neon, "NEON FP32 FMA", "asimd", 32, 128, 2, "q", "fmla v0.4s, v1.4s, v1.4s")        \
    ROW(single_sve, "SVE FP32 add", "sve", 32, 0, 1, "z", "fadd z0.s, z0.s, z1.s")                 \
    ROW(half_neon, "NEON FP16 FMA", "asimdhp", 16, 128, 2, "q", "fmla v0.8h, v1.8h, v1.8h")        \
    ROW(half_sve, "SVE FP16 add", "sve", 16, 0, 1, "z", "fadd z0.h, z0.h, z1.h")

#endif

/* The last operand is the register that x86 multiplies by, or adds to. */
#define DEFINE_LOOP(function, name, feature, precision, width, operations, registers, instruction) \
    static void function(uint64_t rounds, void *sums, const void *ones)                            \
    {                                                                                              \
        __asm__ volatile(LOOP(registers, instruction)                                              \
                         : "+&r"(rounds)                                                           \
                         : "r"(sums), "r"(ones), "i"((operations) == 2)                            \
                         : CLOBBERS, "memory", "cc");                                              \
    }
KERNELS(DEFINE_LOOP)

#define DESCRIBE(function, name, feature, precision, width, operations, registers, instruction)    \
    {name, feature, precision, width, operations, function},
static const struct known_work kernels[] = {KERNELS(DESCRIBE)};

const struct known_work *known_work_list(size_t *count)
{
    *count = COUNT_OF(kernels);
    return kernels;
}

bool known_work_can_run(const struct known_work *work)
{
    AUTO_TEXT struct text info = {0};
    AUTO_FREE char *inside = xasprintf(" %s ", work->feature);
    AUTO_FREE char *last = xasprintf(" %s\n", work->feature);
    cpu_read_first_processor("/proc/cpuinfo", &info);
    return strstr(text_string(&info), inside) || strstr(text_string(&info), last);
}

double known_work_run(const struct known_work *work, uint64_t rounds,
                      unsigned char sums[KNOWN_WORK_VECTOR_BYTES])
{
    uint64_t ones[KNOWN_WORK_VECTOR_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(ones); i++)
        ones[i] = work->precision == 64   ? 0x3ff0000000000000
                  : work->precision == 32 ? 0x3f8000003f800000
                                          : 0x3c003c003c003c00;
    memset(sums, 0, KNOWN_WORK_VECTOR_BYTES);
    work->loop(rounds, sums, ones);
    int width = work->width ? work->width : (prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK) * 8;
    uint64_t lanes = work->precision ? width / work->precision : 0;
    return (double)(rounds * lanes * work->operations);
}
