/* Decides where a thread goes on whenever it has come into the engine. */
#pragma once

#include "agent/exact/thread.h"

/* Called from switch_enter. */
void dispatch(struct thread *thread);

/* Sets `resume` for a native address. Gives false if the thread has left the engine for good, in
 * which case its signals are held and `resume` is that address. */
bool dispatch_to(struct thread *thread, uint64_t address);
/* The same, and goes there. */
_Noreturn void dispatch_and_leave(struct thread *thread, uint64_t address);

/* Has the thread make its pending system call natively, and stay so. Releases the engine's lock. */
_Noreturn void dispatch_leave_at_system_call(struct thread *thread, enum exact_gap_reason reason);
