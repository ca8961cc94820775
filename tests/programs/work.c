/* work MODE SECONDS [ARG]: jobs whose profile is known by construction. */
#include "spin.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds;
static char *argument;

DISTINCT static void major_part(void)
{
    SPIN(seconds * 0.75); /* line: major */
}

INLINED void inlined_leaf(void)
{
    SPIN(seconds * 0.25); /* line: inlined */
}

DISTINCT static void minor_part(void)
{
    inlined_leaf();
}

DISTINCT static void split(void)
{
    major_part();
    minor_part();
}

DISTINCT static void *thread_work(void *share)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    SPIN(seconds * *(double *)share);
    return NULL;
}

static void threads(void)
{
    static double shares[] = {0.6, 0.2, 0.2};
    pthread_t started[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&started[i], NULL, thread_work, &shares[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(started[i], NULL);
}

DISTINCT static void in_parent(void)
{
    SPIN(seconds);
}

DISTINCT static void in_forked_child(void)
{
    SPIN(seconds);
}

/* The argument is the command for the third. */
static void thirds(void)
{
    if (fork() == 0) {
        in_forked_child();
        _exit(0);
    }
    if (fork() == 0) {
        char length[32];
        snprintf(length, sizeof length, "%f", seconds);
        execle(argument, argument, length, NULL, (char *[]){NULL});
        _exit(1);
    }
    in_parent();
    while (wait(NULL) > 0) {
    }
}

DISTINCT static void under_large_frame(void)
{
    volatile char frame[100000];
    frame[0] = 0;
    in_parent();
    frame[sizeof frame - 1] = frame[0];
}

static void deep(void)
{
    under_large_frame();
    in_forked_child();
}

DISTINCT static void in_handler(int number)
{
    (void)number;
    SPIN(seconds); /* NOLINT(bugprone-signal-handler,cert-sig30-c): clock_gettime is safe */
}

DISTINCT static void signalled(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    raise(SIGUSR1);
}

static void in_kernel(void)
{
    static char buffer[1 << 20];
    int zeros = open("/dev/urandom", O_RDONLY);
    for (double end = thread_seconds() + seconds; thread_seconds() < end;)
        if (read(zeros, buffer, sizeof buffer) < 0)
            exit(1);
    in_parent();
}

static void mathematics(void)
{
    volatile double angle = 1e5;
    for (double end = thread_seconds() + seconds; thread_seconds() < end;)
        for (int i = 0; i < 20000; i++)
            angle = pow(1e5, 1 + sin(angle) * 1e-3);
}

/* Each instruction waits for the one before, so nearly every sample falls on one of them. */
static void vector_divide(void)
{
    typedef float vector __attribute__((vector_size(16)));
    volatile vector divisor_source = {1.0001F, 1.0001F, 1.0001F, 1.0001F};
    vector divisor = divisor_source, value = divisor;
    for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
#pragma GCC unroll 64
        for (int i = 0; i < 64 * 4096; i++)
            value = divisor / value;
    }
    divisor_source = value;
}

static void memory(void)
{
    size_t size = strtoul(argument, NULL, 10) << 20;
    volatile char *block = malloc(size);
    for (size_t i = 0; block && i < size; i += 4096)
        block[i] = 1;
    usleep((useconds_t)(seconds * 1e6));
    free((char *)block);
}

DISTINCT static void on_every_rank(double share)
{
    SPIN(seconds * share);
}

DISTINCT static void on_one_rank(void)
{
    SPIN(seconds);
}

static int own_rank(void)
{
    return (int)strtol(getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK") ?: "0", NULL, 10);
}

static void growing_with_rank(void)
{
    on_every_rank(1 + 2 * own_rank());
}

static void hot_on_rank(void)
{
    on_every_rank(1);
    if (own_rank() == strtol(argument, NULL, 10))
        on_one_rank();
}

/* Says when it has worked for its seconds, and goes on until it is killed. */
static void endless(void)
{
    in_parent();
    printf("%d\n", getpid());
    fflush(stdout);
    for (;;)
        in_forked_child();
}

/* Works, waits for a line, and works again. */
static void two_halves(void)
{
    in_parent();
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    in_forked_child();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"split", split},
        {"threads", threads},
        {"thirds", thirds},
        {"deep", deep},
        {"signalled", signalled},
        {"kernel", in_kernel},
        {"math", mathematics},
        {"vector", vector_divide},
        {"memory", memory},
        {"growing", growing_with_rank},
        {"hot-on-rank", hot_on_rank},
        {"endless", endless},
        {"halves", two_halves},
    };
    for (size_t i = 0; argc > 2 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            seconds = strtod(argv[2], NULL);
            argument = argv[3];
            modes[i].run();
            return 0;
        }
    }
    return 2;
}
