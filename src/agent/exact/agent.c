/* Counts every instruction of a program by running a translation of it. docs/exact.md describes the
 * design. This file starts the engine, before any other library's constructor. */
#include "agent/exact/forms.h"
#include "agent/exact/image.h"
#include "agent/exact/isolate.h"
#include "agent/exact/link.h"
#include "agent/exact/recover.h"
#include "agent/exact/regions.h"
#include "agent/exact/signals.h"
#include "agent/exact/support.h"
#include "agent/exact/switch.h"
#include "agent/exact/system_calls.h"
#include "agent/preload/preload.h"

#include <sys/resource.h>
#include <unistd.h>

#define ARCH_SHADOW_STACK_STATUS 0x5005

const char agent_variable[] = EXACT_VARIABLE;
static bool has_memory;

void agent_start(const char *memory_path)
{
    has_memory = launch_open(memory_path);
}

void agent_left_behind(const char *program, enum preload_obstacle obstacle)
{
    launch_note_gap(GAP_PROGRAM, obstacle, 0, 0, program);
}

static enum exact_gap_reason start_engine(void)
{
    uint64_t shadow_stack = 0;
    struct rlimit space = {0}, data = {0};
    struct new_image first;
    raw_syscall(SYS_arch_prctl, ARCH_SHADOW_STACK_STATUS, &shadow_stack);
    raw_syscall(SYS_getrlimit, RLIMIT_AS, &space);
    raw_syscall(SYS_getrlimit, RLIMIT_DATA, &data);
    if (shadow_stack)
        return GAP_SHADOW_STACK;
    if (!memory_limit_is_wide(RLIMIT_AS, space.rlim_cur) ||
        !memory_limit_is_wide(RLIMIT_DATA, data.rlim_cur))
        return GAP_ADDRESS_SPACE_LIMIT;
    if (!image_create(&first))
        return GAP_NO_ROOM;
    image_adopt(&first, (int32_t)raw_syscall(SYS_getppid));
    struct thread *thread = thread_new();
    if (!thread || !regions_start() || !link_start() || !recover_start() || !decode_start())
        return GAP_NO_ROOM;
    isolate_decoder();
    forms_start();
    system_calls_start();
    thread->actions = &process_actions;
    thread_make_current(thread);
    signals_hold();
    signal_actions_start();
    switch_start();
    return GAP_NONE;
}

/* The library is marked to be initialised first, since other constructors compute and start
 * threads. That is before the C library's own, which would set `environ` to this. */
__attribute__((constructor(101))) static void start(int argc, char **argv, char **environment)
{
    environ = environ ?: environment;
    preload_start();
    enum exact_gap_reason reason = has_memory ? start_engine() : GAP_NONE;
    if (reason != GAP_NONE)
        launch_note_gap(reason, 0, 0, 0, argc ? argv[0] : "");
}
