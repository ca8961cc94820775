#include "double.h"

#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define RANGE_LIMIT 64

#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif

union record {
    kernel_record kernel;
    CUpti_ActivityMemcpy6 copy;
};

/* A configuration is the name of its first counter. */
struct configuration {
    char first[128];
};

struct data {
    struct configuration configuration;
    size_t ranges;
    struct counts {
        double launches, dfma, ffma, bf16;
    } counts[RANGE_LIMIT];
};

static struct profiler {
    bool started, in_range;
    struct data data, *image;
} profilers[2];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc subscriber;
static bool enabled[CUPTI_DRIVER_TRACE_CBID_SIZE], traced[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static uint8_t *buffer;
static size_t buffer_size, filled;
static uint64_t clock_ns = 1000000000000;

static bool has_fault(const char *name)
{
    return strcmp(getenv("CUDA_DOUBLE_FAULT") ?: "", name) == 0;
}

void double_call_back(CUpti_CallbackId call, CUpti_CallbackData *data, CUpti_ApiCallbackSite site)
{
    data->callbackSite = site;
    if (subscriber && enabled[call])
        subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, call, data);
}

static void hand_over(void)
{
    if (buffer)
        complete(NULL, 0, buffer, buffer_size, filled);
    buffer = NULL;
    filled = 0;
}

static void add_record(union record record)
{
    size_t limit;
    if (!traced[record.kernel.kind])
        return;
    pthread_mutex_lock(&lock);
    if (filled + sizeof record > buffer_size)
        hand_over();
    if (!buffer)
        request(&buffer, &buffer_size, &limit);
    memcpy(buffer + filled, &record, sizeof record);
    filled += sizeof record;
    pthread_mutex_unlock(&lock);
}

void double_rewind(uint64_t ns)
{
    clock_ns -= ns;
}

static void trace(const struct double_run *run, const char *name, uint64_t ns)
{
    add_record((union record){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                         .start = clock_ns,
                                         .end = clock_ns + ns,
                                         .deviceId = run->device,
                                         .gridX = (int32_t)run->blocks,
                                         1,
                                         1,
                                         32,
                                         1,
                                         1,
                                         .correlationId = run->correlation,
                                         .name = name,
                                         .graphId = run->graph}});
    clock_ns += ns;
}

void double_observe(const struct double_run *run)
{
    const struct double_kernel *kernel = run->kernel;
    struct profiler *profiler = &profilers[run->device];
    double units = run->n + kernel->hidden;
    bool patched = strstr(profiler->data.configuration.first, "sass");
    trace(run, kernel->name, (uint64_t)(units * kernel->ns));
    if (profiler->started && patched && double_is_waiting() && !run->graph)
        double_break_job("a patched kernel never ended");
    if (!profiler->in_range)
        return;
    trace(run, "WaitNs", 80000);
    if (patched && (traced[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] || run->graph))
        return;
    struct counts *counts = &profiler->data.counts[profiler->data.ranges - 1];
    *counts =
        (struct counts){counts->launches + 1, counts->dfma + units * kernel->dfma,
                        counts->ffma + units * kernel->ffma, counts->bf16 + units * kernel->bf16};
}

void double_observe_copy(uint64_t bytes)
{
    add_record((union record){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                       .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                       .bytes = bytes,
                                       .start = clock_ns,
                                       .end = clock_ns + bytes / 10}});
    clock_ns += bytes / 10;
}

static double counter_value(const char *name, const struct counts *counts)
{
    const struct {
        const char *part;
        double value;
    } known[] = {
        {"op_dfma", counts->dfma},
        {"op_fp64", counts->dfma},
        {"pipe_fp64", counts->dfma},
        {"op_ffma", counts->ffma},
        {"pipe_fma", counts->ffma / 64},
        {"src_bf16", counts->bf16},
        {"qgmma_cycles", counts->bf16 / 1024},
        {"executed_pred_on", 1000 * counts->launches + counts->dfma + counts->ffma},
        {"bytes_read", 4096 * counts->launches},
        {"ctas_launched", 7 * counts->launches},
        {".pct", 40},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strstr(name, known[i].part))
            return known[i].value;
    return 0;
}

