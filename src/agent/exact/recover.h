/* Makes the state of a thread that a signal found in translated code into a native one. */
#pragma once

#include "agent/exact/thread.h"

#include <ucontext.h>

/* The context's slot for each register, as instructions number them. */
extern const uint8_t context_slots[GPR_COUNT];

bool recover_start(void);
/* Also settles the counts of the run that was cut short. This needs the engine's lock. */
void recover_native_state(struct thread *thread, const struct exact_position *position,
                          greg_t *context);
