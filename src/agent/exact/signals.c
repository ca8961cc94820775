#include "agent/exact/signals.h"

#include "agent/exact/dispatch.h"
#include "agent/exact/image.h"
#include "agent/exact/recover.h"
#include "agent/exact/support.h"
#include "agent/exact/switch.h"

#include <errno.h>

/* No sender uses this si_errno. */
#define MARK_OF_COPY 0x464c
/* The trap, direction and resume flags. */
#define FLAGS_CLEARED_FOR_HANDLER 0x10500
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

struct delivery {
    int number;
    siginfo_t *details;
    ucontext_t *context;
    uint64_t *frame;
    struct signal_action action;
};

static uint64_t *mask_in(ucontext_t *context)
{
    return (uint64_t *)&context->uc_sigmask;
}

static uint64_t bit_of(int number)
{
    return UINT64_C(1) << (number - 1);
}

static void send_to_self(int number, const siginfo_t *details)
{
    raw_syscall(SYS_rt_tgsigqueueinfo, raw_syscall(SYS_getpid), raw_syscall(SYS_gettid), number,
                details);
}

/* A real-time signal that is sent again joins the back of its queue. So its details are kept, and
 * each signal of that number passes on the details of the one before, until the marked copy comes.
 */
static void put_back(struct thread *thread, int number, siginfo_t *details)
{
    if (number >= FIRST_QUEUED_SIGNAL && !(thread->overtaken & bit_of(number))) {
        thread->overtaken |= bit_of(number);
        thread->first_in_queue[number - FIRST_QUEUED_SIGNAL] = *details;
        details->si_errno = MARK_OF_COPY;
    }
    send_to_self(number, details);
}

static void keep_order(struct thread *thread, int number, siginfo_t *details)
{
    if (!(thread->overtaken & bit_of(number)))
        return;
    siginfo_t arrived = *details, *kept = &thread->first_in_queue[number - FIRST_QUEUED_SIGNAL];
    *details = *kept;
    *kept = arrived;
    if (arrived.si_errno == MARK_OF_COPY)
        thread->overtaken &= ~bit_of(number);
}

/* The engine's own code has no native state to show. The signal comes again as the thread leaves.
 */
static void postpone(struct thread *thread, const struct delivery *delivery)
{
    put_back(thread, delivery->number, delivery->details);
    thread->mask = *mask_in(delivery->context);
    thread->held = true;
    *mask_in(delivery->context) = UINT64_MAX;
}

/* Where a call that waits under a mask of its own has that mask, or 0. The frame holds the one to
 * go back to, but the handler runs under this. */
static uint64_t temporary_mask(uint64_t system_call, const greg_t *registers)
{
    switch (system_call) {
    case SYS_rt_sigsuspend:
        return registers[REG_RDI];
    case SYS_ppoll:
        return registers[REG_R10];
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return registers[REG_R8];
    case SYS_pselect6:
    case SYS_io_pgetevents:
        return is_readable(registers[REG_R9], sizeof(uint64_t)) ? *(uint64_t *)registers[REG_R9]
                                                                : 0;
    default:
        return 0;
    }
}

static uint64_t mask_for_handler(const struct delivery *delivery, uint64_t before)
{
    return before | delivery->action.mask |
           (delivery->action.flags & SA_NODEFER ? 0 : bit_of(delivery->number));
}

static bool names_instruction(const struct delivery *delivery)
{
    int number = delivery->number;
    return delivery->details->si_code > 0 &&
           (number == SIGILL || number == SIGFPE || number == SIGTRAP || number == SIGSYS);
}

/* Gives the mask under which the signal came. */
static uint64_t make_frame_native(struct thread *thread, const struct delivery *delivery)
{
    greg_t *registers = delivery->context->uc_mcontext.gregs;
    greg_t in_cache = registers[REG_RIP];
    struct exact_position position;
    if (!exact_find_position(image, in_cache, &position))
        return *mask_in(delivery->context);
    recover_native_state(thread, &position, registers);
    if (names_instruction(delivery) && delivery->details->si_addr == (void *)in_cache)
        delivery->details->si_addr = (void *)registers[REG_RIP];

    bool ended_wait = position.mark.state == (MARK_SYSTEM_CALL | MARK_BETWEEN_RUNS) &&
                      registers[REG_RAX] == -EINTR;
    uint64_t mask = ended_wait ? temporary_mask(thread->system_call, registers) : 0;
    return mask && is_readable(mask, SIGNAL_SET_SIZE) ? *(uint64_t *)mask
                                                      : *mask_in(delivery->context);
}