static struct profiler *once_idle(CUpti_RangeProfiler_Object *object)
{
    if (double_is_waiting())
        double_break_job("the profiler waited for a kernel that never ended");
    return (struct profiler *)object;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter, readability-inconsistent-*)
 */

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *context)
{
    if (subscriber || has_fault("taken"))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    subscriber = NULL;
    memset(enabled, 0, sizeof enabled);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    enabled[id] |= domain == CUPTI_CB_DOMAIN_DRIVER_API;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc give,
                                           CUpti_BuffersCallbackCompleteFunc take)
{
    request = give;
    complete = take;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    traced[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    traced[kind] = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    pthread_mutex_lock(&lock);
    hand_over();
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t size, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union record) : records;
    *record = (CUpti_Activity *)next;
    return next < records + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

/* Like the real ones, these refuse a size that includes the structure's padding. */
#define FUNCTION(name, type, ...)                                                                  \
    CUptiResult name(type *p) /* NOLINT(bugprone-macro-parentheses): a type */                     \
    {                                                                                              \
        if (p->structSize != type##_STRUCT_SIZE)                                                   \
            return CUPTI_ERROR_INVALID_PARAMETER;                                                  \
        __VA_ARGS__;                                                                               \
        return CUPTI_SUCCESS;                                                                      \
    }
/* clang-format off */
FUNCTION(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params,
    if (has_fault("forbidden"))
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
FUNCTION(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params,
    p->pChipName = getenv("CUDA_DOUBLE_CHIP") ?: "GH100")
FUNCTION(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params,
    struct configuration *blank = calloc(1, sizeof *blank);
    p->pHostObject = (CUpti_Profiler_Host_Object *)blank)
FUNCTION(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params,
    free(p->pHostObject))
FUNCTION(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params,
    if (strstr(p->ppMetricNames[0], "no_such"))
        return CUPTI_ERROR_INVALID_METRIC_NAME;
    strncpy((char *)p->pHostObject, p->ppMetricNames[0], sizeof(struct configuration) - 1))
FUNCTION(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params,
    p->configImageSize = sizeof(struct configuration))
FUNCTION(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params,
    memcpy(p->pConfigImage, p->pHostObject, sizeof(struct configuration)))
FUNCTION(cuptiProfilerHostGetNumOfPasses, CUpti_Profiler_Host_GetNumOfPasses_Params,
    p->numOfPasses = 1)
FUNCTION(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params,
    const struct data *data = (const struct data *)p->pCounterDataImage;
    for (size_t i = 0; i < p->numMetrics; i++)
        p->pMetricValues[i] = strcmp(data->configuration.first, p->ppMetricNames[0]) == 0
            ? counter_value(p->ppMetricNames[i], &data->counts[p->rangeIndex]) : NAN)

FUNCTION(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params,
    uint32_t device;
    cuptiGetDeviceId(p->ctx, &device);
    p->pRangeProfilerObject = (CUpti_RangeProfiler_Object *)&profilers[device])
FUNCTION(cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params,
    *once_idle(p->pRangeProfilerObject) = (struct profiler){0})
FUNCTION(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params,
    p->counterDataSize = sizeof(struct data))
FUNCTION(cuptiRangeProfilerCounterDataImageInitialize,
         CUpti_RangeProfiler_CounterDataImage_Initialize_Params,
    memset(p->pCounterData, 0, p->counterDataSize))
FUNCTION(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params,
    struct profiler *profiler = (struct profiler *)p->pRangeProfilerObject;
    if (p->replayMode != CUPTI_UserReplay)
        double_break_job("a kernel was replayed");
    if (!profiler->data.configuration.first[0])
        memcpy(&profiler->data.configuration, p->pConfig, p->configSize);
    profiler->image = (struct data *)p->pCounterDataImage)
FUNCTION(cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params,
    struct profiler *profiler = once_idle(p->pRangeProfilerObject);
    if (has_fault("busy"))
        return CUPTI_ERROR_HARDWARE_BUSY;
    profiler->data = (struct data){.configuration = profiler->data.configuration};
    profiler->started = true)
FUNCTION(cuptiRangeProfilerPushRange, CUpti_RangeProfiler_PushRange_Params,
    struct profiler *profiler = once_idle(p->pRangeProfilerObject);
    if (profiler->data.ranges == RANGE_LIMIT || profiler->in_range)
        return CUPTI_ERROR_INVALID_OPERATION;
    profiler->data.ranges++;
    profiler->in_range = true)
FUNCTION(cuptiRangeProfilerPopRange, CUpti_RangeProfiler_PopRange_Params,
    once_idle(p->pRangeProfilerObject)->in_range = false)
FUNCTION(cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params,
    once_idle(p->pRangeProfilerObject)->started = false)
FUNCTION(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params,
    struct profiler *profiler = (struct profiler *)p->pRangeProfilerObject;
    *profiler->image = profiler->data)
FUNCTION(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo_Params,
    p->numTotalRanges = ((const struct data *)p->pCounterDataImage)->ranges)
/* clang-format on */

/* NOLINTEND(misc-unused-parameters, readability-non-const-parameter, readability-inconsistent-*) */
