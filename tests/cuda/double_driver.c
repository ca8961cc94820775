#include "double.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char contexts[2];
static int current;
static uint32_t correlation;
static _Atomic bool waiting, capturing;

void double_break_job(const char *why)
{
    fprintf(stderr, "%s\n", why);
    _exit(70);
}

bool double_is_waiting(void)
{
    return waiting;
}

void double_signal(void)
{
    waiting = false;
}

void double_use_device(int ordinal)
{
    current = ordinal;
}

CUresult cuInit(unsigned flags)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && !flags ? dlopen(path, RTLD_NOW) : NULL;
    if (library)
        ((int (*)(void))dlsym(library, "InitializeInjection"))();
    return CUDA_SUCCESS;
}

static CUpti_CallbackData enter(CUpti_CallbackId call, const void *parameters, const char *name)
{
    static CUresult success;
    CUpti_CallbackData data = {.functionParams = parameters,
                               .functionReturnValue = &success,
                               .symbolName = name,
                               .context = (CUcontext)&contexts[current],
                               .correlationId = ++correlation};
    double_call_back(call, &data, CUPTI_API_ENTER);
    return data;
}

static void execute(struct double_run run)
{
    run.device = current;
    run.correlation = correlation;
    run.kernel->runs++;
    waiting = waiting || run.kernel->waits;
    double_observe(&run);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    struct double_kernel *kernel = (struct double_kernel *)f;
    cuLaunchKernel_params parameters = {f,         gridDimX,     gridDimY,  gridDimZ,
                                        blockDimX, blockDimY,    blockDimZ, sharedMemBytes,
                                        hStream,   kernelParams, extra};
    CUpti_CallbackData data =
        enter(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &parameters, kernel->name);
    if (!capturing)
        execute((struct double_run){kernel, *(int *)kernelParams[1], .blocks = gridDimX});
    double_call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &data, CUPTI_API_EXIT);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    const struct double_graph *graph = (struct double_graph *)hGraphExec;
    cuGraphLaunch_params parameters = {hGraphExec, hStream};
    CUpti_CallbackData data = enter(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, &parameters, NULL);
    for (int i = 0; i < graph->count; i++)
        execute(graph->runs[i]);
    double_call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, &data, CUPTI_API_EXIT);
    return CUDA_SUCCESS;
}

static CUresult set_capturing(CUpti_CallbackId call, bool on)
{
    CUpti_CallbackData data = enter(call, NULL, NULL);
    capturing = on;
    double_call_back(call, &data, CUPTI_API_EXIT);
    return CUDA_SUCCESS;
}

static CUresult query(void)
{
    if (capturing)
        double_break_job("a query spoilt a capture");
    return waiting ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter) */

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    return set_capturing(CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, true);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    return set_capturing(CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, false);
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    double_observe_copy(ByteCount);
    return CUDA_SUCCESS;
}

/* Kernels that wait are launched on the default stream. */
CUresult cuStreamQuery(CUstream hStream)
{
    CUresult state = query();
    return hStream ? CUDA_SUCCESS : state;
}

CUresult cuEventQuery(CUevent hEvent)
{
    return query();
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
    query();
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, len, "Double H100");
    return CUDA_SUCCESS;
}

/* As the NVML double has them. CUDA_DOUBLE_REVERSED does what CUDA_VISIBLE_DEVICES=1,0 would. */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    bool second = dev != (getenv("CUDA_DOUBLE_REVERSED") != NULL);
    *uuid = (CUuuid){{(char)0xaa, second ? 0x22 : 0x11}};
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    *pi = attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132 : 1980000;
    return CUDA_SUCCESS;
}

/* The runtime launches CUkernels. */
CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset,
                            size_t *paramSize)
{
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t paramIndex, size_t *paramOffset,
                              size_t *paramSize)
{
    *paramOffset = paramIndex * sizeof(void *);
    *paramSize = paramIndex ? sizeof(int) : sizeof(void *);
    return paramIndex < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId)
{
    *deviceId = (uint32_t)((char *)context - contexts);
    return CUPTI_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters, readability-non-const-parameter) */
