#include "source/amd/topology.h"

#include "base/file.h"
#include "channel/amd_ledger.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define NODES "/sys/class/kfd/kfd/topology/nodes"
#define PCI_FUNCTION_BITS 3

static void describe(const char *properties, const amd_gpus *earlier, struct amd_gpu *gpu)
{
    int64_t version = find_integer_field(properties, "gfx_target_version", 0);
    snprintf(gpu->chip, sizeof gpu->chip, "gfx%u%x%x", (unsigned)(version / 10000 % 100),
             (unsigned)(version / 100 % 100), (unsigned)(version % 100));
    gpu->index = (uint32_t)earlier->count;
    gpu->render_minor = (uint32_t)find_integer_field(properties, "drm_render_minor", 0);
    gpu->max_clock_mhz = (uint32_t)find_integer_field(properties, "max_engine_clk_fcompute", 0);
    uint64_t address = (uint64_t)find_integer_field(properties, "domain", 0) << 16 |
                       (uint64_t)find_integer_field(properties, "location_id", 0);
    gpu->board = address >> PCI_FUNCTION_BITS;

    uint64_t id = strtoull(find_field(properties, "unique_id") ?: "0", NULL, 10);
    int length = snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016" PRIx64, id);
    bool ambiguous = !id;
    ARRAY_FOR_EACH(other, *earlier) {
        gpu->later_partition |= other->board == gpu->board;
        ambiguous |= equals(other->uuid, gpu->uuid);
    }
    if (ambiguous)
        snprintf(gpu->uuid + length, sizeof gpu->uuid - length, "-%u", gpu->index);

    AUTO_TEXT struct text name = {0};
    if (machine_read(&name, "/sys/class/drm/renderD%u/device/product_name", gpu->render_minor) &&
        name.length)
        snprintf(gpu->model, sizeof gpu->model, "%s", name.bytes);
    else
        snprintf(gpu->model, sizeof gpu->model, "AMD %s", gpu->chip);
}

void amd_find_gpus(amd_gpus *gpus)
{
    AUTO_TEXT struct text properties = {0};
    AUTO_FREE char *path = machine_path(NODES);
    AUTO_CLOSEDIR DIR *listing = opendir(path);
    int64_t last = -1, node;
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (parse_integer(entry->d_name, &node) && node < UINT16_MAX)
            last = MAX(last, node);
    /* A GPU that the job's cgroup denies cannot be read, and ROCm gives it no number. */
    for (node = 0; node <= last && gpus->count < AMD_GPU_LIMIT; node++) {
        int64_t id;
        if (!machine_read_integer(&id, NODES "/%" PRId64 "/gpu_id", node) || !id ||
            !machine_read(&properties, NODES "/%" PRId64 "/properties", node) || !properties.length)
            continue;
        struct amd_gpu gpu = {0};
        describe(properties.bytes, gpus, &gpu);
        ARRAY_PUSH(*gpus, gpu);
    }
}

/* Gives the entry's place among the candidates, or -1. */
static int64_t find_entry(const amd_gpus *gpus, const amd_choice *candidates, const char *entry)
{
    int64_t place = -1;
    if (parse_integer(entry, &place))
        return place < (int64_t)candidates->count ? place : -1;
    size_t matches = 0;
    for (size_t i = 0; strlen(entry) > strlen("GPU-") && i < candidates->count; i++) {
        const struct amd_gpu *gpu = &gpus->items[candidates->items[i]];
        if (strncasecmp(gpu->uuid, entry, strlen(entry)) == 0) {
            place = (int64_t)i;
            matches++;
        }
    }
    return matches == 1 ? place : -1;
}

static int narrow(const amd_gpus *gpus, const char *origin, const char *list, amd_choice *chosen,
                  struct error *error)
{
    amd_choice candidates = *chosen;
    *chosen = (amd_choice){0};
    bool taken[AMD_GPU_LIMIT] = {0};
    int result = 0;
    AUTO_FREE char *copy = xstrdup(list);
    char *rest;
    for (char *entry = strtok_r(copy, ", ", &rest); entry && result == 0;
         entry = strtok_r(NULL, ", ", &rest)) {
        int64_t place = find_entry(gpus, &candidates, entry);
        if (place < 0 || taken[place]) {
            result = error_set(error, ENODEV, "%s names %s: \"%s\"", origin,
                               place < 0 ? "an AMD GPU that is not here" : "a GPU twice", list);
        } else {
            taken[place] = true;
            ARRAY_PUSH(*chosen, candidates.items[place]);
        }
    }
    ARRAY_FREE(candidates);
    return result;
}

int amd_choose_gpus(const amd_gpus *gpus, const char *asked, amd_choice *chosen,
                    struct error *error)
{
    if (!gpus->items || (asked && strcasecmp(asked, "none") == 0))
        return 0;
    ARRAY_FOR_EACH(gpu, *gpus)
        ARRAY_PUSH(*chosen, gpu->index);
    if (asked)
        return strcasecmp(asked, "all") == 0 ? 0 : narrow(gpus, "--gpus", asked, chosen, error);

    const char *list = getenv("ROCR_VISIBLE_DEVICES");
    int result = list ? narrow(gpus, "ROCR_VISIBLE_DEVICES", list, chosen, error) : 0;
    /* The first of these that is set chooses from what is left. */
    static const char *const variables[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                                            "GPU_DEVICE_ORDINAL"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if ((list = getenv(variables[i])) && *list)
            return narrow(gpus, variables[i], list, chosen, error) ?: result;
    return result;
}
