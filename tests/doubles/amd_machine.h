/* Simulated AMD GPUs, in the file $AMD_DOUBLE/machine, which all of a test's processes share.
 * $AMD_DOUBLE/counters lists what they can count, in lines of "NAME BLOCK". */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { GPU_COUNT = 4, COUNTER_LIMIT = 1024 };

struct simulated_counter {
    _Atomic uint64_t events;
    /* Steady work adds one every `pace` nanoseconds. */
    _Atomic int64_t pace, steady_since;
    /* As in the hardware, there is one of these for all processes. */
    uint64_t at_start;
    _Atomic int counting;
};

struct machine {
    _Atomic unsigned arrivals;
    struct simulated_counter gpus[GPU_COUNT][COUNTER_LIMIT];
};

static struct machine *machine;
static struct {
    char name[64], block[16];
} known[COUNTER_LIMIT];
static size_t known_count;

static void open_machine(void)
{
    int folder = open(getenv("AMD_DOUBLE") ?: ".", O_RDONLY);
    int file = openat(folder, "machine", O_RDWR | O_CREAT, 0666);
    FILE *list = fdopen(openat(folder, "counters", O_RDONLY), "r");
    if (!list || ftruncate(file, sizeof *machine) < 0)
        abort();
    machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    while (known_count < COUNTER_LIMIT &&
           fscanf(list, "%63s %15s", known[known_count].name, known[known_count].block) == 2)
        known_count++;
    fclose(list);
    close(file);
    close(folder);
}

static int64_t machine_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline uint64_t events_so_far(const struct simulated_counter *counter)
{
    int64_t pace = counter->pace;
    return counter->events + (pace ? (machine_time() - counter->steady_since) / pace : 0);
}
