/* exact_random FIRST_SEED COUNT [storm]: runs a random sequence for each seed, and prints hashes of
 * the registers, the vector registers, the memory and the faults that it left. */
#include "random_code.h"
#include "scenario.h"

#include "base/hash.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

/* x87, SSE, AVX and AVX-512. */
#define COMPONENTS 0xe7
#define ARITHMETIC_FLAGS 0x8d5
/* In the area of xsave. */
enum { X87_POINTERS = 6, MXCSR = 24, XMM = 160, XMM_END = 416, HEADER = 512, EXTENDED = 576 };

static volatile uint64_t fault_hash, fault_count;

static uint64_t fold(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i += sizeof hash) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + i, sizeof word);
        hash = hash_mix(hash ^ word);
    }
    return hash;
}

static void on_fault(int number, siginfo_t *details, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t offset = registers[REG_RIP] - (uintptr_t)CODE;
    CHECK(offset < CODE_SIZE && fault_sites[offset].length);
    /* The flags that an instruction was about to overwrite are not kept. */
    if (fault_sites[offset].writes_flags)
        registers[REG_EFL] &= ~ARITHMETIC_FLAGS;
    fault_hash = fold(fault_hash + number + (uintptr_t)details->si_addr +
                          (registers[REG_EFL] & ARITHMETIC_FLAGS),
                      registers, (REG_RIP + 1) * sizeof *registers);
    fault_count++;
    registers[REG_RIP] += fault_sites[offset].length;
}

static void on_alarm(int number UNUSED)
{
}

static void map_at(void *address, size_t size, int protection)
{
    CHECK(mmap(address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
               0) == address);
}

static void fill(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i += sizeof(uint64_t))
        memcpy(bytes + i, &(uint64_t){random_next()}, sizeof(uint64_t));
}

static void set_scene(uint32_t components)
{
    memset(STATE, 0, sizeof *STATE);
    uint8_t *vectors = STATE->vectors_in;
    memcpy(vectors, &(uint16_t){0x37f}, sizeof(uint16_t));
    memcpy(vectors + MXCSR, &(uint32_t){0x1f80}, sizeof(uint32_t));
    memcpy(vectors + HEADER, &components, sizeof components);
    fill(vectors + XMM, XMM_END - XMM);
    fill(vectors + EXTENDED, sizeof STATE->vectors_in - EXTENDED);
    for (size_t i = 0; i < COUNT_OF(data_pages); i++)
        fill(data_pages[i], DATA_SIZE);
    fault_hash = fault_count = 0;
}

__attribute__((noinline)) static void call_code(uint32_t components)
{
    uint64_t mask = components;
    const uint8_t *code = CODE;
    __asm__ volatile("sub $128, %%rsp; push %%rbp; call *%1; pop %%rbp; add $128, %%rsp"
                     : "+a"(mask), "+c"(code)
                     :
                     : "rbx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                       "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc",
                       "memory");
}

/* Half of the seeds stay writable, and replace the one before with no system call between. */
static void run_seed(uint64_t seed, uint32_t components, int repeats)
{
    bool writable = seed & 2;
    if (!writable || !(seed & 1))
        mprotect(CODE, CODE_SIZE, PROT_READ | PROT_WRITE | (writable ? PROT_EXEC : 0));
    random_code_write(seed);
    if (!writable)
        mprotect(CODE, CODE_SIZE, PROT_READ | PROT_EXEC);
    set_scene(components);
    for (int i = 0; i < repeats && fault_count < 200; i++)
        call_code(components);

    /* x87 keeps the address of its last instruction, and the header says only what is in use. */
    memset(STATE->vectors_out + X87_POINTERS, 0, MXCSR - X87_POINTERS);
    memset(STATE->vectors_out + HEADER, 0, EXTENDED - HEADER);
    uint64_t memory = fold(0, STATE->stack, sizeof STATE->stack);
    for (size_t i = 0; i < COUNT_OF(data_pages); i++)
        memory = fold(memory, data_pages[i], DATA_SIZE);
    printf("seed %" PRIu64 " registers %" PRIx64 " flags %" PRIx64 " vectors %" PRIx64
           " memory %" PRIx64 " faults %" PRIu64 " %" PRIx64 "\n",
           seed, fold(0, STATE->registers, sizeof STATE->registers), STATE->flags,
           fold(0, STATE->vectors_out, sizeof STATE->vectors_out), memory, fault_count, fault_hash);
}

int main(int argc, char **argv)
{
    static char signal_stack[256 * KIB];
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    CHECK(argc > 2);
    sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaction(
            faults[i],
            &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
    sigaction(SIGALRM,
              &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_ONSTACK | SA_RESTART},
              NULL);
    if (argc > 3)
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 40}, {0, 40}}, NULL);

    map_at(CODE, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC);
    map_at(GUARD, DATA_SIZE, PROT_NONE);
    map_at(STATE, sizeof *STATE, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < COUNT_OF(data_pages); i++)
        map_at(data_pages[i], DATA_SIZE, PROT_READ | PROT_WRITE);
    uint32_t enabled;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    for (uint64_t seed = first; seed < first + count; seed++)
        run_seed(seed, enabled & COMPONENTS, argc > 3 ? 30 : 2);
    return 0;
}
