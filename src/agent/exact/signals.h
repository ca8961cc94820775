/* Runs the job's signal handlers translated, and shows them native addresses and registers.
 *
 * The kernel still chooses the thread and the stack and builds the frame. Our handler stands in for
 * each of the job's, and rewrites the frame. */
#pragma once

#include "agent/exact/thread.h"

#include <signal.h>
#include <ucontext.h>

#define SIGNAL_SET_SIZE sizeof(uint64_t)

/* From actions.c. Threads that run natively use the process's table. */
extern struct signal_actions process_actions;

/* Takes over the handlers that are already there. */
void signal_actions_start(void);
/* Gives the thread a table that it shares with nobody. This needs the engine's lock. */
void signal_actions_inherit(struct thread *thread, const struct signal_actions *from, bool cleared);
/* Does what delivery does to the action. Gives false if there is no handler any more. This needs
 * the engine's lock. */
bool signal_action_take(struct signal_actions *actions, int number, struct signal_action *action);
/* The rt_sigaction call that is in the thread's registers. */
long signal_set_action(struct thread *thread);

/* From signals.c. The first is called from switch_signal. */
uint64_t signal_arrived(int number, siginfo_t *details, ucontext_t *context, uint64_t *frame);
_Noreturn void signal_return(struct thread *thread);
