/* Runs AMX instructions of known work: 10 rounds of a load, a product and a store.
 *
 * A CPU without AMX refuses them, and also the sttilecfg with which their translations learn the
 * shapes. So there this program traces its own child, and stands in for the CPU at each refusal.
 * The code that the translator wrote around them still runs. */
#include "scenario.h"

#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, HAS_AMX_BF16 = 1 << 22 };

/* C is 3 by 5, A is 3 by 14, and B is 14 by 5 in pairs of rows. */
static const struct {
    uint8_t palette, unused[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} shapes = {1, {0}, {0, 5 * 4, 14 * 2, 5 * 4}, {0, 3, 3, 7}};

void multiply_tiles(const void *configuration, void *memory);
__asm__(".text; .globl multiply_tiles; .type multiply_tiles, @function; multiply_tiles:"
        "ldtilecfg (%rdi); mov $64, %edx; mov $10, %ecx;"
        "1: tileloadd (%rsi,%rdx), %tmm2; tdpbf16ps %tmm3, %tmm2, %tmm1;"
        "tilestored %tmm1, (%rsi,%rdx); dec %ecx; jnz 1b; ret;"
        ".size multiply_tiles, . - multiply_tiles");

static void step_over(pid_t child)
{
    static const uint8_t store_shapes[] = {0x65, 0xc4, 0xe2, 0x79, 0x49, 0x04, 0x25};
    struct user_regs_struct registers;
    ptrace(PTRACE_GETREGS, child, NULL, &registers);
    long words[] = {ptrace(PTRACE_PEEKTEXT, child, registers.rip, NULL),
                    ptrace(PTRACE_PEEKTEXT, child, registers.rip + 7, NULL)};
    const uint8_t *bytes = (const uint8_t *)words;
    if (memcmp(bytes, store_shapes, sizeof store_shapes) == 0) {
        for (size_t at = 0; at < sizeof shapes; at += sizeof(long)) {
            long word;
            memcpy(&word, (const char *)&shapes + at, sizeof word);
            ptrace(PTRACE_POKEDATA, child, registers.gs_base + (uint32_t)words[1] + at, word);
        }
        registers.rip += sizeof store_shapes + sizeof(uint32_t);
    } else {
        CHECK(bytes[0] == 0xc4 && bytes[1] == 0xe2);
        registers.rip += bytes[3] == 0x4b ? 6 : 5;
    }
    ptrace(PTRACE_SETREGS, child, NULL, &registers);
}

int main(void)
{
    static char memory[1024];
    unsigned unused, features = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    int has_amx =
        features & HAS_AMX_BF16 && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
    pid_t child = has_amx ? 0 : fork();
    if (child == 0) {
        if (!has_amx && (features & HAS_AMX_BF16 || ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0))
            puts("cannot run");
        else
            multiply_tiles(&shapes, memory);
        return 0;
    }
    int status;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        if (WSTOPSIG(status) == SIGILL)
            step_over(child);
        ptrace(PTRACE_CONT, child, NULL, WSTOPSIG(status) == SIGILL ? 0L : (long)WSTOPSIG(status));
    }
    return status != 0;
}
