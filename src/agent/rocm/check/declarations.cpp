// Compiles only if sdk.h agrees with rocprofiler-sdk's own headers. It is C++ so that it can take
// the SDK's function types apart. Nothing of it is linked.
#include "agent/rocm/sdk.h"

#if __has_include(<rocprofiler-sdk/device_counting_service.h>)
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/context.h>
#include <rocprofiler-sdk/counters.h>
#include <rocprofiler-sdk/device_counting_service.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/version.h>
#include <type_traits>

#if ROCPROFILER_VERSION_MAJOR == 0
#include <rocprofiler-sdk/profile_config.h>
#define rocprofiler_create_counter_config rocprofiler_create_profile_config
using their_record = rocprofiler_record_counter_t;
using our_client = sdk_old_client;
#else
#include <rocprofiler-sdk/counter_config.h>
using their_record = rocprofiler_counter_record_t;
using our_client = sdk_client;
#endif

// Whether two types are passed alike. Pointers must lead to types that are, or ours to void.
template <class Ours, class Theirs> struct alike {
    static constexpr bool value =
        sizeof(Ours) == sizeof(Theirs) && !std::is_pointer_v<Ours> && !std::is_pointer_v<Theirs> &&
        std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
};
template <class Theirs> struct alike<void, Theirs> : std::true_type {
};
template <class Theirs> struct alike<const void, Theirs> : std::true_type {
};
template <class Ours, class Theirs> struct alike<Ours *, Theirs *> : alike<Ours, Theirs> {
};
template <class OurResult, class... Ours, class TheirResult, class... Theirs>
struct alike<OurResult(Ours...), TheirResult(Theirs...)>
    : std::conjunction<alike<OurResult, TheirResult>, alike<Ours, Theirs>...> {
};

#define SAME_FUNCTION(name, ...)                                                                   \
    static_assert(alike<decltype(sdk::name), decltype(&rocprofiler_##name)>::value);
SDK_FUNCTIONS(SAME_FUNCTION)
static_assert(alike<sdk_tool *(uint32_t, const char *, uint32_t, our_client *),
                    decltype(rocprofiler_configure)>::value);

#define SAME_FIELD(ours, field, theirs, their_field)                                               \
    static_assert(offsetof(ours, field) == offsetof(theirs, their_field) &&                        \
                  alike<decltype(ours::field), decltype(theirs::their_field)>::value)
SAME_FIELD(sdk_agent, size, rocprofiler_agent_v0_t, size);
SAME_FIELD(sdk_agent, id, rocprofiler_agent_v0_t, id);
SAME_FIELD(sdk_agent, type, rocprofiler_agent_v0_t, type);
SAME_FIELD(sdk_agent, render_minor, rocprofiler_agent_v0_t, drm_render_minor);
SAME_FIELD(sdk_agent, visibility, rocprofiler_agent_v0_t, runtime_visibility);
static_assert(sizeof(sdk_agent) < sizeof(rocprofiler_agent_v0_t));
SAME_FIELD(sdk_counter_info, name, rocprofiler_counter_info_v0_t, name);
static_assert(sizeof(sdk_counter_info) >= sizeof(rocprofiler_counter_info_v0_t));
SAME_FIELD(sdk_record, id, their_record, id);
SAME_FIELD(sdk_record, value, their_record, counter_value);
SAME_FIELD(our_client, name, rocprofiler_client_id_t, name);
SAME_FIELD(sdk_tool, initialize, rocprofiler_tool_configure_result_t, initialize);
SAME_FIELD(sdk_tool, finalize, rocprofiler_tool_configure_result_t, finalize);

#define SAME_VALUE(ours, theirs) static_assert(int{ours} == int{ROCPROFILER_##theirs})
SAME_VALUE(SDK_SUCCESS, STATUS_SUCCESS);
SAME_VALUE(SDK_BUFFER_NOT_FOUND, STATUS_ERROR_BUFFER_NOT_FOUND);
SAME_VALUE(SDK_BUSY, STATUS_ERROR_CONTEXT_ERROR);
SAME_VALUE(SDK_FINALIZED, STATUS_ERROR_FINALIZED);
SAME_VALUE(SDK_HSA_NOT_LOADED, STATUS_ERROR_HSA_NOT_LOADED);
SAME_VALUE(SDK_ARRAY_TOO_SMALL, STATUS_ERROR_OUT_OF_RESOURCES);
SAME_VALUE(SDK_TOO_MANY_COUNTERS, STATUS_ERROR_EXCEEDS_HW_LIMIT);
SAME_VALUE(SDK_AGENT_VERSION, AGENT_INFO_VERSION_0);
SAME_VALUE(SDK_AGENT_GPU, AGENT_TYPE_GPU);
SAME_VALUE(SDK_COUNTER_INFO_VERSION, COUNTER_INFO_VERSION_0);
SAME_VALUE(SDK_BUFFER_DISCARD, BUFFER_POLICY_DISCARD);
#endif
