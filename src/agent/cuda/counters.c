#include "agent/cuda/counters.h"

#include <stdio.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUptiResult result_ = (call);                                                              \
        if (result_ != CUPTI_SUCCESS)                                                              \
            return result_;                                                                        \
    } while (0)

CUptiResult counters_find_chip(uint32_t ordinal, const char **chip)
{
    PARAMETERS(CUpti_Profiler_Initialize_Params, initialize);
    TRY(api.cuptiProfilerInitialize(&initialize));
    PARAMETERS(CUpti_Device_GetChipName_Params, query, .deviceIndex = ordinal);
    TRY(api.cuptiDeviceGetChipName(&query));
    *chip = query.pChipName;
    return CUPTI_SUCCESS;
}

static size_t list_names(const struct policy *policy, int index, const char **names)
{
    const struct pass *pass = &policy->passes[index];
    for (uint32_t i = 0; i < pass->counter_count; i++)
        names[i] = policy->plan.counters[pass->first_counter + i].name;
    return pass->counter_count;
}

static CUptiResult configure(CUpti_Profiler_Host_Object *host, const char **names, size_t count,
                             struct image *image)
{
    PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add, .pHostObject = host,
               .ppMetricNames = names, .numMetrics = count);
    if (api.cuptiProfilerHostConfigAddMetrics(&add) != CUPTI_SUCCESS)
        return CUPTI_ERROR_INVALID_METRIC_NAME;
    PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, size, .pHostObject = host);
    TRY(api.cuptiProfilerHostGetConfigImageSize(&size));
    AUTO_FREE uint8_t *bytes = xcalloc(size.configImageSize, 1);
    PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, get, .pHostObject = host,
               .configImageSize = size.configImageSize, .pConfigImage = bytes);
    TRY(api.cuptiProfilerHostGetConfigImage(&get));
    PARAMETERS(CUpti_Profiler_Host_GetNumOfPasses_Params, passes,
               .configImageSize = size.configImageSize, .pConfigImage = bytes);
    TRY(api.cuptiProfilerHostGetNumOfPasses(&passes));
    if (passes.numOfPasses != 1)
        return CUPTI_ERROR_INVALID_METRIC_NAME;
    *image = (struct image){TAKE(bytes), size.configImageSize};
    return CUPTI_SUCCESS;
}

CUptiResult counters_prepare(struct counters *counters, const struct policy *policy, int pass)
{
    if (counters->configurations[pass].bytes)
        return CUPTI_SUCCESS;
    /* A host object never forgets a metric, so each pass needs its own. */
    PARAMETERS(CUpti_Profiler_Host_Initialize_Params, host,
               .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER, .pChipName = counters->chip);
    TRY(api.cuptiProfilerHostInitialize(&host));
    const char *names[GPU_COUNTER_LIMIT];
    CUptiResult result = configure(host.pHostObject, names, list_names(policy, pass, names),
                                   &counters->configurations[pass]);
    PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, end, .pHostObject = host.pHostObject);
    if (counters->evaluator)
        api.cuptiProfilerHostDeinitialize(&end);
    else
        counters->evaluator = host.pHostObject;
    return result;
}

/* A profiler object keeps its first configuration whatever it is given later. */
CUptiResult counters_open(struct counters *counters, CUcontext context, const struct policy *policy,
                          int pass, size_t range_limit)
{
    counters_close(counters);
    PARAMETERS(CUpti_RangeProfiler_Enable_Params, enable, .ctx = context);
    TRY(api.cuptiRangeProfilerEnable(&enable));
    counters->profiler = enable.pRangeProfilerObject;
    counters->context = context;
    counters->configuration = &counters->configurations[pass];
    counters->name_count = list_names(policy, pass, counters->names);
    counters->range_limit = range_limit;

    PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, size,
               .pRangeProfilerObject = counters->profiler, .pMetricNames = counters->names,
               .numMetrics = counters->name_count, .maxNumOfRanges = range_limit,
               .maxNumRangeTreeNodes = (uint32_t)range_limit);
    TRY(api.cuptiRangeProfilerGetCounterDataSize(&size));
    counters->data = (struct image){xcalloc(size.counterDataSize, 1), size.counterDataSize};
    return CUPTI_SUCCESS;
}

