/* Which devices a list such as CUDA_VISIBLE_DEVICES names. */
#pragma once

#include "base/array.h"
#include "source/nvml/api.h"

#define GPU_NAME_SIZE 96

typedef ARRAY(nvml_device) nvml_devices;

/* Entries are indices, UUIDs, unique starts of UUIDs, or MIG UUIDs; "all" names every device. As
 * in CUDA, the first entry that names nothing ends the list, and false is returned. A board that
 * is in MIG mode stands for its first slice. */
bool nvml_select(const struct nvml_api *api, const char *list, nvml_devices *devices);
