/* Where each online CPU is, by the kernel's own numbers, which may have gaps. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#define CPU_FOLDER "/sys/devices/system/cpu"
#define NUMA_FOLDER "/sys/devices/system/node"

struct cpu_place {
    int cpu, socket;
    int core;    /* counted from 0 across the machine */
    int core_id; /* the kernel's, which repeats across sockets */
};

struct topology {
    ARRAY(struct cpu_place) cpus; /* in order of number */
    ARRAY(int) sockets;           /* likewise */
    int cores, threads_per_core;  /* the most threads that any core has */
};

/* With `in_cpuset`, only the CPUs that this process's control group allows. */
int topology_read(struct topology *topology, bool in_cpuset, struct error *error);
void topology_free(struct topology *topology);

/* Positions in the two arrays, or -1. */
int topology_find_cpu(const struct topology *topology, int cpu);
int topology_find_socket(const struct topology *topology, int socket);

int topology_socket_of(int cpu);
/* The machine's NUMA nodes as a kernel list; empty if it names none. */
void topology_list_numa_nodes(struct text *list);
