/* The crossings between the job and the engine, in assembly. */
#pragma once

#include "agent/exact/thread.h"

/* The value of `exit` when an indirect branch found no translation. */
#define EXIT_INDIRECT 0

/* Returns as translated code. GS must point at a thread. */
void switch_start(void);

/* Translated code jumps to these. The second takes the target in rax, with rax and rcx saved. */
void switch_enter(void);
void switch_indirect_miss(void);

/* Loads the current thread's registers, gives it back its signals, and jumps to `resume`. */
_Noreturn void switch_leave(void);
/* Between these two, the stack pointer is the job's and all the rest is still in the thread. */
extern const char switch_leaving[], switch_left[];
/* The same for a thread whose GS is no longer ours. Signals must be held. */
_Noreturn void switch_leave_for_good(struct thread *thread);

/* Calls the function at the top of the thread's engine stack. */
_Noreturn void switch_stack(struct thread *thread, void (*function)(struct thread *, void *),
                            void *argument);

/* Blocks all signals until the thread leaves the engine. */
void signals_hold(void);
/* The kernel's handler for every signal that the job handles. */
void switch_signal(void);
_Noreturn void switch_signal_return(uint64_t stack_pointer);

/* Makes the system call in `registers`. The child calls `start` on the engine stack of `child`,
 * with the stack pointer that it was given, or NULL if it was given none. */
long switch_clone(const uint64_t *registers, struct thread *child,
                  void (*start)(struct thread *, void *));
/* Clears the flag and ends the thread, touching no memory in between. */
_Noreturn void switch_exit(long status, _Atomic bool *flag);
