#include "agent/exact/system_calls.h"

#include "agent/exact/dispatch.h"
#include "agent/exact/image.h"
#include "agent/exact/link.h"
#include "agent/exact/regions.h"
#include "agent/exact/signals.h"
#include "agent/exact/support.h"
#include "agent/preload/preload.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

#define LIBRARY_RSEQ_SIGNATURE 0x53053053
#define SMALLEST_MEMORY_LIMIT (16384 * MIB)

/* From glibc 2.35. */
extern const ptrdiff_t __rseq_offset __attribute__((weak));
static bool refuses_rseq;

/* The kernel protects a restartable sequence by its address, which a copy does not have. So the job
 * gets none, and takes the path that it has for older kernels. */
void system_calls_start(void)
{
    refuses_rseq = true;
    if (!&__rseq_offset)
        return;
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    if (raw_syscall(SYS_rseq, area, sizeof *area, RSEQ_FLAG_UNREGISTER, LIBRARY_RSEQ_SIGNATURE) ==
        0)
        area->cpu_id = RSEQ_CPU_ID_REGISTRATION_FAILED;
    /* The C library aborts if a later thread is refused what the first one has. */
    refuses_rseq = (int32_t)area->cpu_id < 0;
}

static long pass_on(const uint64_t *registers)
{
    return raw_syscall((long)registers[RAX], registers[RDI], registers[RSI], registers[RDX],
                       registers[R10], registers[R8], registers[R9]);
}

static void forget_code(uint64_t start, uint64_t size)
{
    uint64_t end = (start + size + PAGE - 1) / PAGE * PAGE;
    if (end <= start)
        return;
    engine_lock();
    regions_forget(start, end, translations_withdraw);
    engine_unlock();
}

/* Only advice that discards pages can change code. */
static bool discards(uint64_t advice)
{
    enum { DONTNEED_LOCKED = 24 };
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
           advice == DONTNEED_LOCKED;
}

static long change_memory(const uint64_t *registers)
{
    long result = pass_on(registers);
    uint32_t number = (uint32_t)registers[RAX];
    struct shmid_ds segment = {0};
    /* A call that fails may still have changed part of its range. */
    if (number != SYS_mmap && number != SYS_shmat)
        forget_code(registers[RDI], registers[RSI]);
    if (call_failed(result))
        return result;
    if (number == SYS_mmap)
        forget_code(result, registers[RSI]);
    else if (number == SYS_mremap)
        forget_code(result, registers[RDX]);
    else if (number == SYS_shmat &&
             raw_syscall(SYS_shmctl, registers[RDI], IPC_STAT, &segment) == 0)
        forget_code(result, segment.shm_segsz);
    return result;
}

static long control_architecture(struct thread *thread)
{
    if ((uint32_t)thread->registers[RDI] == ARCH_SET_GS) {
        engine_lock();
        dispatch_leave_at_system_call(thread, GAP_USES_GS);
    }
    long result = pass_on(thread->registers);
    if (result == 0 && (uint32_t)thread->registers[RDI] == ARCH_GET_GS)
        *(uint64_t *)thread->registers[RSI] = 0;
    return result;
}

bool memory_limit_is_wide(uint64_t resource, uint64_t limit)
{
    return (resource != RLIMIT_AS && resource != RLIMIT_DATA) || limit >= SMALLEST_MEMORY_LIMIT;
}

static void watch_limit(struct thread *thread, uint32_t resource, uint64_t limits)
{
    if (is_readable(limits, sizeof(struct rlimit)) &&
        !memory_limit_is_wide(resource, ((const struct rlimit *)limits)->rlim_cur)) {
        engine_lock();
        dispatch_leave_at_system_call(thread, GAP_ADDRESS_SPACE_LIMIT);
    }
}

/* Whether one of a list of the job's strings begins so. */
static bool lists(uint64_t list, const char *prefix)
{
    for (const char **entry = (const char **)list;
         is_readable((uintptr_t)entry, sizeof *entry) && *entry; entry++)
        if (is_readable((uintptr_t)*entry & ~7UL, sizeof(uint64_t)) &&
            strncmp(*entry, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

/* The C library's exec functions carry the agent on, or say why not. A bare system call does not.
 */
static void watch_exec(int folder, const uint64_t path, uint64_t arguments, uint64_t environment)
{
    if (raw_syscall(SYS_faccessat, folder, path, X_OK) == 0 &&
        !lists(environment, EXACT_VARIABLE "=") && !lists(arguments, SECOND_SHELL_PREFIX))
        launch_note_gap(GAP_RAW_EXEC, 0, 0, 0, (const char *)path);
}

/* Gives false for a call that is of no concern. */
static bool intercept(struct thread *thread, long *result)
{
    const uint64_t *registers = thread->registers;
    switch ((uint32_t)registers[RAX]) {
    case SYS_madvise:
        if (!discards(registers[RDX]))
            return false;
        /* fall through */
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_mremap:
    case SYS_shmat:
        *result = change_memory(registers);
        return true;
    case SYS_fork:
        *result = thread_clone(thread, 0);
        return true;
    case SYS_vfork:
        *result = thread_clone(thread, CLONE_VM | CLONE_VFORK);
        return true;
    case SYS_clone:
        *result = thread_clone(thread, (uint32_t)registers[RDI]);
        return true;
    case SYS_clone3:
        if (!is_readable(registers[RDI], sizeof(uint64_t)))
            return false;
        *result = thread_clone(thread, ((const struct clone_args *)registers[RDI])->flags);
        return true;
    case SYS_execve:
        watch_exec(AT_FDCWD, registers[RDI], registers[RSI], registers[RDX]);
        return false;
    case SYS_execveat:
        watch_exec((int)registers[RDI], registers[RSI], registers[RDX], registers[R10]);
        return false;
    case SYS_setrlimit:
        watch_limit(thread, (uint32_t)registers[RDI], registers[RSI]);
        return false;
    case SYS_prlimit64:
        if ((uint32_t)registers[RDI] == 0 ||
            (long)(uint32_t)registers[RDI] == raw_syscall(SYS_getpid))
            watch_limit(thread, (uint32_t)registers[RSI], registers[RDX]);
        return false;
    case SYS_mlockall:
        /* Otherwise the kernel would fill our sparse tables with pages. */
        *result = raw_syscall(SYS_mlockall, registers[RDI] ? registers[RDI] | MCL_ONFAULT : 0);
        return true;
    case SYS_exit:
        thread_exit(thread);
    case SYS_rt_sigaction:
        *result = signal_set_action(thread);
        return true;
    case SYS_rt_sigreturn:
        signal_return(thread);
    case SYS_arch_prctl:
        *result = control_architecture(thread);
        return true;
    case SYS_rseq:
        *result = -ENOSYS;
        return refuses_rseq;
    default:
        return false;
    }
}

void system_call(struct thread *thread, uint64_t instruction)
{
    long result;
    thread->system_call = (uint32_t)thread->registers[RAX];
    thread->resume = instruction + SYSTEM_CALL_LENGTH;
    if (!intercept(thread, &result)) {
        thread->resume = instruction;
        return;
    }
    thread->registers[RAX] = result;
    thread->registers[RCX] = thread->resume;
    thread->registers[R11] = thread->flags;
}
