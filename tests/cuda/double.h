/* The driver and CUPTI for two Hopper GPUs that run kernels in no time, with the faults that an
 * H100 showed:
 *   - a profiler object keeps its first configuration;
 *   - SASS counters are zero while kernels are traced, and around a graph;
 *   - under SASS counters a launch waits for its kernel, and so does the end of any range;
 *   - a query spoils a stream capture;
 *   - each range adds a WaitNs kernel to the trace.
 * What would hang or spoil the job ends it with status 70. CUDA_DOUBLE_FAULT may be forbidden, busy
 * or taken. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

/* What a CUfunction points to. Its parameters are a pointer and an int, n. */
struct double_kernel {
    const char *name;
    /* For each unit of n, plus `hidden`. */
    double dfma, ffma, bf16, ns;
    int hidden;
    /* It ends only when the job calls double_signal. */
    bool waits;
    int runs;
};

struct double_run {
    struct double_kernel *kernel;
    int n, device;
    uint32_t blocks, correlation, graph;
};

/* What a CUgraphExec points to. */
struct double_graph {
    int count;
    struct double_run runs[4];
};

void double_signal(void);
/* As when another thread's records come late, or its kernels overlap. */
void double_rewind(uint64_t ns);
void double_use_device(int ordinal);

/* Between the two halves. */
_Noreturn void double_break_job(const char *why);
bool double_is_waiting(void);
void double_call_back(CUpti_CallbackId call, CUpti_CallbackData *data, CUpti_ApiCallbackSite site);
void double_observe(const struct double_run *run);
void double_observe_copy(uint64_t bytes);
