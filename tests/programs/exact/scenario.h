/* What the jobs of the tests of --exact share. */
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _Exit(1)))

/* Exactly `count` FP64 FLOPs, and at least one. */
__attribute__((noinline, unused)) static void add_times(long count)
{
    __asm__ volatile("xorps %%xmm0, %%xmm0; 1: addsd %%xmm0, %%xmm0; dec %0; jnz 1b"
                     : "+r"(count)
                     :
                     : "xmm0", "cc");
}

struct scenario {
    const char *name;
    void (*run)(void);
};

static inline int run_scenario(const char *name, const struct scenario *scenarios, size_t count)
{
    for (size_t i = 0; name && i < count; i++) {
        if (strcmp(name, scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
