/* A library whose constructor computes in a thread of its own. */
#include "scenario.h"

#include <pthread.h>

static void *compute(void *unused)
{
    add_times(900);
    return unused;
}

__attribute__((constructor)) static void start_early(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, compute, NULL) == 0);
    pthread_join(thread, NULL);
}
