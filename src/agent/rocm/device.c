#include "agent/rocm/device.h"

#include "base/clock.h"
#include "base/macros.h"

#include <string.h>
#include <sys/mman.h>

#define FIRST_RECORD_CAPACITY 100
#define UNREAD_BUFFER_SIZE (64 * KIB)

void account_fail(struct amd_account *account, const char *call, int status)
{
    strncpy(account->failed_call, call, sizeof account->failed_call - 1);
    account->failure = status;
}

static int check(const struct device *device, const char *call, int status)
{
    if (status != SDK_SUCCESS)
        account_fail(device->account, call, status);
    return status;
}

static int find_counters(sdk_id agent UNUSED, sdk_id *ids, size_t count, void *data)
{
    struct device *device = data;
    struct amd_account *account = device->account;
    bool found[AMD_COUNTER_LIMIT] = {0};
    for (size_t i = 0; i < count; i++) {
        struct sdk_counter_info info = {0};
        device->sdk->query_counter_info(ids[i], SDK_COUNTER_INFO_VERSION, &info);
        for (uint32_t place = 0; info.name && place < account->counter_count; place++) {
            if (strcmp(info.name, account->counters[place].name) == 0) {
                device->ids[place] = ids[i];
                found[place] = true;
            }
        }
    }
    device->counter_count = 0;
    for (uint32_t place = 0; place < account->counter_count; place++) {
        if (!found[place]) {
            account->counters[place].refusal = AMD_NO_SUCH_COUNTER;
            continue;
        }
        device->ids[device->counter_count] = device->ids[place];
        device->places[device->counter_count++] = place;
    }
    return SDK_SUCCESS;
}

/* What the SDK will not take at once takes turns in halves. */
static void add_pass(struct device *device, uint32_t first, uint32_t count)
{
    sdk_id config = {0};
    if (device->sdk->create_counter_config(device->agent, &device->ids[first], count, &config) ==
        SDK_SUCCESS) {
        device->passes[device->pass_count++] = (struct pass){config, first, count};
    } else if (count > 1) {
        add_pass(device, first, count / 2);
        add_pass(device, first + count / 2, count - count / 2);
    } else {
        device->account->counters[device->places[first]].refusal = AMD_COUNTER_REFUSED;
    }
}

static void add_passes(struct device *device)
{
    const struct amd_counter *counters = device->account->counters;
    for (uint32_t first = 0, end = 1; end <= device->counter_count; end++) {
        if (end == device->counter_count ||
            counters[device->places[end]].pass != counters[device->places[first]].pass) {
            add_pass(device, first, end - first);
            first = end;
        }
    }
}

static void choose_config(sdk_id context, sdk_id agent UNUSED, sdk_config_setter *set, void *data)
{
    struct device *device = data;
    bool counts = device->may_count(device->owner) &&
                  set(context, device->passes[device->pass].config) == SDK_SUCCESS;
    device->counting_since = counts ? clock_now() : 0;
}

static void ignore_buffer(sdk_id context UNUSED, sdk_id buffer UNUSED, void **records UNUSED,
                          size_t count UNUSED, void *data UNUSED, uint64_t dropped UNUSED)
{
}

static int configure_service(struct device *device)
{
    const struct sdk *sdk = device->sdk;
    sdk_id buffer = {0};
    int status = sdk->configure_device_counting_service(device->context, buffer, device->agent,
                                                        choose_config, device);
    /* Early releases of 0.6 insist on a buffer. */
    if (status == SDK_BUFFER_NOT_FOUND &&
        sdk->create_buffer(device->context, UNREAD_BUFFER_SIZE, UNREAD_BUFFER_SIZE / 2,
                           SDK_BUFFER_DISCARD, ignore_buffer, NULL, &buffer) == SDK_SUCCESS)
        status = sdk->configure_device_counting_service(device->context, buffer, device->agent,
                                                        choose_config, device);
    return check(device, "rocprofiler_configure_device_counting_service", status);
}

static bool reserve_records(struct device *device, size_t capacity)
{
    void *records = mmap(NULL, capacity * sizeof *device->records, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (records == MAP_FAILED)
        return false;
    if (device->records)
        munmap(device->records, device->record_capacity * sizeof *device->records);
    device->records = records;
    device->record_capacity = capacity;
    return true;
}

bool device_configure(struct device *device)
{
    const struct sdk *sdk = device->sdk;
    if (check(device, "rocprofiler_iterate_agent_supported_counters",
              sdk->iterate_agent_supported_counters(device->agent, find_counters, device)))
        return false;
    add_passes(device);
    return device->pass_count && reserve_records(device, FIRST_RECORD_CAPACITY) &&
           !check(device, "rocprofiler_create_context", sdk->create_context(&device->context)) &&
           !configure_service(device);
}

int device_start(struct device *device)
{
    memset(device->sampled, 0, sizeof device->sampled);
    int status = device->sdk->start_context(device->context);
    return status == SDK_HSA_NOT_LOADED ? status
                                        : check(device, "rocprofiler_start_context", status);
}

int device_stop(struct device *device)
{
    return device->sdk->stop_context(device->context);
}

static int read_records(struct device *device, size_t *count)
{
    int status;
    do {
        *count = device->record_capacity;
        status = device->sdk->sample_device_counting_service(device->context, 0, 0, device->records,
                                                             count);
    } while (status == SDK_ARRAY_TOO_SMALL && *count > device->record_capacity &&
             reserve_records(device, *count));
    return status;
}

bool device_is_starting(struct device *device)
{
    size_t count;
    int status = read_records(device, &count);
    return status == SDK_HSA_NOT_LOADED || status == SDK_BUSY;
}

int device_sample(struct device *device, int64_t elapsed, struct amd_totals *totals)
{
    size_t count;
    int status = read_records(device, &count);
    if (status == SDK_HSA_NOT_LOADED || status == SDK_BUSY || status == SDK_FINALIZED ||
        check(device, "rocprofiler_sample_device_counting_service", status))
        return status;
    /* The counters could not be read, which is not the same as their being zero. */
    if (!count)
        return SDK_BUSY;

    const struct pass *pass = &device->passes[device->pass];
    uint64_t sums[AMD_COUNTER_LIMIT] = {0};
    for (const struct sdk_record *record = device->records; count--; record++) {
        sdk_id id = {0};
        device->sdk->query_record_counter_id(record->id, &id);
        for (uint32_t i = pass->first; i < pass->first + pass->count; i++)
            sums[i] += device->ids[i].handle == id.handle ? (uint64_t)record->value : 0;
    }
    for (uint32_t i = pass->first; i < pass->first + pass->count; i++) {
        /* Less than before: another tool has restarted the counters. */
        bool restarted = sums[i] < device->sampled[i];
        totals->cut_short |= restarted;
        totals->counts[device->places[i]] += sums[i] - (restarted ? 0 : device->sampled[i]);
        totals->running_ns[device->places[i]] += elapsed;
        device->sampled[i] = sums[i];
    }
    return SDK_SUCCESS;
}
