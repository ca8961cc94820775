/* The system calls that change what the engine relies on. */
#pragma once

#include "agent/exact/thread.h"

#define SYSTEM_CALL_LENGTH 2

/* Whether a limit leaves the job room to spare beside our tables, which take about 1.5 GiB. */
bool memory_limit_is_wide(uint64_t resource, uint64_t limit);

void system_calls_start(void);
/* Sets `resume` to the syscall instruction in the cache, or makes the call and sets it past that.
 */
void system_call(struct thread *thread, uint64_t instruction);
