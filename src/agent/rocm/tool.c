/* The entry point that rocprofiler-sdk calls in each library of ROCP_TOOL_LIBRARIES. */
#include "agent/rocm/driver.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct sdk sdk;
static struct amd_ledger *ledger;
static struct device devices[AMD_GPU_LIMIT];

#define FOR_EACH_WANTED(account)                                                                   \
    for (struct amd_account * (account) = ledger->accounts;                                        \
         (account) < ledger->accounts + AMD_GPU_LIMIT; (account)++)                                \
        if ((account)->wanted)

static struct amd_ledger *map_ledger(void)
{
    const char *path = getenv(AMD_LEDGER_VARIABLE);
    int file = path ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (file < 0)
        return NULL;
    struct stat details;
    void *memory = MAP_FAILED;
    /* On another node the path may name some other file, which will not be sealed as ours is. */
    if (fstat(file, &details) == 0 && details.st_size == sizeof *ledger &&
        fcntl(file, F_GET_SEALS) == AMD_LEDGER_SEALS)
        memory = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

static void fail_all(const char *call, int status)
{
    FOR_EACH_WANTED(account)
        account_fail(account, call, status);
}

static int find_devices(int version UNUSED, const void **agents, size_t count, void *data UNUSED)
{
    for (size_t i = 0; i < count; i++) {
        const struct sdk_agent *agent = agents[i];
        bool hidden = agent->size > sizeof *agent && !(agent->visibility & SDK_VISIBLE_TO_HSA);
        FOR_EACH_WANTED(account) {
            if (agent->type != SDK_AGENT_GPU || hidden ||
                agent->render_minor != account->render_minor)
                continue;
            struct device *device = &devices[account - ledger->accounts];
            device->sdk = &sdk;
            device->account = account;
            device->agent = agent->id;
        }
    }
    return SDK_SUCCESS;
}

static int initialize(void *finalize_now UNUSED, void *data UNUSED)
{
    int status =
        sdk.query_available_agents(SDK_AGENT_VERSION, find_devices, sizeof(struct sdk_agent), NULL);
    if (status != SDK_SUCCESS)
        fail_all("rocprofiler_query_available_agents", status);
    for (struct device *device = devices; device < devices + AMD_GPU_LIMIT; device++)
        if (device->account && !device_configure(device))
            device->account = NULL;
    for (struct device *device = devices; device < devices + AMD_GPU_LIMIT; device++)
        if (device->account)
            driver_start(ledger, device);
    /* It runs before the SDK's own handler, after which sampling is refused. */
    atexit(drivers_finish);
    return 0;
}

static void finalize(void *data UNUSED)
{
    drivers_finish();
}

__attribute__((visibility("default"))) struct sdk_tool *
rocprofiler_configure(uint32_t version, const char *runtime, uint32_t priority, void *client);

struct sdk_tool *rocprofiler_configure(uint32_t version, const char *runtime UNUSED,
                                       uint32_t priority UNUSED, void *client)
{
    static struct sdk_tool tool = {sizeof tool, initialize, finalize, NULL};
    int job_errno = errno;
    ledger = map_ledger();
    errno = job_errno;
    if (!ledger)
        return NULL;
    const char *missing = version < SDK_OLDEST_VERSION
                              ? "device counting as of ROCm 6.4"
                              : sdk_load(&sdk, __builtin_return_address(0));
    if (missing) {
        fail_all(missing, AMD_CALL_MISSING);
        return NULL;
    }
    if (version >= SDK_VERSION_WITH_SIZED_CLIENT)
        ((struct sdk_client *)client)->name = "flopsight";
    else
        ((struct sdk_old_client *)client)->name = "flopsight";
    return &tool;
}
