/* One GPU's counters, through the SDK's device counting service. No two of these calls may run at
 * once, even for different GPUs. Those that give an int give an sdk_status. */
#pragma once

#include "agent/rocm/sdk.h"
#include "channel/amd_ledger.h"

/* Counters that count together: a run of the device's `counters`. */
struct pass {
    sdk_id config;
    uint32_t first, count;
};

struct device {
    const struct sdk *sdk;
    struct amd_account *account;
    sdk_id agent, context;
    /* Asked at the moment of each start, which may be later and on a thread of the SDK's. If it
     * gives false, the start leaves the hardware alone. */
    bool (*may_count)(void *owner);
    void *owner;
    _Atomic int64_t counting_since; /* 0 if the last start did not count */

    /* The account's counters that this SDK knows. */
    uint32_t counter_count;
    sdk_id ids[AMD_COUNTER_LIMIT];
    uint32_t places[AMD_COUNTER_LIMIT]; /* in the account */
    uint32_t pass_count, pass;
    struct pass passes[AMD_COUNTER_LIMIT];

    struct sdk_record *records;
    size_t record_capacity;
    uint64_t sampled[AMD_COUNTER_LIMIT]; /* since the pass started */
};

/* During the tool's initialization. Every process must do it, whether or not it will drive the
 * GPU: the SDK then lets the process's queues be counted. Gives false if nothing can be. */
bool device_configure(struct device *device);

/* Starts the current pass from zero. Before HSA is up, the SDK does so as soon as it is. */
int device_start(struct device *device);
int device_stop(struct device *device);
/* Whether the SDK has yet to finish a start that it put off. */
bool device_is_starting(struct device *device);
/* Adds what the current pass has counted since the last call, in `elapsed` nanoseconds. */
int device_sample(struct device *device, int64_t elapsed, struct amd_totals *totals);

void account_fail(struct amd_account *account, const char *call, int status);