static CUptiResult stop(struct counters *counters)
{
    PARAMETERS(CUpti_RangeProfiler_Stop_Params, stop, .pRangeProfilerObject = counters->profiler);
    counters->started = false;
    return api.cuptiRangeProfilerStop(&stop);
}

void counters_close(struct counters *counters)
{
    if (counters->in_range)
        counters_end_range(counters);
    if (counters->started)
        stop(counters);
    PARAMETERS(CUpti_RangeProfiler_Disable_Params, disable,
               .pRangeProfilerObject = counters->profiler);
    if (TAKE(counters->profiler))
        api.cuptiRangeProfilerDisable(&disable);
    free(TAKE(counters->data.bytes));
    counters->context = NULL;
}

static CUptiResult start(struct counters *counters)
{
    PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, blank,
               .pRangeProfilerObject = counters->profiler, .counterDataSize = counters->data.size,
               .pCounterData = counters->data.bytes);
    TRY(api.cuptiRangeProfilerCounterDataImageInitialize(&blank));
    PARAMETERS(
        CUpti_RangeProfiler_SetConfig_Params, configuration,
        .pRangeProfilerObject = counters->profiler, .configSize = counters->configuration->size,
        .pConfig = counters->configuration->bytes, .counterDataImageSize = counters->data.size,
        .pCounterDataImage = counters->data.bytes, .range = CUPTI_UserRange,
        .replayMode = CUPTI_UserReplay, .maxRangesPerPass = counters->range_limit,
        .numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
    TRY(api.cuptiRangeProfilerSetConfig(&configuration));
    PARAMETERS(CUpti_RangeProfiler_Start_Params, start, .pRangeProfilerObject = counters->profiler);
    TRY(api.cuptiRangeProfilerStart(&start));
    counters->started = true;
    counters->ranges = 0;
    return CUPTI_SUCCESS;
}

CUptiResult counters_begin_range(struct counters *counters)
{
    if (!counters->started)
        TRY(start(counters));
    /* Ranges of one name would be merged. */
    char name[24];
    snprintf(name, sizeof name, "%zu", counters->ranges++);
    PARAMETERS(CUpti_RangeProfiler_PushRange_Params, push,
               .pRangeProfilerObject = counters->profiler, .pRangeName = name);
    TRY(api.cuptiRangeProfilerPushRange(&push));
    counters->in_range = true;
    return CUPTI_SUCCESS;
}

CUptiResult counters_end_range(struct counters *counters)
{
    PARAMETERS(CUpti_RangeProfiler_PopRange_Params, pop,
               .pRangeProfilerObject = counters->profiler);
    counters->in_range = false;
    return api.cuptiRangeProfilerPopRange(&pop);
}

CUptiResult counters_collect(struct counters *counters)
{
    TRY(stop(counters));
    PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, decode,
               .pRangeProfilerObject = counters->profiler);
    TRY(api.cuptiRangeProfilerDecodeData(&decode));
    PARAMETERS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info,
               .pCounterDataImage = counters->data.bytes,
               .counterDataImageSize = counters->data.size);
    TRY(api.cuptiRangeProfilerGetCounterDataInfo(&info));
    /* With one missing, the others could not be matched with their launches. */
    return info.numTotalRanges == counters->ranges ? CUPTI_SUCCESS : CUPTI_ERROR_HARDWARE;
}

CUptiResult counters_read(struct counters *counters, size_t range, double *values)
{
    PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluate,
               .pHostObject = counters->evaluator, .pCounterDataImage = counters->data.bytes,
               .counterDataImageSize = counters->data.size, .rangeIndex = range,
               .ppMetricNames = counters->names, .numMetrics = counters->name_count);
    evaluate.pMetricValues = values;
    return api.cuptiProfilerHostEvaluateToGpuValues(&evaluate);
}
