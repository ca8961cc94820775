/* Starts sampling in each thread, on a signal stack of our own: the thread's may have no room. */
#include "agent/preload/preload.h"
#include "agent/timer/agent.h"
#include "base/raw_syscall.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <threads.h>

/* The job's own SA_ONSTACK handlers run here too if it has set no stack for them. Only address
 * space is used, unless that is limited. */
#define MAIN_SIGNAL_STACK_SIZE (8 * MIB)
#define THREAD_SIGNAL_STACK_SIZE (1 * MIB)
#define FRUGAL_SIGNAL_STACK_SIZE (32 * KIB)
/* The kernel accepts a stack that a signal frame with wide vector registers does not fit. */
#define HANDLER_ROOM 1024
#define FRAME_SIZE_IF_UNTOLD 4096
#define AUXV_FRAME_SIZE 51
/* Enough for the C library's frames above a thread's first function. */
#define FRAMES_ABOVE_START 1024

extern void *__libc_stack_end;

/* Kept at the far end of the new thread's signal stack. */
struct thread_start {
    void *(*posix_function)(void *);
    thrd_start_t c11_function;
    void *argument;
};

static __thread __attribute__((tls_model("initial-exec"))) stack_t own_stack, too_small_stack;
static size_t thread_stack_size;
static struct {
    __typeof__(&pthread_create) pthread_create;
    __typeof__(&thrd_create) thrd_create;
} next;

static void *map_signal_stack(size_t size)
{
    long memory = raw_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    return memory < 0 ? NULL : (void *)memory;
}

static stack_t current_signal_stack(void)
{
    stack_t current = {0};
    raw_syscall(SYS_sigaltstack, NULL, &current);
    return current;
}

static void use_own_stack_if_needed(void)
{
    stack_t current = current_signal_stack();
    bool too_small =
        !(current.ss_flags & SS_DISABLE) &&
        current.ss_size < (getauxval(AUXV_FRAME_SIZE) ?: FRAME_SIZE_IF_UNTOLD) + HANDLER_ROOM;
    too_small_stack = too_small ? current : (stack_t){.ss_flags = SS_DISABLE};
    if (own_stack.ss_sp && (too_small || current.ss_flags & SS_DISABLE))
        raw_syscall(SYS_sigaltstack, &own_stack, NULL);
}

/* The job sees only the signal stacks that it set itself. */
EXPORT int sigaltstack(const stack_t *ss, stack_t *oss)
{
    long result = raw_syscall(SYS_sigaltstack, ss, oss);
    if (result < 0) {
        errno = (int)-result;
        return -1;
    }
    if (oss && own_stack.ss_sp && oss->ss_sp == own_stack.ss_sp)
        *oss = too_small_stack;
    if (ss)
        use_own_stack_if_needed();
    return 0;
}

static void enter_thread(void *signal_stack, size_t size, void *stack_top)
{
    own_stack = (stack_t){.ss_sp = signal_stack, .ss_size = size};
    use_own_stack_if_needed();
    /* The C library installs its handler when it makes the first thread. */
    signal_install();
    sampling_start(stack_top);
}

static void leave_thread(void *signal_stack)
{
    sampling_stop();
    own_stack.ss_sp = NULL;
    stack_t none = {.ss_flags = SS_DISABLE};
    if (current_signal_stack().ss_sp != signal_stack ||
        raw_syscall(SYS_sigaltstack, &none, NULL) == 0)
        raw_syscall(SYS_munmap, signal_stack, thread_stack_size);
}

static void *run_thread(void *signal_stack)
{
    struct thread_start start = *(struct thread_start *)signal_stack;
    void *result;
    enter_thread(signal_stack, thread_stack_size,
                 (char *)__builtin_frame_address(0) + FRAMES_ABOVE_START);
    pthread_cleanup_push(leave_thread, signal_stack);
    result = start.posix_function ? start.posix_function(start.argument)
                                  : (void *)(intptr_t)start.c11_function(start.argument);
    pthread_cleanup_pop(true);
    return result;
}

static int run_c11_thread(void *signal_stack)
{
    return (int)(intptr_t)run_thread(signal_stack);
}

static struct thread_start *prepare_thread(struct thread_start start)
{
    preload_start();
    if (!next.pthread_create) {
        next.thrd_create = NEXT(thrd_create);
        next.pthread_create = NEXT(pthread_create);
    }
    struct thread_start *kept = channel ? map_signal_stack(thread_stack_size) : NULL;
    if (kept)
        *kept = start;
    return kept;
}

static int finish_creating(struct thread_start *kept, int result)
{
    if (result != 0)
        raw_syscall(SYS_munmap, kept, thread_stack_size);
    return result;
}

EXPORT int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                          void *(*start_routine)(void *), void *arg)
{
    struct thread_start *kept = prepare_thread((struct thread_start){start_routine, NULL, arg});
    if (!kept)
        return next.pthread_create(newthread, attr, start_routine, arg);
    return finish_creating(kept, next.pthread_create(newthread, attr, run_thread, kept));
}

EXPORT int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
    struct thread_start *kept = prepare_thread((struct thread_start){NULL, func, arg});
    if (!kept)
        return next.thrd_create(thr, func, arg);
    return finish_creating(kept, next.thrd_create(thr, run_c11_thread, kept));
}

/* These make threads inside the C library, which then installs its handler over ours. */
#define RESTORES_HANDLER(name)                                                                     \
    EXPORT long wrap_##name(long a, long b, long c, long d) __asm__(#name);                        \
    long wrap_##name(long a, long b, long c, long d)                                               \
    {                                                                                              \
        static long (*original)(long, long, long, long);                                           \
        original = original ?: (__typeof__(original))dlsym(RTLD_NEXT, #name);                      \
        long result = original(a, b, c, d);                                                        \
        if (channel)                                                                               \
            signal_install();                                                                      \
        return result;                                                                             \
    }                                                                                              \
    _Static_assert(true, "takes a semicolon")

RESTORES_HANDLER(aio_read);
RESTORES_HANDLER(aio_read64);
RESTORES_HANDLER(aio_write);
RESTORES_HANDLER(aio_write64);
RESTORES_HANDLER(lio_listio);
RESTORES_HANDLER(lio_listio64);
RESTORES_HANDLER(timer_create);
RESTORES_HANDLER(getaddrinfo_a);
RESTORES_HANDLER(mq_notify);

void threads_start(void)
{
    struct rlimit space = {0};
    raw_syscall(SYS_prlimit64, 0, RLIMIT_AS, NULL, &space);
    bool frugal = space.rlim_cur != RLIM_INFINITY;
    size_t size = frugal ? FRUGAL_SIGNAL_STACK_SIZE : MAIN_SIGNAL_STACK_SIZE;
    thread_stack_size = frugal ? FRUGAL_SIGNAL_STACK_SIZE : THREAD_SIGNAL_STACK_SIZE;
    enter_thread(map_signal_stack(size), size, __libc_stack_end);
}
