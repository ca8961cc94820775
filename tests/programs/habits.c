/* habits MODE bad|good: jobs that should raise one observation, each with a twin that should not.
 */
#include "spin.h"

#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool bad;

DISTINCT static void work_for(double seconds)
{
    SPIN(seconds);
}

static void uneven_ranks(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    work_for(!bad ? 0.5 : rank ? 0.9 : 0.1);
}

static void chatty_ranks(void)
{
    double sum = 0, one = 1;
    for (double end = thread_seconds() + 0.8; sum < 2;) {
        if (!bad)
            work_for(0.2);
        one = thread_seconds() >= end;
        /* Reading the clock costs as much as one exchange. */
        for (int i = 0; i < 100; i++)
            MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}

static void *work_in_thread(void *seconds)
{
    work_for(*(double *)seconds);
    return NULL;
}

static void run_two_threads(double first, double second)
{
    pthread_t other;
    pthread_create(&other, NULL, work_in_thread, &second);
    work_for(first);
    pthread_join(other, NULL);
}

static void uneven_threads(void)
{
    run_two_threads(bad ? 0.7 : 0.4, bad ? 0.1 : 0.4);
}

static void shared_core(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (bad)
        sched_setaffinity(0, sizeof one, &one);
    run_two_threads(0.5, 0.5);
}

#define RELAX(type)                                                                                \
    static volatile type start;                                                                    \
    type value = start + 1;                                                                        \
    for (double end = thread_seconds() + 0.4; thread_seconds() < end;)                             \
        for (int i = 0; i < 100000; i++)                                                           \
            value = 1 / (value + 1);                                                               \
    start = value

DISTINCT static void relax_one(void)
{
    RELAX(double);
}

DISTINCT static void relax_two(void)
{
    typedef double pair __attribute__((vector_size(16)));
    RELAX(pair);
}

static void scalar_loop(void)
{
    (bad ? relax_one : relax_two)();
}

/* Three processes, of which each has 100 MiB of its own or all have the same. */
static void shared_memory(void)
{
    size_t size = 100 << 20;
    char *block = memset(malloc(size), 1, size);
    __asm__ volatile("" : : "r"(block) : "memory");
    if (fork() == 0)
        fork();
    if (bad)
        memset(block, 2, size);
    __asm__ volatile("" : : "r"(block) : "memory");
    usleep(900000);
    wait(NULL);
    free(block);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
        bool mpi;
    } modes[] = {
        {"uneven-ranks", uneven_ranks, true},      {"chatty-ranks", chatty_ranks, true},
        {"uneven-threads", uneven_threads, false}, {"shared-core", shared_core, false},
        {"scalar-loop", scalar_loop, false},       {"shared-memory", shared_memory, false},
    };
    for (size_t i = 0; argc > 2 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) != 0)
            continue;
        bad = strcmp(argv[2], "bad") == 0;
        if (modes[i].mpi)
            MPI_Init(NULL, NULL);
        modes[i].run();
        return modes[i].mpi ? MPI_Finalize() : 0;
    }
    return 2;
}
