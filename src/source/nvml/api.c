#include "source/nvml/api.h"

#include "base/macros.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#define FUNCTION(member, symbol)                                                                   \
    {                                                                                              \
        offsetof(struct nvml_api, member), symbol                                                  \
    }

static const struct {
    size_t offset;
    const char *symbol;
} functions[] = {
    FUNCTION(init, "nvmlInit_v2"),
    FUNCTION(error_string, "nvmlErrorString"),
    FUNCTION(count, "nvmlDeviceGetCount_v2"),
    FUNCTION(by_index, "nvmlDeviceGetHandleByIndex_v2"),
    FUNCTION(by_uuid, "nvmlDeviceGetHandleByUUID"),
    FUNCTION(index, "nvmlDeviceGetIndex"),
    FUNCTION(name, "nvmlDeviceGetName"),
    FUNCTION(uuid, "nvmlDeviceGetUUID"),
    FUNCTION(memory, "nvmlDeviceGetMemoryInfo_v2"),
    FUNCTION(power_mw, "nvmlDeviceGetPowerUsage"),
    FUNCTION(energy_mj, "nvmlDeviceGetTotalEnergyConsumption"),
    FUNCTION(clock_mhz, "nvmlDeviceGetClockInfo"),
    FUNCTION(max_clock_mhz, "nvmlDeviceGetMaxClockInfo"),
    FUNCTION(utilization, "nvmlDeviceGetUtilizationRates"),
    FUNCTION(mig_mode, "nvmlDeviceGetMigMode"),
    FUNCTION(mig_by_index, "nvmlDeviceGetMigDeviceHandleByIndex"),
    FUNCTION(mig_parent, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle"),
    FUNCTION(mig_instance, "nvmlDeviceGetGpuInstanceId"),
    FUNCTION(gpm_support, "nvmlGpmQueryDeviceSupport"),
    FUNCTION(gpm_allocate, "nvmlGpmSampleAlloc"),
    FUNCTION(gpm_free, "nvmlGpmSampleFree"),
    FUNCTION(gpm_sample, "nvmlGpmSampleGet"),
    FUNCTION(gpm_mig_sample, "nvmlGpmMigSampleGet"),
    FUNCTION(gpm_metrics, "nvmlGpmMetricsGet"),
};

static int not_supported(void)
{
    return NVML_NOT_SUPPORTED;
}

bool nvml_api_load(struct nvml_api *api)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library || !dlsym(library, "nvmlErrorString"))
        return false;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = dlsym(library, functions[i].symbol) ?: (void *)not_supported;
        memcpy((char *)api + functions[i].offset, &function, sizeof function);
    }
    return true;
}
