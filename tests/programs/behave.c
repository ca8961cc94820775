/* behave MODE: prints what a job can see of its surroundings, to compare with and without us. */
#include "spin.h"

#include <aio.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int finished, received[NSIG];

DISTINCT static void own_work(void)
{
    SPIN(0.2);
}

static void count_signal(int number)
{
    received[number]++;
}

static void *keep_busy(void *unused)
{
    while (!finished)
        SPIN(0.001);
    return unused;
}

static void never_retry(void)
{
    pthread_t busy;
    pthread_create(&busy, NULL, keep_busy, NULL);
    int waiter = epoll_create1(0), interruptions = 0;
    for (int i = 0; i < 3000; i++) {
        struct epoll_event event;
        for (int turn = 0; turn < 30000; turn++)
            __asm__ volatile("");
        interruptions += ppoll(NULL, 0, &(struct timespec){0, 1000}, NULL) < 0;
        interruptions += nanosleep(&(struct timespec){0, 1000}, NULL) < 0;
        interruptions += poll(NULL, 0, i % 100 == 0) < 0;
        interruptions += epoll_wait(waiter, &event, 1, i % 100 == 0) < 0;
    }
    finished = 1;
    pthread_join(busy, NULL);
    printf("%d interruptions\n", interruptions);
}

static void crash(void)
{
    static int *volatile nowhere;
    *nowhere = 0; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void reraise(void)
{
    signal(SIGUSR2, raise_again);
    raise(SIGUSR2);
}

/* Real-time signals queue, so with them a second delivery cannot hide behind the first. */
static void count_signals(void)
{
    const int counted[] = {SIGTERM, SIGINT, SIGUSR1, SIGRTMIN + 2};
    for (int i = 0; i < 4; i++)
        signal(counted[i], count_signal);
    printf("%d\n", getpid());
    fflush(stdout);
    int total = 0;
    for (int waited = 0, after = 0; waited < 2000 && after<30; waited++, after += total> 0) {
        usleep(10000);
        total = 0;
        for (int i = 0; i < 4; i++)
            total += received[counted[i]];
    }
    printf("received %d\n", total);
}

static void show_inheritance(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; descriptors && (entry = readdir(descriptors));)
        printf("descriptor %s\n", entry->d_name);
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "FLOPSIGHT_OUTER_RUN=", 20) != 0)
            puts(*entry);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0)
            printf("signal %d %d %d\n", number,
                   action.sa_handler == SIG_DFL   ? 0
                   : action.sa_handler == SIG_IGN ? 1
                                                  : 2,
                   sigismember(&blocked, number));
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        printf("limit %d %ju\n", resource, (uintmax_t)limit.rlim_cur);
    }
    cpu_set_t cpus;
    stack_t stack;
    sched_getaffinity(0, sizeof cpus, &cpus);
    sigaltstack(NULL, &stack);
    printf("cpus %d, signal stack %d, group %d, children %d\n", CPU_COUNT(&cpus), stack.ss_flags,
           getpgrp(), waitpid(-1, NULL, WNOHANG));
}

static void close_descriptors(void)
{
    for (int descriptor = 3; descriptor < 4096; descriptor++)
        close(descriptor);
    own_work();
    printf("next descriptor %d\n", dup(1));
}

static void own_signals(void)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_ONSTACK},
                  NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 20000}}, NULL);
    own_work();
    for (int number = 1; number < NSIG; number++)
        if (received[number])
            printf("signal %d came %d times\n", number, received[number]);
}

/* The kernel accepts this size, though no signal frame with AVX-512 state fits it. */
static void tiny_signal_stack(void)
{
    static char stack[2048];
    stack_t seen;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    own_work();
    sigaltstack(NULL, &seen);
    printf("%d %zu\n", seen.ss_sp == stack, seen.ss_size);
}

static void use_large_frame(int number)
{
    volatile char frame[400000];
    for (size_t i = 0; i < sizeof frame; i += 512)
        frame[i] = (char)number;
}

static void large_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_large_frame, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    own_work();
}

/* The first thread is one that the C library makes for itself. */
static void library_thread(void)
{
    char byte;
    struct aiocb request = {
        .aio_fildes = open("/dev/zero", O_RDONLY), .aio_buf = &byte, .aio_nbytes = 1};
    aio_read(&request);
    aio_suspend((const struct aiocb *[]){&request}, 1, NULL);
    own_work();
}

static void never_wait(void)
{
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            SPIN(0.03);
            _exit(0);
        }
        wait(NULL);
    }
}

static void own_locale(void)
{
    printf("%s\n", setlocale(LC_ALL, "C.UTF-8"));
    own_work();
    printf("%zu\n", mbstowcs(NULL, "\xc3\xa9", 0));
}

static void *allocate_and_work(void *unused)
{
    for (int i = 0; i < 100000; i++) {
        char *volatile block = malloc(32);
        free(block);
    }
    own_work();
    return unused;
}

static void *wait_for_ever(void *unused)
{
    while (!finished)
        pause();
    return unused;
}

/* setuid() makes the C library signal every thread with the signal that the timer agent shares. */
static void small_threads(void)
{
    pthread_attr_t attributes;
    pthread_t worker, cancelled;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_create(&worker, &attributes, allocate_and_work, NULL);
    pthread_create(&cancelled, NULL, wait_for_ever, NULL);
    printf("setuid %d\n", setuid(getuid()));
    void *result;
    pthread_cancel(cancelled);
    pthread_join(cancelled, &result);
    printf("cancelled %d\n", result == PTHREAD_CANCELED);
    pthread_join(worker, NULL);
}

/* NOLINTBEGIN(cert-env33-c): the shell is what is being tested */
static void shells(void)
{
    setenv("LD_PRELOAD", "libm.so.6", 1);
    int status = system("echo \"it's $0 with $LD_PRELOAD\"; \"$WORKER\" 0.1; exit 3");
    unsetenv("LD_PRELOAD");
    FILE *pipe = popen("echo ${LD_PRELOAD-unset}; exec \"$WORKER\" 0.1", "r");
    for (char line[256]; pipe && fgets(line, sizeof line, pipe);)
        fputs(line, stdout);
    printf("%d %d\n", WEXITSTATUS(status), pipe ? pclose(pipe) : -1);
}
/* NOLINTEND(cert-env33-c) */

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"never-retry", never_retry},
        {"tiny-signal-stack", tiny_signal_stack},
        {"large-handler", large_handler},
        {"library-thread", library_thread},
        {"never-wait", never_wait},
        {"crash", crash},
        {"reraise", reraise},
        {"count-signals", count_signals},
        {"inheritance", show_inheritance},
        {"close-descriptors", close_descriptors},
        {"own-signals", own_signals},
        {"own-locale", own_locale},
        {"small-threads", small_threads},
        {"shells", shells},
    };
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    return 2;
}
