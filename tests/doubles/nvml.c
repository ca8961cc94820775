/* NVML for a node with four GPUs, declared from NVIDIA's header and not from ours.
 *   0, 1: Hopper. GPU n draws 100 (n + 1) W, uses n + 1 GiB, and a unit is busy id + n percent.
 *   2:    an older card, with neither an energy meter nor GPM.
 *   3:    a board in MIG mode, with one slice.
 * NVML_DOUBLE_FULL_UUIDS pads UUIDs to their real length.
 * NVML_DOUBLE_INIT gives nvmlInit's status, and NVML_DOUBLE_DELAY_MS makes it slow.
 * With NVML_DOUBLE_IDLE, kernels hardly ever run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS, INVALID_ARGUMENT = 2, NOT_SUPPORTED, NOT_FOUND = 6, VERSION_MISMATCH = 25 };
enum { OLD = 2, MIG_BOARD, BOARDS, MIG_SLICE = BOARDS };

static struct device {
    const char *uuid, *name;
} devices[] = {
    {"GPU-aa11-0000", "Double H100"},
    {"GPU-aa22-0000", "Double H100"},
    {"GPU-bb33-0000", "Double P100"},
    {"GPU-cc44-0000", "Double H100"},
    {"MIG-dd55-0000", "Double H100 MIG 1g.10gb"},
};

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct sample {
    unsigned device;
    double time;
};

struct metrics {
    unsigned version, count;
    struct sample *first, *second;
    struct {
        unsigned id;
        int status;
        double value;
        char *short_name, *long_name, *unit;
    } metrics[333];
};

static unsigned number_of(const struct device *device)
{
    return (unsigned)(device - devices);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int setting(const char *name)
{
    return (int)strtol(getenv(name) ?: "0", NULL, 10);
}

int nvmlInit_v2(void)
{
    usleep(setting("NVML_DOUBLE_DELAY_MS") * 1000);
    return setting("NVML_DOUBLE_INIT");
}

const char *nvmlErrorString(int status)
{
    return status == NOT_SUPPORTED ? "Not Supported" : "Driver/library version mismatch";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = BOARDS;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct device **device)
{
    *device = &devices[index % BOARDS];
    return index < BOARDS ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct device **device)
{
    for (*device = devices; *device <= &devices[MIG_SLICE]; ++*device)
        if (strcmp((*device)->uuid, uuid) == 0)
            return SUCCESS;
    return NOT_FOUND;
}

int nvmlDeviceGetIndex(struct device *device, unsigned *index)
{
    *index = number_of(device);
    return SUCCESS;
}

int nvmlDeviceGetName(struct device *device, char *name, unsigned size)
{
    snprintf(name, size, "%s", device->name);
    return SUCCESS;
}

int nvmlDeviceGetUUID(struct device *device, char *uuid, unsigned size)
{
    if (getenv("NVML_DOUBLE_FULL_UUIDS"))
        snprintf(uuid, size, "%.8s0000-0000-0000-0000-000000000000", device->uuid);
    else
        snprintf(uuid, size, "%s", device->uuid);
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(struct device *device, struct memory *memory)
{
    memory->total = 80ULL << 30;
    memory->used = (number_of(device) + 1ULL) << 30;
    return memory->version == (sizeof *memory | 2 << 24) ? SUCCESS : VERSION_MISMATCH;
}

int nvmlDeviceGetPowerUsage(struct device *device, unsigned *milliwatts)
{
    *milliwatts = 100000 * (number_of(device) + 1);
    return number_of(device) == MIG_SLICE ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(struct device *device, unsigned long long *millijoules)
{
    *millijoules = (unsigned long long)(now() * 100000 * (number_of(device) + 1));
    return number_of(device) == OLD || number_of(device) == MIG_SLICE ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetClockInfo(struct device *device, int kind, unsigned *megahertz)
{
    *megahertz = kind == 1 ? 1500 : 2600;
    return number_of(device) == MIG_SLICE ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetUtilizationRates(struct device *device, unsigned rates[2])
{
    rates[0] = rates[1] = getenv("NVML_DOUBLE_IDLE") ? 2 : 90;
    return number_of(device) == MIG_SLICE ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMigMode(struct device *device, unsigned *current, unsigned *pending)
{
    *current = *pending = number_of(device) == MIG_BOARD;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(struct device *board, unsigned index, struct device **slice)
{
    *slice = &devices[MIG_SLICE];
    return number_of(board) == MIG_BOARD && index == 1 ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(struct device *slice, struct device **board)
{
    *board = &devices[MIG_BOARD];
    return number_of(slice) == MIG_SLICE ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetGpuInstanceId(struct device *slice, unsigned *instance)
{
    *instance = 7;
    return number_of(slice) == MIG_SLICE ? SUCCESS : NOT_SUPPORTED;
}

int nvmlGpmQueryDeviceSupport(struct device *device, unsigned support[2])
{
    support[1] = number_of(device) != OLD;
    return support[0] == 1 ? SUCCESS : VERSION_MISMATCH;
}

int nvmlGpmSampleAlloc(struct sample **sample)
{
    *sample = calloc(1, sizeof **sample);
    return SUCCESS;
}

int nvmlGpmSampleFree(struct sample *sample)
{
    free(sample);
    return SUCCESS;
}

int nvmlGpmSampleGet(struct device *device, struct sample *sample)
{
    *sample = (struct sample){number_of(device), now()};
    return number_of(device) < OLD ? SUCCESS : NOT_SUPPORTED;
}

int nvmlGpmMigSampleGet(struct device *board, unsigned instance, struct sample *sample)
{
    *sample = (struct sample){MIG_SLICE, now()};
    return number_of(board) == MIG_BOARD && instance == 7 ? SUCCESS : INVALID_ARGUMENT;
}

/* Samples that are too close, or in the wrong order, give nonsense and no error. */
int nvmlGpmMetricsGet(struct metrics *query)
{
    for (unsigned i = 0; i < query->count; i++) {
        query->metrics[i].status = SUCCESS;
        query->metrics[i].value = query->second->time - query->first->time > 0.1
                                      ? query->metrics[i].id + query->first->device
                                      : 0;
    }
    return query->version == 1 ? SUCCESS : VERSION_MISMATCH;
}
