#include "source/nvml/select.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

#define MIG_SLICE_LIMIT 16

static bool find_by_uuid_prefix(const struct nvml_api *api, const char *prefix, unsigned count,
                                nvml_device *found)
{
    unsigned matches = 0;
    for (unsigned i = 0; i < count; i++) {
        nvml_device device;
        char uuid[GPU_NAME_SIZE];
        if (api->by_index(i, &device) == NVML_OK &&
            api->uuid(device, uuid, sizeof uuid) == NVML_OK &&
            strncasecmp(uuid, prefix, strlen(prefix)) == 0) {
            *found = device;
            matches++;
        }
    }
    return matches == 1;
}

static bool find(const struct nvml_api *api, const char *entry, unsigned count, nvml_device *found)
{
    int64_t index;
    if (starts_with(entry, "MIG-"))
        return api->by_uuid(entry, found) == NVML_OK;
    if (parse_integer(entry, &index))
        return index >= 0 && index < count && api->by_index((unsigned)index, found) == NVML_OK;
    return starts_with(entry, "GPU-") && find_by_uuid_prefix(api, entry, count, found);
}

static nvml_device slice_or_board(const struct nvml_api *api, nvml_device board)
{
    unsigned enabled = 0, pending;
    nvml_device slice;
    api->mig_mode(board, &enabled, &pending);
    for (unsigned i = 0; enabled && i < MIG_SLICE_LIMIT; i++)
        if (api->mig_by_index(board, i, &slice) == NVML_OK)
            return slice;
    return board;
}

bool nvml_select(const struct nvml_api *api, const char *list, nvml_devices *devices)
{
    unsigned count = 0;
    nvml_device device;
    api->count(&count);
    if (strcasecmp(list, "all") == 0) {
        for (unsigned i = 0; i < count; i++)
            if (api->by_index(i, &device) == NVML_OK)
                ARRAY_PUSH(*devices, slice_or_board(api, device));
        return true;
    }
    AUTO_FREE char *copy = xstrdup(list);
    char *rest;
    for (char *entry = strtok_r(copy, ", ", &rest); entry; entry = strtok_r(NULL, ", ", &rest)) {
        if (!find(api, entry, count, &device))
            return false;
        ARRAY_PUSH(*devices, slice_or_board(api, device));
    }
    return true;
}
