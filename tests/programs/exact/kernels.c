/* Loops of known work: exact_kernels ROUNDS THREADS [storm]. Prints the names of those that ran.
 * In a storm, signals interrupt them every few microseconds. */
#include "scenario.h"

#include "base/macros.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

/* X(name, feature, before the loop, in the loop). rsi points at 4 KiB of zeros. */
#define FIVE(suffix, r)                                                                            \
    "vadd" suffix " %" r "1, %" r "1, %" r "2; vsub" suffix " %" r "1, %" r "1, %" r "2;"          \
    "vmul" suffix " %" r "1, %" r "1, %" r "2; vfmadd231" suffix " (%rsi), %" r "1, %" r "3;"      \
    "vdiv" suffix " %" r "1, %" r "1, %" r "2; vsqrt" suffix " %" r "1, %" r "2"
#define LEGACY(suffix)                                                                             \
    "add" suffix " (%rsi), %xmm2; sub" suffix " %xmm1, %xmm2; mul" suffix " %xmm1, %xmm2;"         \
    "div" suffix " %xmm1, %xmm2; sqrt" suffix " %xmm1, %xmm2"
#define MASK(bits) "mov $" bits ", %eax; kmovw %eax, %k1"

#define KERNELS(X)                                                                                 \
    X(scalar_fp64, "sse2", "", LEGACY("sd"))                                                       \
    X(scalar_fp32, "sse2", "", LEGACY("ss"))                                                       \
    X(sse_fp64, "sse2", "", LEGACY("pd"))                                                          \
    X(sse_fp32, "sse2", "", LEGACY("ps"))                                                          \
    X(avx2_fp64, "fma", "", FIVE("pd", "ymm"))                                                     \
    X(avx2_fp32, "fma", "", FIVE("ps", "ymm"))                                                     \
    X(avx512_fp64, "avx512f", "", FIVE("pd", "zmm"))                                               \
    X(avx512_fp32, "avx512f", "", FIVE("ps", "zmm"))                                               \
    X(masked_fp64, "avx512f", MASK("0xff15"), "vfmadd231pd (%rsi), %zmm1, %zmm2{%k1}")             \
    X(masked_fp32, "avx512f", MASK("0x8f15"), "vaddps %zmm1, %zmm1, %zmm2{%k1}{z}")                \
    X(masked_narrow, "avx512vl", MASK("0xfffe"), "vmulpd (%rsi){1to4}, %ymm1, %ymm2{%k1}")         \
    X(masked_scalar, "avx512f", MASK("0xfffe"), "vaddsd %xmm1, %xmm1, %xmm2{%k1}")                 \
    X(changing_mask, "avx512f", "", "kmovw %edi, %k1; vaddpd %zmm1, %zmm1, %zmm2{%k1}")            \
    X(masked_bytes, "avx512bw", "mov $-2, %rax; kmovq %rax, %k1", "vmovdqu8 %zmm0, (%rsi){%k1}")   \
    X(bf16_dot, "avx512bf16", "", "vdpbf16ps %zmm1, %zmm1, %zmm2")                                 \
    X(dot_product, "sse4.1", "", "dpps $0x71, %xmm1, %xmm2")                                       \
    X(x87, "sse2", "", "fld1; fadd %st, %st; fmul %st, %st; fsqrt; fstp %st")                      \
    X(no_flops, "sse2", "",                                                                        \
      "maxpd %xmm1, %xmm2; minps %xmm1, %xmm2; ucomisd %xmm1, %xmm2; cvtpd2ps %xmm1, %xmm2;"       \
      "andpd %xmm1, %xmm2; cmpltpd %xmm1, %xmm2; movapd %xmm0, (%rsi); prefetcht0 (%rsi)")         \
    X(gather, "avx2", "vpxor %xmm4, %xmm4, %xmm4",                                                 \
      "vpcmpeqd %xmm9, %xmm9, %xmm9; vgatherdpd %ymm9, (%rsi,%xmm4), %ymm2")                       \
    X(gather_512, "avx512f", "vpxor %xmm4, %xmm4, %xmm4",                                          \
      MASK("0xff07") "; vgatherqps (%rsi,%zmm4), %ymm2{%k1}")                                      \
    X(masked_move, "avx2", "vpcmpeqd %xmm4, %xmm4, %xmm4", "vmaskmovps %ymm0, %ymm4, (%rsi)")      \
    X(repeated_move, "sse2", "mov %rsi, %r8",                                                      \
      "mov %rdi, %rdx; mov %r8, %rsi; lea 2048(%r8), %rdi; mov $100, %ecx; rep movsq;"             \
      "mov %rdx, %rdi")                                                                            \
    X(repeated_scan, "sse2", "movb $1, 9(%rsi)",                                                   \
      "mov %rdi, %rdx; mov %rsi, %rdi; mov $1, %al; mov $100, %ecx; repne scasb; mov %rdx, %rdi")  \
    X(calls, "sse2", "lea 3f(%rip), %rcx; jmp 1f; 3: addsd %xmm1, %xmm2; ret",                     \
      "call 3b; call *%rcx")                                                                       \
    X(short_loops, "sse2", "",                                                                     \
      "mov %edi, %ecx; and $15, %ecx; 2: mulsd %xmm1, %xmm2; sub $1, %ecx; jns 2b")

#define DEFINE(name, feature, before, body)                                                        \
    void name(long rounds, void *zeros);                                                           \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc;"      \
            "xorps %xmm0, %xmm0; xorps %xmm1, %xmm1;" before "; 1:" body ";"                       \
            "dec %rdi; jnz 1b; ret; .cfi_endproc; .size " #name ", . - " #name);
KERNELS(DEFINE)

static long rounds;

static void run(const char *name, void (*kernel)(long, void *), int supported, void *announces)
{
    _Alignas(64) char zeros[4096] = {0};
    if (supported)
        kernel(rounds, zeros);
    if (supported && announces)
        puts(name);
}

static void *run_all(void *announces)
{
#define RUN(name, feature, before, body)                                                           \
    run(#name, name, __builtin_cpu_supports(feature), announces);
    KERNELS(RUN)
    return NULL;
}

static void on_alarm(int number UNUSED)
{
}

int main(int argc, char **argv)
{
    pthread_t others[64];
    CHECK(argc > 2);
    rounds = strtol(argv[1], NULL, 10);
    long threads = strtol(argv[2], NULL, 10);
    if (argc > 3) {
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 40}, {0, 40}}, NULL);
    }
    for (long i = 1; i < threads; i++)
        CHECK(pthread_create(&others[i], NULL, run_all, NULL) == 0);
    run_all(&rounds);
    for (long i = 1; i < threads; i++)
        pthread_join(others[i], NULL);
    return 0;
}
