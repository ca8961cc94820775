/* A CPU timer for each thread, and the handler that copies its stack.
 *
 * The signal is one that glibc keeps for itself. It refuses to let a program handle, block or wait
 * for that one, so the job's own use of signals can neither meet ours nor stop it. The timer counts
 * user time only, so it fires when a tick finds the thread outside the kernel, and no system call
 * is ever interrupted. */
#include "agent/timer/agent.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/raw_syscall.h"

#include <signal.h>
#include <sys/uio.h>
#include <ucontext.h>

#define SAMPLE_SIGNAL 33 /* SIGSETXID */
#define SA_RESTORER 0x04000000
/* The kernel's name for the calling thread's user time. */
#define CLOCK_THREAD_USER_TIME (~0U << 3 | 5)
#define SMALLEST_PAGE 4096

struct kernel_sigaction {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static struct kernel_sigaction library_action;

static __thread __attribute__((tls_model("initial-exec"))) struct {
    bool running;
    int timer;
    int64_t period;
    uintptr_t stack_top;
} thread;

#ifdef __x86_64__
/* Debuggers know a signal frame by these very instructions. */
void return_from_signal(void);
__asm__(".text; nop; .hidden return_from_signal; return_from_signal: movq $15, %rax; syscall");

static void read_registers(const mcontext_t *machine, struct registers *registers)
{
    static const int order[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->values[i] = machine->gregs[order[i]];
}
#else
static void read_registers(const mcontext_t *machine, struct registers *registers)
{
    for (int i = 0; i < REGISTER_SP; i++)
        registers->values[i] = machine->regs[i];
    registers->values[REGISTER_SP] = machine->sp;
    registers->values[REGISTER_PC] = machine->pc;
}
#endif

static void arm_timer(void)
{
    /* A random first interval gives a thread shorter than the period its fair chance. */
    thread.period = MAX(channel->period_ns, MICROSECOND);
    int64_t first = 1 + (int64_t)(hash_mix(agent_now()) % thread.period);
    struct itimerspec times = {.it_interval = {thread.period / SECOND, thread.period % SECOND},
                               .it_value = {first / SECOND, first % SECOND}};
    raw_syscall(SYS_timer_settime, thread.timer, 0, &times, NULL);
}

/* Through the kernel, because the thread may be on a stack of the job's own making. */
static uint32_t copy_stack(struct message *message)
{
    uintptr_t bottom = message->registers.values[REGISTER_SP];
    size_t size = MIN(thread.stack_top - bottom, MESSAGE_CAPACITY);
    struct iovec to = {message->bytes, size}, from = {(void *)bottom, size};
    long copied = raw_syscall(SYS_process_vm_readv, message->tid, &to, 1, &from, 1, 0);
    if (copied > 0)
        return (uint32_t)copied;
    size = SMALLEST_PAGE - bottom % SMALLEST_PAGE;
    for (size_t i = 0; i < size; i++)
        message->bytes[i] = ((const volatile uint8_t *)bottom)[i];
    return (uint32_t)size;
}

static void handle_signal(int number, siginfo_t *details, void *context)
{
    if (details->si_code != SI_TIMER) {
        if (library_action.flags & SA_SIGINFO)
            library_action.handler(number, details, context);
        return;
    }
    int slot;
    struct message *message = thread.running ? message_begin(MESSAGE_SAMPLE, &slot) : NULL;
    if (!message)
        return;
    /* CPU timers are checked only at the kernel's tick, so several periods may have passed. */
    message->weight_ns = thread.period * (1 + (int64_t)details->si_overrun);
    read_registers(&((const ucontext_t *)context)->uc_mcontext, &message->registers);
    message->size = copy_stack(message);
    channel_send(channel, slot);
    if (channel->period_ns != thread.period)
        arm_timer();
}

void signal_install(void)
{
    struct kernel_sigaction current = {0};
    struct kernel_sigaction ours = {.handler = handle_signal,
                                    .flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK,
                                    .mask = UINT64_MAX};
#ifdef __x86_64__
    ours.flags |= SA_RESTORER;
    ours.restorer = return_from_signal;
#endif
    raw_syscall(SYS_rt_sigaction, SAMPLE_SIGNAL, NULL, &current, sizeof current.mask);
    if (current.handler == handle_signal)
        return;
    library_action = current;
    raw_syscall(SYS_rt_sigaction, SAMPLE_SIGNAL, &ours, NULL, sizeof ours.mask);
}

void sampling_start(void *stack_top)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL};
    event._sigev_un._tid = (pid_t)raw_syscall(SYS_gettid);
    thread.stack_top = (uintptr_t)stack_top;
    thread.running =
        raw_syscall(SYS_timer_create, (int)CLOCK_THREAD_USER_TIME, &event, &thread.timer) == 0;
    if (thread.running)
        arm_timer();
}

void sampling_forked(void)
{
    if (thread.running)
        sampling_start((void *)thread.stack_top);
}

void sampling_stop(void)
{
    if (thread.running)
        raw_syscall(SYS_timer_delete, thread.timer);
    thread.running = false;
}
