/* exact_signals SCENARIO: each checks what it sees, and does 1000 FLOPs in all. */
#include "scenario.h"

#include "base/macros.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

static sigjmp_buf escape;
static volatile sig_atomic_t handled;
static char signal_stack[128 * KIB];
static int channel[2];

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    CHECK(sigaction(number,
                    &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags},
                    NULL) == 0);
}

static int is_blocked(int number)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, number);
}

static void every(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

extern const char at_load[], at_divide[], at_invalid[], after_breakpoint[];

static void on_fault(int number, siginfo_t *details, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const char *places[] = {[SIGSEGV] = at_load,
                            [SIGFPE] = at_divide,
                            [SIGILL] = at_invalid,
                            [SIGTRAP] = after_breakpoint};
    CHECK(registers[REG_RIP] == (greg_t)places[number] && registers[REG_RAX] == 8);
    CHECK(number == SIGTRAP ||
          details->si_addr == (number == SIGSEGV ? (void *)8 : places[number]));
    registers[REG_RIP] += number == SIGTRAP ? 0 : 2;
    registers[REG_RBX]++;
    add_times(249);
}

/* Each addition after a fault must count once, though its block was left half-way. */
static void faults(void)
{
    static const int numbers[] = {SIGSEGV, SIGFPE, SIGILL, SIGTRAP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        handle(numbers[i], on_fault, 0);
    long seen = 0;
    __asm__ volatile("xor %%ecx, %%ecx; at_load: mov (%%rax), %%ecx; addsd %%xmm0, %%xmm0;"
                     "at_divide: div %%ecx; addsd %%xmm0, %%xmm0; at_invalid: ud2;"
                     "addsd %%xmm0, %%xmm0; int3; after_breakpoint: addsd %%xmm0, %%xmm0"
                     : "+b"(seen)
                     : "a"(8)
                     : "rcx", "rdx", "xmm0", "cc", "memory");
    CHECK(seen == 4);
}

static void jump_out(int number UNUSED, siginfo_t *details, void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    add_times(5);
    siglongjmp(escape, registers[REG_RIP] == (greg_t)details->si_addr ? 2 : 1);
}

static void long_jumps(void)
{
    static volatile int round;
    static uint8_t not_code[16] = {0xc3};
    handle(SIGSEGV, jump_out, 0);
    for (; round < 100; round++) {
        switch (sigsetjmp(escape, 1)) {
        case 0:
            if (round % 2)
                ((void (*)(void))not_code)();
            __asm__ volatile("movl $0, 0; addsd %%xmm0, %%xmm0" : : : "xmm0");
            CHECK(0);
            break;
        case 1:
            CHECK(round % 2 == 0);
            break;
        default:
            CHECK(round % 2 == 1);
        }
        add_times(5);
    }
}

/* Its frame must survive the signals that come while it calls new code and the kernel. */
static void stay_on_signal_stack(int number, siginfo_t *details UNUSED, void *context UNUSED)
{
    volatile char frame[512];
    stack_t current;
    CHECK((uintptr_t)frame - (uintptr_t)signal_stack < sizeof signal_stack);
    for (size_t i = 0; i < sizeof frame; i++)
        frame[i] = (char)number;
    handled++;
    for (int start = handled; number == SIGUSR1 && handled < start + 500;)
        CHECK(sigaltstack(NULL, &current) == 0 && current.ss_flags == SS_ONSTACK);
    for (size_t i = 0; i < sizeof frame; i++)
        CHECK(frame[i] == number);
}

static int recurse(volatile const char *outer)
{
    volatile char frame[256] = {*outer};
    return handled < 0 ? 0 : recurse(frame) + frame[0];
}

static void alternate_stack(void)
{
    sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL);
    handle(SIGUSR1, stay_on_signal_stack, SA_ONSTACK);
    handle(SIGALRM, stay_on_signal_stack, SA_ONSTACK);
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    every(50);
    raise(SIGUSR1);
    every(0);
    if (!sigsetjmp(escape, 1))
        recurse("");
    add_times(995);
}

static void check_masks(int number, siginfo_t *details UNUSED, void *context)
{
    CHECK(is_blocked(number) && is_blocked(SIGHUP) && !is_blocked(SIGUSR2));
    CHECK(sigismember(&((ucontext_t *)context)->uc_sigmask, SIGUSR2));
    add_times(1000);
}

static void masks(void)
{
    struct sigaction action = {.sa_sigaction = check_masks,
                               .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)},
                     found;
    sigset_t both, none;
    sigemptyset(&none);
    sigemptyset(&both);
    sigaddset(&both, SIGUSR1);
    sigaddset(&both, SIGUSR2);
    sigaddset(&action.sa_mask, SIGHUP);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR1, NULL, &found);
    CHECK(found.sa_sigaction == check_masks && found.sa_flags & SA_RESETHAND);
    CHECK(sigismember(&found.sa_mask, SIGHUP) && !sigismember(&found.sa_mask, SIGINT));
    sigprocmask(SIG_BLOCK, &both, NULL);
    raise(SIGUSR1);
    CHECK(sigsuspend(&none) < 0 && errno == EINTR && is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
    sigaction(SIGUSR1, NULL, &found);
    CHECK(found.sa_handler == SIG_DFL && sigaction(SIGKILL, &action, NULL) < 0);
}

static void write_on_third(int number UNUSED, siginfo_t *details UNUSED, void *context UNUSED)
{
    if (++handled == 3)
        CHECK(write(channel[1], "x", 1) == 1);
}

static void restarts(void)
{
    char byte;
    CHECK(pipe(channel) == 0);
    handle(SIGALRM, write_on_third, SA_RESTART);
    every(2000);
    CHECK(read(channel[0], &byte, 1) == 1 && handled >= 3);
    handle(SIGALRM, write_on_third, 0);
    CHECK(read(channel[0], &byte, 1) < 0 && errno == EINTR);
    add_times(1000);
}

#define QUEUED 1000

static void take_in_order(int number UNUSED, siginfo_t *details, void *context UNUSED)
{
    CHECK(details->si_value.sival_int == handled++);
    add_times(1);
}

static void *stay_in_the_engine(void *unused)
{
    while (handled < QUEUED)
        munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    return unused;
}

static void queue_order(void)
{
    pthread_t receiver;
    handle(SIGRTMIN, take_in_order, 0);
    pthread_create(&receiver, NULL, stay_in_the_engine, NULL);
    for (int i = 0; i < QUEUED; i++) {
        CHECK(pthread_sigqueue(receiver, SIGRTMIN, (union sigval){i}) == 0);
        while (i % 10 == 9 && handled <= i)
            usleep(20);
    }
    pthread_join(receiver, NULL);
}

static void clean_up(void *unused UNUSED)
{
    add_times(1000);
}

static void *wait_for_ever(void *unused)
{
    pthread_cleanup_push(clean_up, NULL);
    while (pause() < 0)
        continue;
    pthread_cleanup_pop(0);
    return unused;
}

static void cancellation(void)
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, wait_for_ever, NULL);
    usleep(20000);
    CHECK(setuid(getuid()) == 0); /* the C library signals each thread for this */
    pthread_cancel(thread);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

int main(int argc UNUSED, char **argv)
{
    static const struct scenario scenarios[] = {
        {"faults", faults},
        {"long-jumps", long_jumps},
        {"alternate-stack", alternate_stack},
        {"masks", masks},
        {"restarts", restarts},
        {"queue-order", queue_order},
        {"cancellation", cancellation},
    };
    return run_scenario(argv[1], scenarios, COUNT_OF(scenarios));
}
