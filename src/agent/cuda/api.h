/* The parts of CUPTI and of the driver that the agent uses, opened at run time. */
#pragma once

#include "base/error.h"

#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <stdbool.h>

#define DRIVER_FUNCTIONS(F)                                                                        \
    F(cuCtxPopCurrent_v2)                                                                          \
    F(cuCtxPushCurrent_v2)                                                                         \
    F(cuCtxRecordEvent)                                                                            \
    F(cuDeviceGet)                                                                                 \
    F(cuDeviceGetAttribute)                                                                        \
    F(cuDeviceGetName)                                                                             \
    F(cuDeviceGetUuid_v2)                                                                          \
    F(cuEventCreate)                                                                               \
    F(cuEventDestroy_v2)                                                                           \
    F(cuEventQuery)                                                                                \
    F(cuFuncGetParamInfo)                                                                          \
    F(cuKernelGetParamInfo)                                                                        \
    F(cuStreamQuery)

#define CUPTI_FUNCTIONS(F)                                                                         \
    F(cuptiActivityDisable)                                                                        \
    F(cuptiActivityEnable)                                                                         \
    F(cuptiActivityFlushAll)                                                                       \
    F(cuptiActivityGetNextRecord)                                                                  \
    F(cuptiActivityGetNumDroppedRecords)                                                           \
    F(cuptiActivityRegisterCallbacks)                                                              \
    F(cuptiDeviceGetChipName)                                                                      \
    F(cuptiEnableCallback)                                                                         \
    F(cuptiGetDeviceId)                                                                            \
    F(cuptiGetResultString)                                                                        \
    F(cuptiProfilerHostConfigAddMetrics)                                                           \
    F(cuptiProfilerHostDeinitialize)                                                               \
    F(cuptiProfilerHostEvaluateToGpuValues)                                                        \
    F(cuptiProfilerHostGetConfigImage)                                                             \
    F(cuptiProfilerHostGetConfigImageSize)                                                         \
    F(cuptiProfilerHostGetNumOfPasses)                                                             \
    F(cuptiProfilerHostInitialize)                                                                 \
    F(cuptiProfilerInitialize)                                                                     \
    F(cuptiRangeProfilerCounterDataImageInitialize)                                                \
    F(cuptiRangeProfilerDecodeData)                                                                \
    F(cuptiRangeProfilerDisable)                                                                   \
    F(cuptiRangeProfilerEnable)                                                                    \
    F(cuptiRangeProfilerGetCounterDataInfo)                                                        \
    F(cuptiRangeProfilerGetCounterDataSize)                                                        \
    F(cuptiRangeProfilerPopRange)                                                                  \
    F(cuptiRangeProfilerPushRange)                                                                 \
    F(cuptiRangeProfilerSetConfig)                                                                 \
    F(cuptiRangeProfilerStart)                                                                     \
    F(cuptiRangeProfilerStop)                                                                      \
    F(cuptiSubscribe)                                                                              \
    F(cuptiUnsubscribe)

#define DECLARE_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

/* A function that the installed release lacks answers CUPTI_ERROR_API_NOT_IMPLEMENTED. */
extern struct cuda_api {
    DRIVER_FUNCTIONS(DECLARE_POINTER)
    CUPTI_FUNCTIONS(DECLARE_POINTER)
    void *cupti;
} api;

/* CUPTI wants each structure's size without its padding. */
#define PARAMETERS(type, name, ...) type name = {.structSize = type##_STRUCT_SIZE, __VA_ARGS__}

/* Prefers the job's own copy of CUPTI, since two copies cannot work in one process. */
int api_load(struct error *error);
const char *api_result_text(CUptiResult result);
