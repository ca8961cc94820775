#include "agent/cuda/gpu.h"

#include "agent/cuda/outbox.h"
#include "base/clock.h"
#include "base/hash.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ORDINAL_LIMIT 64
#define FAILURE_LIMIT 3
#define FIRST_WAIT_WHEN_BUSY (500 * MILLISECOND)

static struct gpu *gpus[ORDINAL_LIMIT];
static uint32_t recorders_met;

static void identify(uint32_t ordinal, struct gpu_identity *identity)
{
    CUdevice device = 0;
    CUuuid uuid = {0};
    int multiprocessors = 0, clock_khz = 0;
    api.cuDeviceGet(&device, (int)ordinal);
    api.cuDeviceGetName(identity->model, sizeof identity->model - 1, device);
    api.cuDeviceGetUuid_v2(&uuid, device);
    api.cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    api.cuDeviceGetAttribute(&clock_khz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, device);
    identity->multiprocessors = multiprocessors;
    identity->clock_mhz = clock_khz / 1000;
    char *at = identity->uuid;
    for (int i = 0; i < 16; i++)
        at += sprintf(at, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x",
                      (unsigned char)uuid.bytes[i]);
}

struct gpu *gpu_numbered(uint32_t ordinal)
{
    ordinal %= ORDINAL_LIMIT;
    if (gpus[ordinal])
        return gpus[ordinal];
    struct gpu *gpu = gpus[ordinal] = NEW(struct gpu);
    gpu->client = hash_mix(clock_now()) ^ map_pair(getpid(), ordinal);
    identify(ordinal, &gpu->identity);
    const char *chip = "";
    CUptiResult result = counters_find_chip(ordinal, &chip);
    snprintf(gpu->identity.chip, sizeof gpu->identity.chip, "%s", chip);
    gpu->counters.chip = gpu->identity.chip;
    if (result != CUPTI_SUCCESS)
        gpu_counters_failed(gpu, result);

    static const struct gpu_plan no_plan;
    bool answerable = gpu_announce(gpu) && result == CUPTI_SUCCESS;
    const struct gpu_plan *plan = answerable ? outbox_await_plan(gpu->identity.uuid) : NULL;
    if (answerable && !plan)
        outbox_trouble(GPU_COUNTERS_FAILED, "the recorder did not say what to count");
    policy_start(&gpu->policy, plan ?: &no_plan, outbox_board()->exact, clock_now());
    gpu->measuring = gpu->policy.pass_count;
    return gpu;
}

struct gpu *gpu_next(uint32_t *cursor)
{
    while (*cursor < ORDINAL_LIMIT)
        if (gpus[(*cursor)++])
            return gpus[*cursor - 1];
    return NULL;
}

void gpu_counters_failed(struct gpu *gpu, CUptiResult result)
{
    bool forbidden = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
                     result == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES;
    bool busy = result == CUPTI_ERROR_HARDWARE_BUSY;
    outbox_trouble(forbidden ? GPU_COUNTERS_FORBIDDEN
                   : busy    ? GPU_COUNTERS_BUSY
                             : GPU_COUNTERS_FAILED,
                   api_result_text(result));
    gpu->failures++;
    gpu->retry_at = clock_now() + (FIRST_WAIT_WHEN_BUSY << MIN(gpu->failures - 1, 7));
    if (forbidden || (!busy && gpu->failures >= FAILURE_LIMIT))
        gpu->measuring = false;
}

bool gpu_announce(struct gpu *gpu)
{
    struct gpu_entry entry = {GPU_ENTRY_DEVICE, .client = gpu->client, .device = gpu->identity};
    gpu->announced = gpu->announced || outbox_add(entry, NULL, 0);
    for (; gpu->announced && gpu->shapes_announced < gpu->shapes.all.count;
         gpu->shapes_announced++) {
        const struct shape *shape = gpu->shapes.all.items[gpu->shapes_announced];
        const char *name = shape->family->function->name;
        entry.kind = GPU_ENTRY_SHAPE;
        entry.shape = shape->description;
        if (!outbox_add(entry, name, strlen(name)))
            return false;
    }
    return gpu->announced;
}

static void publish(struct gpu *gpu)
{
    struct gpu_entry entry = {GPU_ENTRY_LAUNCHES, .client = gpu->client};
    ARRAY_FOR_EACH(shape, gpu->shapes.all) {
        entry.launches.shape = (*shape)->description.number;
        entry.launches.amounts = (*shape)->unsent;
        if ((*shape)->unsent.count && outbox_add(entry, NULL, 0))
            (*shape)->unsent = (struct gpu_launches){0};
    }
    entry.kind = GPU_ENTRY_ACTIVITY;
    entry.activity = gpu->unsent;
    if (memcmp(&gpu->unsent, &(struct gpu_activity){0}, sizeof gpu->unsent) != 0 &&
        outbox_add(entry, NULL, 0))
        gpu->unsent = (struct gpu_activity){0};
}

void gpus_publish(void)
{
    uint32_t recorders = outbox_board()->recorders, cursor = 0;
    FOR_EACH_GPU(gpu, cursor)
    {
        if (recorders != recorders_met && recorders > 1) {
            gpu->announced = false;
            gpu->shapes_announced = 0;
        }
        if (gpu_announce(gpu))
            publish(gpu);
    }
    recorders_met = recorders;
    outbox_send();
}
