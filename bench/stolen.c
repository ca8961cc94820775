/* stolen SECONDS: keeps every core busy and prints the percentage of the time that was taken from
 * it. Each thread reads the clock without pause, so any gap is an interrupt or another process. */
#include "base/clock.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define SHORTEST_GAP 300
#define CALL_DEPTH 16

struct worker {
    pthread_t thread;
    int64_t duration, stolen;
};

/* Under a stack like a real program's, since copying and unwinding it is part of the cost. */
__attribute__((noinline)) static void watch_clock(struct worker *worker, int depth)
{
    volatile char frame[128] = "";
    if (depth < CALL_DEPTH) {
        watch_clock(worker, depth + 1);
        frame[0] = frame[1];
        return;
    }
    for (int64_t last = clock_now(), end = last + worker->duration; last < end;) {
        int64_t now = clock_now();
        worker->stolen += now - last > SHORTEST_GAP ? now - last : 0;
        last = now;
    }
}

static void *work(void *argument)
{
    struct worker *shared = argument, own = {.duration = shared->duration};
    watch_clock(&own, 0);
    shared->stolen = own.stolen;
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[CPU_SETSIZE];
    int64_t duration = (int64_t)(strtod(argc > 1 ? argv[1] : "1", NULL) * (double)SECOND),
            stolen = 0;
    cpu_set_t allowed, own;
    int count = 0;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        pthread_attr_t attributes;
        CPU_ZERO(&own);
        CPU_SET(cpu, &own);
        pthread_attr_init(&attributes);
        pthread_attr_setaffinity_np(&attributes, sizeof own, &own);
        workers[count].duration = duration;
        pthread_create(&workers[count].thread, &attributes, work, &workers[count]);
        count++;
    }
    for (int i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        stolen += workers[i].stolen;
    }
    printf("%.4f\n", 100.0 * (double)stolen / (double)duration / count);
    return 0;
}
