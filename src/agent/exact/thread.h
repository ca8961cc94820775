/* What the engine keeps for each thread. GS points at it, and the thread's counters follow it. */
#pragma once

#include "channel/exact.h"

#include <signal.h>
#include <stddef.h>

#define PAGE 4096UL
#define COUNTERS_OFFSET (2 * PAGE)
#define FIRST_QUEUED_SIGNAL 32
#define LAST_SIGNAL 64

/* As instructions number them. */
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, GPR_COUNT };

/* As the kernel takes it. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

/* The job's own idea of its handlers, by signal number. */
struct signal_actions {
    struct signal_action of[LAST_SIGNAL + 1];
};

struct thread {
    /* The job's state while the engine runs, and where it goes on. */
    uint64_t registers[GPR_COUNT], flags, resume;
    uint64_t stack_top;
    struct thread *self;
    void (*enter)(void);
    uint64_t exit; /* through which translated code came back */

    /* While signals are held, all are blocked and `mask` is the job's. */
    uint64_t held, mask, replaced_mask;
    /* The last signal stack that a handler was run on. */
    uint64_t signal_stack, signal_stack_size;

    /* Scratch space of translated code. */
    uint64_t saved_rax, saved_rcx, saved_spare, units, unit_counter;
    uint8_t tile_shapes[64];

    uint64_t system_call; /* the latest */
    uint64_t stray;       /* an address outside executable memory, jumped to for its fault */
    uint64_t overtaken;   /* the signals that have an entry in `first_in_queue` */
    _Atomic bool in_use;
    bool lent; /* to a vfork child, whose parent takes it back */
    struct signal_actions *actions, own_actions;
    siginfo_t first_in_queue[LAST_SIGNAL + 1 - FIRST_QUEUED_SIGNAL];
};

_Static_assert(sizeof(struct thread) <= COUNTERS_OFFSET, "the counters follow");

#define THREAD_SLOT(field) ((uint32_t)offsetof(struct thread, field))

static inline int64_t *thread_counters(struct thread *thread)
{
    return (int64_t *)((char *)thread + COUNTERS_OFFSET);
}

/* These two need the engine's lock. The first gives NULL if there is no room. */
struct thread *thread_new(void);
size_t threads_in_use(void);

/* NULL for a thread that runs natively. */
struct thread *thread_current(void);
void thread_make_current(const struct thread *thread);

/* Makes the clone, fork or vfork call that is in the thread's registers. */
long thread_clone(struct thread *thread, uint64_t flags);
_Noreturn void thread_exit(struct thread *thread);
