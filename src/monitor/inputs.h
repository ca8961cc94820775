/* What the catalog's formulas can use besides counters: readings of the kernel's files and of GPUs.
 */
#pragma once

#include "source/gpu_series.h"

#define IDLE_STATE_LIMIT 10

enum input {
    /* A socket's is the sum of its CPUs', and the system's is the sum of the sockets'. */
    INPUT_CPUS,
    INPUT_USER,
    INPUT_SYSTEM,
    INPUT_IOWAIT,
    INPUT_STEAL,
    INPUT_ALL_TICKS,
    INPUT_HERTZ,
    INPUT_NOMINAL_CYCLES,
    INPUT_FIRST_IDLE_STATE,
    /* A socket has its own, and the system's is their sum. */
    INPUT_SOCKETS = INPUT_FIRST_IDLE_STATE + IDLE_STATE_LIMIT,
    INPUT_L3_BYTES,
    INPUT_MBM_LOCAL,
    INPUT_MBM_TOTAL,
    INPUT_PACKAGE_JOULES,
    INPUT_DRAM_JOULES,
    /* Each row has its own. */
    INPUT_SECONDS,
    INPUT_CELSIUS,
    INPUT_CRITICAL_CELSIUS,
    INPUT_CPU_STALL,
    INPUT_MEMORY_STALL,
    INPUT_IO_STALL,
    INPUT_INSTALLED,
    INPUT_FREE,
    INPUT_CACHED,
    INPUT_FIRST_GPU,
    INPUT_COUNT = INPUT_FIRST_GPU + GPU_COLUMNS,
    INPUTS_OF_CPUS = INPUT_SOCKETS,
    INPUTS_THAT_ADD_UP = INPUT_SECONDS,
};

/* As formulas write it. The caller frees it. */
char *input_name(enum input input);
/* Why a machine has no such reading, and the fix. */
const char *input_absence(enum input input);
