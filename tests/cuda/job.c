/* A job for the CUDA double: cuda_job [STEP COUNT]... Prints how many kernels ran. */
#include "double.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static struct double_kernel triad = {"_Z5triadPdi", .dfma = 1000, .ns = 100},
                            chain = {"chain", .ffma = 64000, .ns = 50},
                            product = {"product", .bf16 = 1e6, .ns = 200},
                            varying = {"varying", .dfma = 1000, .ns = 100},
                            waiter = {"waiter", .dfma = 1, .ns = 10, .waits = true},
                            reduce = {"ncclDevKernel_AllReduce", .ffma = 64, .ns = 100};
static int own_records;

static void launch_on(CUstream stream, struct double_kernel *kernel, int n)
{
    static uintptr_t pointer = 0x7f0000000000;
    pointer += 4096;
    cuLaunchKernel((CUfunction)kernel, 8, 1, 1, 32, 1, 1, 0, stream, (void *[]){&pointer, &n},
                   NULL);
}

static void launch(struct double_kernel *kernel, int n)
{
    launch_on(NULL, kernel, n);
}

static void loop(int i __attribute__((unused)))
{
    launch(&triad, 1000);
    launch(&chain, 1000);
    launch(&product, 1000);
    launch(&product, 3000);
}

static void vary_unseen(int i)
{
    varying.hidden = (int)((unsigned)i * 2654435761U >> 22);
    launch(&varying, 100);
}

static void grow(int i)
{
    launch(&varying, 100 + i);
}

static void run_graph(int i)
{
    static struct double_graph graph = {3,
                                        {{&triad, 1000, .blocks = 8, .graph = 1},
                                         {&chain, 1000, .blocks = 8, .graph = 1},
                                         {&product, 1000, .blocks = 8, .graph = 1}}};
    if (i == 0) {
        cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL);
        loop(0);
        cuStreamEndCapture(NULL, NULL);
    }
    cuGraphLaunch((CUgraphExec)&graph, NULL);
}

/* The first launch is a warm-up, with nothing to wait for. */
static void meet(int i)
{
    waiter.waits = i > 0;
    launch(&waiter, 1);
    launch_on((CUstream)&waiter, &triad, 1000);
    double_signal();
}

static void communicate(int i __attribute__((unused)))
{
    launch(&reduce, 1000);
}

static void copy(int i __attribute__((unused)))
{
    cuMemcpyHtoD(0, NULL, 1 << 20);
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *limit)
{
    static _Alignas(8) uint8_t own[1 << 16];
    *buffer = own;
    *size = sizeof own;
    *limit = 0;
}

static void take_buffer(CUcontext context __attribute__((unused)),
                        uint32_t stream __attribute__((unused)), uint8_t *buffer,
                        size_t size __attribute__((unused)), size_t filled)
{
    for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(buffer, filled, &record) == 0;)
        own_records++;
}

static void profile_itself(int i)
{
    CUpti_SubscriberHandle handle;
    if (cuptiSubscribe(&handle, NULL, NULL) != CUPTI_SUCCESS)
        double_break_job("the job's own profiler was refused");
    cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    loop(i);
    cuptiActivityFlushAll(0);
}

static void fork_and_exit(int i __attribute__((unused)))
{
    if (fork() == 0)
        exit(0);
    wait(NULL);
}

/* Two launches of 100 us that overlap by half, a second before the last two. */
static void overlap(int i __attribute__((unused)))
{
    double_rewind(1000000000);
    launch(&reduce, 1000);
    double_rewind(50000);
    launch(&reduce, 1000);
}

static void use_second(int i __attribute__((unused)))
{
    double_use_device(1);
}

static void rest(int i)
{
    if (i == 0)
        dprintf(STDOUT_FILENO, "resting\n");
    usleep(100000);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int);
    } steps[] = {{"loop", loop},          {"vary", vary_unseen},
                 {"grow", grow},          {"graph", run_graph},
                 {"meet", meet},          {"nccl", communicate},
                 {"copy", copy},          {"profile", profile_itself},
                 {"fork", fork_and_exit}, {"second", use_second},
                 {"rest", rest},          {"overlap", overlap}};
    cuInit(0);
    for (int word = 1; word + 1 < argc; word += 2)
        for (size_t step = 0; step < sizeof steps / sizeof *steps; step++)
            for (int i = 0, count = (int)strtol(argv[word + 1], NULL, 10);
                 strcmp(argv[word], steps[step].name) == 0 && i < count; i++)
                steps[step].run(i);
    printf("%d %d\n",
           triad.runs + chain.runs + product.runs + varying.runs + waiter.runs + reduce.runs,
           own_records);
}
