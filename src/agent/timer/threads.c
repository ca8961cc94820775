/* Starts sampling in each thread, on a signal stack of our own: the thread's may have no room. */
#include "agent/preload/preload.h"
#include "agent/timer/agent.h"
#include "base/raw_syscall.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <threads.h>

/* The job's own SA_ONSTACK handlers run here too if it has set no stack for them. */
#define SIGNAL_STACK_SIZE (256 * KIB)
/* Enough for the C library's frames above a thread's first function. */
#define FRAMES_ABOVE_START 1024

extern void *__libc_stack_end;

/* Kept at the far end of the new thread's signal stack. */
struct thread_start {
    void *(*posix_function)(void *);
    thrd_start_t c11_function;
    void *argument;
};

static __thread __attribute__((tls_model("initial-exec"))) void *own_signal_stack;
static struct {
    __typeof__(&pthread_create) pthread_create;
    __typeof__(&thrd_create) thrd_create;
} next;

static void *map_signal_stack(void)
{
    long memory = raw_syscall(SYS_mmap, NULL, SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    return memory < 0 ? NULL : (void *)memory;
}

static stack_t current_signal_stack(void)
{
    stack_t current = {0};
    raw_syscall(SYS_sigaltstack, NULL, &current);
    return current;
}

static void use_own_signal_stack_if_none(void)
{
    stack_t own = {.ss_sp = own_signal_stack, .ss_size = SIGNAL_STACK_SIZE};
    if (own_signal_stack && current_signal_stack().ss_flags & SS_DISABLE)
        raw_syscall(SYS_sigaltstack, &own, NULL);
}

/* The job sees only the signal stacks that it set itself. */
EXPORT int sigaltstack(const stack_t *ss, stack_t *oss)
{
    long result = raw_syscall(SYS_sigaltstack, ss, oss);
    if (result < 0) {
        errno = (int)-result;
        return -1;
    }
    if (oss && own_signal_stack && oss->ss_sp == own_signal_stack)
        *oss = (stack_t){.ss_flags = SS_DISABLE};
    use_own_signal_stack_if_none();
    return 0;
}

static void enter_thread(void *signal_stack, void *stack_top)
{
    own_signal_stack = signal_stack;
    use_own_signal_stack_if_none();
    /* The C library installs its handler when it makes the first thread. */
    signal_install();
    sampling_start(stack_top);
}

static void leave_thread(void *signal_stack)
{
    sampling_stop();
    own_signal_stack = NULL;
    stack_t none = {.ss_flags = SS_DISABLE};
    if (current_signal_stack().ss_sp != signal_stack ||
        raw_syscall(SYS_sigaltstack, &none, NULL) == 0)
        raw_syscall(SYS_munmap, signal_stack, SIGNAL_STACK_SIZE);
}

static void *run_thread(void *signal_stack)
{
    struct thread_start start = *(struct thread_start *)signal_stack;
    void *result;
    enter_thread(signal_stack, (char *)__builtin_frame_address(0) + FRAMES_ABOVE_START);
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
    struct thread_start *kept = channel ? map_signal_stack() : NULL;
    if (kept)
        *kept = start;
    return kept;
}

static int finish_creating(struct thread_start *kept, int result)
{
    if (result != 0)
        raw_syscall(SYS_munmap, kept, SIGNAL_STACK_SIZE);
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

void threads_start(void)
{
    enter_thread(map_signal_stack(), __libc_stack_end);
}
