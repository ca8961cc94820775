#include "agent/exact/thread.h"

#include "agent/exact/dispatch.h"
#include "agent/exact/image.h"
#include "agent/exact/signals.h"
#include "agent/exact/support.h"
#include "agent/exact/switch.h"

#include <asm/prctl.h>
#include <errno.h>
#include <linux/sched.h>
#include <string.h>

/* Room for the translator, and for the frame of a signal that interrupts it. */
#define STACK_SIZE (128 * KIB)
#define AREA_SIZE (STACK_SIZE + COUNTERS_OFFSET + EXACT_COUNTERS_SIZE)

/* A thread that has ended leaves its place, counts included, to the next. */
static struct thread *threads[EXACT_THREAD_LIMIT];
static _Atomic size_t thread_count;
/* For the child of the fork that is under way. */
static struct {
    struct new_image image;
    int32_t parent_pid;
    bool clears_handlers;
} fork_plan;

struct thread *thread_new(void)
{
    size_t index = 0;
    while (index < thread_count && threads[index]->in_use)
        index++;
    if (index == thread_count) {
        char *area = index < EXACT_THREAD_LIMIT ? reserve(AREA_SIZE) : NULL;
        if (!area)
            return NULL;
        threads[index] = (struct thread *)(area + STACK_SIZE);
        image_add_thread(thread_counters(threads[index]));
        thread_count++;
    }
    struct thread *thread = threads[index];
    memset(thread, 0, offsetof(struct thread, own_actions));
    thread->stack_top = (uintptr_t)thread;
    thread->self = thread;
    thread->enter = switch_enter;
    thread->in_use = true;
    return thread;
}

size_t threads_in_use(void)
{
    size_t count = 0;
    for (size_t i = 0; i < thread_count; i++)
        count += threads[i]->in_use;
    return count;
}

struct thread *thread_current(void)
{
    struct thread *base = NULL;
    raw_syscall(SYS_arch_prctl, ARCH_GET_GS, &base);
    for (size_t i = 0; i < thread_count; i++)
        if (threads[i] == base)
            return base;
    return NULL;
}

void thread_make_current(const struct thread *thread)
{
    raw_syscall(SYS_arch_prctl, ARCH_SET_GS, thread);
}

static void return_in_child(struct thread *child, void *stack_pointer)
{
    child->registers[RAX] = 0;
    child->registers[RSP] = (uintptr_t)stack_pointer ?: child->registers[RSP];
    thread_make_current(child);
    switch_leave();
}

static void return_in_forked_child(struct thread *child, void *stack_pointer)
{
    if (child->actions == &child->own_actions || fork_plan.clears_handlers)
        signal_actions_inherit(child, child->actions, fork_plan.clears_handlers);
    for (size_t i = 0; i < thread_count; i++)
        if (threads[i] != child)
            raw_syscall(SYS_munmap, (char *)threads[i] - STACK_SIZE, AREA_SIZE);
    threads[0] = child;
    thread_count = 1;
    child->lent = false;
    child->overtaken = 0;
    image_adopt(&fork_plan.image, fork_plan.parent_pid);
    image_add_thread(thread_counters(child));
    engine_unlock();
    return_in_child(child, stack_pointer);
}

/* The lock is held throughout, so that the child's copy of the engine is whole. */
static long fork_process(struct thread *thread, uint64_t flags)
{
    engine_lock();
    if (!image_duplicate(&fork_plan.image))
        dispatch_leave_at_system_call(thread, GAP_NO_ROOM);
    fork_plan.parent_pid = (int32_t)raw_syscall(SYS_getpid);
    fork_plan.clears_handlers = flags & CLONE_CLEAR_SIGHAND;
    long result = switch_clone(thread->registers, thread, return_in_forked_child);
    image_discard(&fork_plan.image);
    engine_unlock();
    return result;
}

long thread_clone(struct thread *thread, uint64_t flags)
{
    signals_hold();
    if (!(flags & CLONE_VM))
        return fork_process(thread, flags);

    engine_lock();
    struct thread *child = thread_new();
    if (!child)
        dispatch_leave_at_system_call(thread, GAP_NO_ROOM);
    child->actions = thread->actions;
    if (!(flags & CLONE_SIGHAND))
        signal_actions_inherit(child, thread->actions, flags & CLONE_CLEAR_SIGHAND);
    engine_unlock();
    memcpy(child->registers, thread->registers, sizeof child->registers);
    child->flags = child->registers[R11] = thread->flags;
    child->resume = thread->resume;
    child->held = true;
    child->mask = thread->mask;
    child->lent = flags & CLONE_VFORK;

    long result = switch_clone(thread->registers, child, return_in_child);
    if (call_failed(result) || flags & CLONE_VFORK)
        child->in_use = false;
    return result;
}

void thread_exit(struct thread *thread)
{
    static _Atomic bool nobody;
    signals_hold();
    switch_exit((long)thread->registers[RDI], thread->lent ? &nobody : &thread->in_use);
}
