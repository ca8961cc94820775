/* The part of rocprofiler-sdk that we use, which is laid out alike in 0.6 (ROCm 6.4) and 1.x
 * (ROCm 7). check/declarations.cpp compares it with the SDK's own headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sdk_status {
    SDK_SUCCESS = 0,
    SDK_BUFFER_NOT_FOUND = 3,
    SDK_BUSY = 9,
    SDK_FINALIZED = 21,
    SDK_HSA_NOT_LOADED = 22,
    SDK_ARRAY_TOO_SMALL = 29,
    SDK_TOO_MANY_COUNTERS = 38,
};

enum {
    SDK_AGENT_VERSION = 1,
    SDK_AGENT_GPU = 2,
    SDK_VISIBLE_TO_HSA = 1,
    SDK_COUNTER_INFO_VERSION = 1,
    SDK_BUFFER_DISCARD = 1,
    /* major * 10000 + minor * 100 + patch */
    SDK_OLDEST_VERSION = 600,
    SDK_VERSION_WITH_SIZED_CLIENT = 10000,
};

typedef struct {
    uint64_t handle;
} sdk_id;

/* The start of an agent. `visibility` means something only if the SDK's `size` goes beyond it. */
struct sdk_agent {
    uint64_t size;
    sdk_id id;
    uint32_t type;
    char skipped[96];
    uint32_t render_minor;
    char also_skipped[172];
    uint32_t visibility;
};

struct sdk_counter_info {
    sdk_id id;
    const char *name, *description, *block, *expression;
    uint8_t flags;
};

/* One for each instance of a counter, such as a shader engine's or a channel's. */
struct sdk_record {
    uint64_t id;
    double value;
    uint64_t dispatch, user_data, agent;
};

struct sdk_old_client {
    const char *name;
    uint32_t handle;
};

struct sdk_client {
    size_t size;
    const char *name;
    uint32_t handle;
};

struct sdk_tool {
    size_t size;
    int (*initialize)(void *finalize_now, void *data);
    void (*finalize)(void *data);
    void *data;
};

typedef int sdk_agents_visitor(int version, const void **agents, size_t count, void *data);
typedef int sdk_counters_visitor(sdk_id agent, sdk_id *counters, size_t count, void *data);
typedef int sdk_config_setter(sdk_id context, sdk_id config);
typedef void sdk_config_chooser(sdk_id context, sdk_id agent, sdk_config_setter *set, void *data);
typedef void sdk_buffer_reader(sdk_id context, sdk_id buffer, void **records, size_t count,
                               void *data, uint64_t dropped);

/* Each is rocprofiler_NAME, and gives an sdk_status. 0.6 has create_profile_config for the last. */
#define SDK_FUNCTIONS(X)                                                                           \
    X(query_available_agents, int, sdk_agents_visitor *, size_t, void *)                           \
    X(iterate_agent_supported_counters, sdk_id, sdk_counters_visitor *, void *)                    \
    X(query_counter_info, sdk_id, int, void *)                                                     \
    X(query_record_counter_id, uint64_t, sdk_id *)                                                 \
    X(create_context, sdk_id *)                                                                    \
    X(start_context, sdk_id)                                                                       \
    X(stop_context, sdk_id)                                                                        \
    X(create_buffer, sdk_id, size_t, size_t, int, sdk_buffer_reader *, void *, sdk_id *)           \
    X(configure_device_counting_service, sdk_id, sdk_id, sdk_id, sdk_config_chooser *, void *)     \
    X(sample_device_counting_service, sdk_id, uint64_t, int, struct sdk_record *, size_t *)        \
    X(create_counter_config, sdk_id, sdk_id *, size_t, sdk_id *)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define SDK_MEMBER(name, ...) int (*name)(__VA_ARGS__);
struct sdk {
    SDK_FUNCTIONS(SDK_MEMBER)
};

/* Finds the functions in the library that holds `address`. Gives one that it lacks, or NULL. */
const char *sdk_load(struct sdk *sdk, const void *address);
