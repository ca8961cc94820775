#include "agent/cuda/launches.h"

#include <string.h>

#define CALL(name) CUPTI_DRIVER_TRACE_CBID_##name

const CUpti_CallbackId launch_calls[] = {
    CALL(cuLaunchKernel),
    CALL(cuLaunchKernel_ptsz),
    CALL(cuLaunchKernelEx),
    CALL(cuLaunchKernelEx_ptsz),
    CALL(cuLaunchCooperativeKernel),
    CALL(cuLaunchCooperativeKernel_ptsz),
    CALL(cuGraphLaunch),
    CALL(cuGraphLaunch_ptsz),
    0,
};

static struct map gpus_by_context;

struct kernel_call {
    CUfunction handle;
    struct gpu_geometry geometry;
    CUstream stream;
    void **values, **extra;
};

#define GEOMETRY_OF(call)                                                                          \
    {                                                                                              \
        {(call)->gridDimX, (call)->gridDimY, (call)->gridDimZ},                                    \
        {                                                                                          \
            (call)->blockDimX, (call)->blockDimY, (call)->blockDimZ                                \
        }                                                                                          \
    }

static struct kernel_call read_call(CUpti_CallbackId id, const void *parameters)
{
    const cuLaunchKernelEx_params *extended = parameters;
    if (id == CALL(cuLaunchKernelEx) || id == CALL(cuLaunchKernelEx_ptsz))
        return !extended->config ? (struct kernel_call){0}
                                 : (struct kernel_call){extended->f, GEOMETRY_OF(extended->config),
                                                        extended->config->hStream,
                                                        extended->kernelParams, extended->extra};
    /* A cooperative launch has the same parameters, but for the last. */
    const cuLaunchKernel_params *plain = parameters;
    bool has_extra = id == CALL(cuLaunchKernel) || id == CALL(cuLaunchKernel_ptsz);
    return (struct kernel_call){plain->f, GEOMETRY_OF(plain), plain->hStream, plain->kernelParams,
                                has_extra ? plain->extra : NULL};
}

/* The launch calls take a CUkernel as well as a CUfunction. */
static void learn_parameters(struct function *function, CUfunction handle)
{
    size_t offset, size;
    bool is_function =
        api.cuFuncGetParamInfo(handle, 0, &offset, &size) != CUDA_ERROR_INVALID_HANDLE;
    function->parameters_known = true;
    for (size_t i = 0;; i++) {
        CUresult result = is_function
                              ? api.cuFuncGetParamInfo(handle, i, &offset, &size)
                              : api.cuKernelGetParamInfo((CUkernel)handle, i, &offset, &size);
        if (result != CUDA_SUCCESS || offset >= ARGUMENT_BYTES)
            return;
        ARRAY_PUSH(function->parameters,
                   {(uint16_t)offset, (uint16_t)MIN(size, ARGUMENT_BYTES - offset)});
    }
}

static struct function *function_of(struct gpu *gpu, CUfunction handle, const char *name)
{
    struct function *function = map_get_pointer(&gpu->functions_by_handle, (uintptr_t)handle);
    if (function)
        return function;
    function = shapes_function(&gpu->shapes, name);
    /* Two kernels of one name, as a compiler of kernels makes, may have other parameters. */
    struct function probe = {0};
    learn_parameters(function->parameters_known ? &probe : function, handle);
    if (probe.parameters_known &&
        (probe.parameters.count != function->parameters.count ||
         (probe.parameters.count &&
          memcmp(probe.parameters.items, function->parameters.items,
                 probe.parameters.count * sizeof(struct parameter)) != 0)))
        function->parameters.count = 0;
    ARRAY_FREE(probe.parameters);
    map_put_pointer(&gpu->functions_by_handle, (uintptr_t)handle, function);
    return function;
}

static const char *packed_arguments(void **extra, size_t needed)
{
    const char *buffer = NULL;
    size_t size = 0;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            size = *(size_t *)extra[1];
    }
    return size >= needed ? buffer : NULL;
}

static bool gather_arguments(const struct function *function, const struct kernel_call *call,
                             struct arguments *arguments)
{
    if (!function->parameters.count)
        return false;
    const struct parameter *last = &function->parameters.items[function->parameters.count - 1];
    arguments->size = last->offset + last->size;
    const char *packed = call->values ? NULL : packed_arguments(call->extra, arguments->size);
    memset(arguments->words, 0, (arguments->size + 7) / 8 * 8);
    for (size_t i = 0; i < function->parameters.count; i++) {
        const struct parameter *parameter = &function->parameters.items[i];
        const void *value = call->values ? call->values[i]
                            : packed     ? packed + parameter->offset
                                         : NULL;
        if (!value)
            return false;
        memcpy((char *)arguments->words + parameter->offset, value, parameter->size);
    }
    return true;
}

static void describe_kernel(CUpti_CallbackId id, const CUpti_CallbackData *data,
                            struct launch *launch)
{
    static struct arguments arguments;
    struct kernel_call call = read_call(id, data->functionParams);
    if (!call.handle || !call.geometry.grid[0] || !data->symbolName)
        return;
    struct function *function = function_of(launch->gpu, call.handle, data->symbolName);
    launch->stream = call.stream;
    launch->shape = shapes_find(&launch->gpu->shapes, function, &call.geometry,
                                gather_arguments(function, &call, &arguments) ? &arguments : NULL);
}

static void describe_graph(const cuGraphLaunch_params *call, struct launch *launch)
{
    struct map *graphs = &launch->gpu->graphs_by_handle;
    launch->stream = call->hStream;
    launch->shape =
        map_get_pointer(graphs, (uintptr_t)call->hGraph) ?: shapes_add_graph(&launch->gpu->shapes);
    map_put_pointer(graphs, (uintptr_t)call->hGraph, launch->shape);
}

static struct gpu *gpu_of(CUcontext context)
{
    struct gpu *gpu = map_get_pointer(&gpus_by_context, (uintptr_t)context);
    uint32_t ordinal;
    if (!gpu && context && api.cuptiGetDeviceId(context, &ordinal) == CUPTI_SUCCESS)
        map_put_pointer(&gpus_by_context, (uintptr_t)context, gpu = gpu_numbered(ordinal));
    return gpu;
}

bool launch_describe(CUpti_CallbackId call, const CUpti_CallbackData *data, struct launch *launch)
{
    launch->context = data->context;
    launch->gpu = gpu_of(data->context);
    if (!launch->gpu)
        return false;
    if (call == CALL(cuGraphLaunch) || call == CALL(cuGraphLaunch_ptsz))
        describe_graph(data->functionParams, launch);
    else
        describe_kernel(call, data, launch);
    if (!launch->stream &&
        (call == CALL(cuLaunchKernel_ptsz) || call == CALL(cuLaunchKernelEx_ptsz) ||
         call == CALL(cuLaunchCooperativeKernel_ptsz) || call == CALL(cuGraphLaunch_ptsz)))
        launch->stream = CU_STREAM_PER_THREAD;
    return true;
}

void launches_forget_graph(CUgraphExec graph)
{
    uint32_t cursor = 0;
    FOR_EACH_GPU(gpu, cursor)
    map_put(&gpu->graphs_by_handle, (uintptr_t)graph, 0);
}

void launches_forget_handles(void)
{
    uint32_t cursor = 0;
    map_free(&gpus_by_context);
    FOR_EACH_GPU(gpu, cursor)
    map_free(&gpu->functions_by_handle);
}