static void deliver(struct thread *thread, void *argument)
{
    struct delivery delivery = *(struct delivery *)argument;
    ucontext_t *context = delivery.context;
    keep_order(thread, delivery.number, delivery.details);
    engine_lock();
    if (!signal_action_take(thread->actions, delivery.number, &delivery.action)) {
        /* Another thread has just removed the handler, so the kernel decides anew. */
        engine_unlock();
        send_to_self(delivery.number, delivery.details);
        switch_signal_return((uintptr_t)context);
    }
    thread->mask = mask_for_handler(&delivery, make_frame_native(thread, &delivery));
    thread->held = true;
    engine_unlock();

    if ((uintptr_t)delivery.frame - (uintptr_t)context->uc_stack.ss_sp <
        context->uc_stack.ss_size) {
        thread->signal_stack = (uintptr_t)context->uc_stack.ss_sp;
        thread->signal_stack_size = context->uc_stack.ss_size;
    }
    for (int i = 0; i < GPR_COUNT; i++)
        thread->registers[i] = context->uc_mcontext.gregs[context_slots[i]];
    thread->flags = context->uc_mcontext.gregs[REG_EFL] & ~FLAGS_CLEARED_FOR_HANDLER;
    thread->registers[RAX] = 0;
    thread->registers[RDI] = delivery.number;
    thread->registers[RSI] = (uintptr_t)delivery.details;
    thread->registers[RDX] = (uintptr_t)context;
    thread->registers[RSP] = (uintptr_t)delivery.frame;
    dispatch_and_leave(thread, delivery.action.handler);
}

static uint64_t deliver_natively(struct delivery *delivery)
{
    /* Native code can ask the kernel for our handler, and call it as the one before its own. */
    if ((void *)(delivery->frame + 1) != delivery->context)
        return process_actions.of[delivery->number].handler;
    /* No lock: the thread may be in a forked child whose lock's owner was left behind. */
    if (!signal_action_take(&process_actions, delivery->number, &delivery->action)) {
        send_to_self(delivery->number, delivery->details);
        return 0;
    }
    uint64_t mask = mask_for_handler(delivery, *mask_in(delivery->context));
    raw_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return delivery->action.handler;
}

uint64_t signal_arrived(int number, siginfo_t *details, ucontext_t *context, uint64_t *frame)
{
    struct delivery delivery = {.number = number, .details = details, .context = context};
    delivery.frame = frame;
    struct thread *thread = thread_current();
    if (!thread)
        return deliver_natively(&delivery);

    greg_t *registers = context->uc_mcontext.gregs;
    if (registers[REG_RIP] >= (greg_t)switch_leaving && registers[REG_RIP] < (greg_t)switch_left) {
        for (int i = 0; i < GPR_COUNT; i++)
            registers[context_slots[i]] = (greg_t)thread->registers[i];
        registers[REG_RIP] = (greg_t)thread->resume;
    }
    struct exact_position position;
    if ((uint64_t)registers[REG_RIP] == thread->stray ||
        exact_find_position(image, registers[REG_RIP], &position))
        switch_stack(thread, deliver, &delivery);
    postpone(thread, &delivery);
    return 0;
}

void signal_return(struct thread *thread)
{
    ucontext_t *context = (ucontext_t *)thread->registers[RSP];
    greg_t *address = &context->uc_mcontext.gregs[REG_RIP];
    signals_hold();
    /* For a frame that is not there, the kernel has its own answer. */
    if (is_readable((uintptr_t)address, sizeof *address)) {
        dispatch_to(thread, *address);
        *address = (greg_t)thread->resume;
    }
    thread->held = false;
    switch_signal_return((uintptr_t)context);
}
