/* The part of NVML that we use, opened at run time so that one binary runs on any node. */
#pragma once

#include <stdbool.h>

typedef struct nvml_device *nvml_device;
typedef struct nvml_gpm_sample *nvml_gpm_sample;

enum { NVML_OK = 0, NVML_NOT_SUPPORTED = 3, NVML_DRIVER_NOT_LOADED = 9 };
enum { NVML_SM_CLOCK = 1, NVML_MEMORY_CLOCK = 2 };

enum nvml_gpm_metric_id {
    GPM_SM = 2,
    GPM_OCCUPANCY = 3,
    GPM_INTEGER = 4,
    GPM_TENSOR = 5,
    GPM_DRAM = 10,
    GPM_FP64 = 11,
    GPM_FP32 = 12,
    GPM_FP16 = 13,
};

struct nvml_memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};
#define NVML_MEMORY_VERSION ((unsigned)sizeof(struct nvml_memory) | 2U << 24)

struct nvml_utilization {
    unsigned gpu, memory;
};

struct nvml_gpm_support {
    unsigned version, supported;
};

struct nvml_gpm_query {
    unsigned version, count;
    nvml_gpm_sample earlier, later;
    /* The vendor's array grows with each release, and is 333 long in NVML 13. */
    struct {
        unsigned id;
        int status;
        double value;
        char *names[3];
    } metrics[1024];
};
#define NVML_GPM_VERSION 1

/* A function that the driver lacks answers NVML_NOT_SUPPORTED. */
struct nvml_api {
    int (*init)(void);
    const char *(*error_string)(int);
    int (*count)(unsigned *);
    int (*by_index)(unsigned, nvml_device *);
    int (*by_uuid)(const char *, nvml_device *);
    int (*index)(nvml_device, unsigned *);
    int (*name)(nvml_device, char *, unsigned);
    int (*uuid)(nvml_device, char *, unsigned);
    int (*memory)(nvml_device, struct nvml_memory *);
    int (*power_mw)(nvml_device, unsigned *);
    int (*energy_mj)(nvml_device, unsigned long long *);
    int (*clock_mhz)(nvml_device, int, unsigned *);
    int (*max_clock_mhz)(nvml_device, int, unsigned *);
    int (*utilization)(nvml_device, struct nvml_utilization *);
    int (*mig_mode)(nvml_device, unsigned *, unsigned *);
    int (*mig_by_index)(nvml_device, unsigned, nvml_device *);
    int (*mig_parent)(nvml_device, nvml_device *);
    int (*mig_instance)(nvml_device, unsigned *);
    int (*gpm_support)(nvml_device, struct nvml_gpm_support *);
    int (*gpm_allocate)(nvml_gpm_sample *);
    int (*gpm_free)(nvml_gpm_sample);
    int (*gpm_sample)(nvml_device, nvml_gpm_sample);
    int (*gpm_mig_sample)(nvml_device, unsigned, nvml_gpm_sample);
    int (*gpm_metrics)(struct nvml_gpm_query *);
};

/* False if no driver is installed. */
bool nvml_api_load(struct nvml_api *api);
