/* The job's signal actions, which the kernel has only in part. */
#include "agent/exact/signals.h"
#include "agent/exact/support.h"
#include "agent/exact/switch.h"

#include <errno.h>

#define UNBLOCKABLE (UINT64_C(1) << (SIGKILL - 1) | UINT64_C(1) << (SIGSTOP - 1))
/* A signal that has to wait is delivered twice, so resetting the handler is left to us. */
#define OWN_FLAGS ((uint32_t)SA_RESETHAND | SA_SIGINFO)

struct signal_actions process_actions;

static bool has_handler(const struct signal_action *action)
{
    return action->handler != (uintptr_t)SIG_DFL && action->handler != (uintptr_t)SIG_IGN;
}

static long exchange(struct signal_actions *actions, int number, const struct signal_action *wanted,
                     struct signal_action *previous)
{
    struct signal_action given = wanted ? *wanted : (struct signal_action){0};
    if (has_handler(&given)) {
        given.handler = (uintptr_t)switch_signal;
        given.flags = (given.flags & ~(uint64_t)OWN_FLAGS) | SA_SIGINFO;
        given.mask = UINT64_MAX;
    }
    long result =
        raw_syscall(SYS_rt_sigaction, number, wanted ? &given : NULL, previous, SIGNAL_SET_SIZE);
    if (result < 0)
        return result;
    struct signal_action *kept = &actions->of[number];
    if (previous->handler == (uintptr_t)switch_signal) {
        previous->handler = kept->handler;
        previous->flags = (previous->flags & ~(uint64_t)OWN_FLAGS) | (kept->flags & OWN_FLAGS);
        previous->mask = kept->mask & ~UNBLOCKABLE;
    }
    if (wanted)
        *kept = *wanted;
    return 0;
}

void signal_actions_start(void)
{
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        struct signal_action found = {0}, unused = {0};
        if (exchange(&process_actions, number, NULL, &found) == 0 && has_handler(&found))
            exchange(&process_actions, number, &found, &unused);
    }
}

void signal_actions_inherit(struct thread *thread, const struct signal_actions *from, bool cleared)
{
    thread->own_actions = cleared ? (struct signal_actions){0} : *from;
    thread->actions = &thread->own_actions;
}

bool signal_action_take(struct signal_actions *actions, int number, struct signal_action *action)
{
    *action = actions->of[number];
    if (has_handler(action) && action->flags & (uint32_t)SA_RESETHAND) {
        struct signal_action reset = *action, unused = {0};
        reset.handler = (uintptr_t)SIG_DFL;
        exchange(actions, number, &reset, &unused);
    }
    return has_handler(action);
}

long signal_set_action(struct thread *thread)
{
    int number = (int)thread->registers[RDI];
    uint64_t from = thread->registers[RSI], to = thread->registers[RDX];
    struct signal_action wanted = {0}, previous = {0};
    if (thread->registers[R10] != SIGNAL_SET_SIZE)
        return -EINVAL;
    if (from && !is_readable(from, sizeof wanted))
        return -EFAULT;
    if (from)
        wanted = *(const struct signal_action *)from;
    engine_lock();
    long result = exchange(thread->actions, number, from ? &wanted : NULL, &previous);
    engine_unlock();
    /* The kernel writes there first, to find out whether it can be done. */
    if (result == 0 && to &&
        (result = raw_syscall(SYS_rt_sigaction, number, NULL, to, SIGNAL_SET_SIZE)) == 0)
        *(struct signal_action *)to = previous;
    return result;
}
