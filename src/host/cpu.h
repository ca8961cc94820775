/* Which CPU this machine has, and how many. */
#pragma once

#include "base/text.h"

/* What cannot be read is left empty or 0. */
struct cpu_identity {
    char model_name[128];
    /* As perf's: "GenuineIntel-6-55-4", or Arm's MIDR as "0x00000000410fd0c1". */
    char id[64];
    /* On Arm: the implementer, the part and the revision. */
    int family, model, stepping;
    int online_cpus;
    /* The kernel's feature words, separated by spaces. */
    char features[4096];
};

/* Cheap: reads only the first CPU's part of /proc/cpuinfo. */
void cpu_identify(struct cpu_identity *identity);
/* Appends at least the first CPU's part of a cpuinfo file. */
void cpu_read_first_processor(const char *path, struct text *content);

struct cpu_topology {
    int present_cpus, cores, dies, packages;
    bool smt_on;
};

/* Reads a file for each core, die and package, so call it only when the numbers are needed. */
void cpu_read_topology(struct cpu_topology *topology);
bool cpu_smt_is_on(void);

/* The time-stamp counter's rate in Hz, or 0 if it is not known. */
double cpu_tsc_frequency(const struct cpu_identity *identity);

#define CPU_LIST_LIMIT 65536

/* In a kernel list such as "0-3,8", the first CPU above `after`, or -1. Start with -1. */
int cpu_list_next(const char *list, int after);
int cpu_list_count(const char *list);

static inline bool cpu_list_has(const char *list, int cpu)
{
    return cpu_list_next(list, cpu - 1) == cpu;
}
