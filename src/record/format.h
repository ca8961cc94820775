/* The framing that the writer and the reader share. docs/run-format.md describes it. */
#pragma once

#include "base/macros.h"

#include <run.pb-c.h>

#define RUN_FORMAT_VERSION 1
#define RECORD_FILE_SUFFIX ".rec"
#define RECORD_FRAME_LIMIT (64 * MIB)

/* A skippable zstd frame of 13 bytes, the last four being the version. */
#define RECORD_FILE_MAGIC                                                                          \
    "\x50\x2a\x4d\x18\x0d\0\0\0"                                                                   \
    "flopsight"
#define RECORD_MAGIC_SIZE (sizeof RECORD_FILE_MAGIC - 1)

/* Samples of cycles are weighed as if the clock were this; readers correct for the real one. */
#define ASSUMED_CYCLES_PER_NS 3

/* Names of the things that a Note can be about. */
#define TOPIC_SAMPLER "sampler"
#define TOPIC_NOT_SAMPLED "not-sampled"
#define TOPIC_IO "io"
#define TOPIC_COUNTERS "counters"
#define TOPIC_NOT_COUNTED "not-counted" /* by --exact */
#define TOPIC_NO_GPU "no-gpu"           /* as expected, unlike the next */
#define TOPIC_GPU "gpu"
#define TOPIC_AMD_COUNTERS "amd.counters"
#define TOPIC_GPU_ENERGY "gpu.energy"
#define TOPIC_GPU_ACTIVITY "gpu.activity"
#define TOPIC_NO_GPU_AGENT "no-gpu-agent"
#define TOPIC_GPU_TRACE "gpu.trace"
#define TOPIC_GPU_COUNTERS "gpu.counters"
#define TOPIC_GPU_BAD_COUNTER "gpu.bad-counter"

/* Names of the layouts that the analysis knows more about than their columns say. */
#define LAYOUT_NODE "node"
#define LAYOUT_PROCESS "process"
#define LAYOUT_ENERGY "energy"
#define LAYOUT_MEMORY_TRAFFIC "memory_traffic" /* and the topic of its note */
#define LAYOUT_GPU "gpu"
#define LAYOUT_GTT "gtt"
