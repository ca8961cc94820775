#include "source/cuda/plans.h"

#include "metric/gpu_passes.h"
#include "source/nvml/select.h"

#include <stdio.h>
#include <string.h>

/* "GPU-" or "MIG-", which CUDA's own UUIDs lack. */
#define UUID_PREFIX_LENGTH 4
/* Every chip has the same sets and metrics. */
#define ANY_CHIP "GH100"

int cuda_plan_counters(const char *chip, const char *list, struct gpu_plan *plan,
                       struct error *error)
{
    struct engine *engine = NULL;
    struct selection selection = {0};
    gpu_pass_counters counters = {0};
    if (list && equals(list, "none"))
        return error_set(error, ECANCELED, "--counters none was given");
    int result = gpu_engine_new(chip, list, &engine, &selection, error);
    if (result == 0)
        gpu_list_passes(engine, &selection, &counters);
    plan->counter_count = 0;
    ARRAY_FOR_EACH(counter, counters) {
        if (plan->counter_count == GPU_COUNTER_LIMIT || counter->pass == GPU_PASS_LIMIT) {
            result = error_set(error, E2BIG, "there is no room for %s", counter->name);
            break;
        }
        struct gpu_counter *planned = &plan->counters[plan->counter_count++];
        *planned = (struct gpu_counter){"", (uint8_t)counter->pass, (int8_t)counter->gate,
                                        counter->repeats, counter->stands_in};
        snprintf(planned->name, sizeof planned->name, "%s", counter->name);
    }
    if (result == 0 && !engine_model(engine))
        result = error_set(error, ENOENT, "the catalog does not know the chip %s", chip);
    ARRAY_FREE(counters);
    ARRAY_FREE(selection);
    engine_free(engine);
    return result;
}

bool cuda_is_watched(const char *gpus, const char *uuid)
{
    struct nvml_api api;
    if (!gpus || strcasecmp(gpus, "all") == 0 || !nvml_api_load(&api) || api.init() != NVML_OK)
        return true;
    nvml_devices devices = {0};
    nvml_select(&api, gpus, &devices);
    bool found = false;
    ARRAY_FOR_EACH(device, devices) {
        char known[GPU_NAME_SIZE] = "";
        api.uuid(*device, known, sizeof known);
        found |= strcasecmp(known + UUID_PREFIX_LENGTH, uuid) == 0;
    }
    ARRAY_FREE(devices);
    return found;
}

const char *cuda_claim_counters(const struct metric_request *request, struct pool *claimed)
{
    struct engine *engine = NULL;
    if (request->lists.count == 1 && equals(request->lists.items[0], "none"))
        return "none";
    if (!request->lists.count ||
        engine_new_installed(hardware_new("gpu", ANY_CHIP), &engine, NULL) < 0)
        return "";
    AUTO_TEXT struct text ours = {0};
    ARRAY_FOR_EACH(list, request->lists) {
        AUTO_FREE char *names = xstrdup(*list);
        for (char *rest = names, *name; (name = strsep(&rest, ", "));) {
            struct selection found = {0};
            /* The engine knows the kernel's events too. */
            if (gpu_is_raw_counter(name) ||
                (engine_select(engine, name, &found, NULL) == 0 && found.count &&
                 starts_with(found.items[0]->name, "gpu.")))
                text_printf(&ours, "%s%s", ours.length ? "," : "", pool_keep(claimed, name));
            ARRAY_FREE(found);
        }
    }
    engine_free(engine);
    return ours.length ? pool_keep(claimed, ours.bytes) : "";
}
