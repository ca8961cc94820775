#include "source/amd/setup.h"

#include "base/text.h"
#include "channel/amd_ledger.h"

#include <dlfcn.h>
#include <string.h>

/* An engine for a GPU knows the kernel's events too, which are not for it to count. */
static bool is_for_gpu(struct engine *engine, const struct selection *selection)
{
    struct plan *plan = plan_new(engine, selection);
    bool on_gpu =
        plan->slots.count || (selection->count && starts_with(selection->items[0]->name, "gpu."));
    ARRAY_FOR_EACH(slot, plan->slots)
        on_gpu &= !slot->pmu;
    plan_free(plan);
    return on_gpu;
}

bool amd_chip_knows(const struct amd_chip *chip, const char *name)
{
    struct selection trial = {0};
    bool ours =
        engine_select(chip->engine, name, &trial, NULL) == 0 && is_for_gpu(chip->engine, &trial);
    ARRAY_FREE(trial);
    return ours;
}

static bool claim(struct amd_setup *setup, struct amd_chip *chip, const char *name)
{
    bool ours = amd_chip_knows(chip, name);
    if (ours) {
        engine_select(chip->engine, name, &chip->selection, NULL);
        pool_add(&setup->claimed, name);
    }
    return ours;
}

static void select_metrics(struct amd_setup *setup, struct amd_chip *chip,
                           const struct metric_request *request)
{
    ARRAY_FOR_EACH(list, request->lists) {
        AUTO_FREE char *copy = xstrdup(*list);
        char *rest;
        for (char *name = strtok_r(copy, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
            if (claim(setup, chip, name))
                text_printf(&chip->label, "%s%s", chip->label.length ? "+" : "", name);
    }
    if (!chip->label.length && claim(setup, chip, "default"))
        text_append(&chip->label, "default");
    ARRAY_FOR_EACH(definition, request->definitions) {
        AUTO_FREE char *name = xstrndup(*definition, strcspn(*definition, "= "));
        claim(setup, chip, name);
    }
}

static void plan_chip(struct amd_setup *setup, struct amd_chip *chip,
                      const struct metric_request *request)
{
    struct error *why_not = &chip->why_not;
    if (request->lists.count == 1 && equals(request->lists.items[0], "none")) {
        error_describe(why_not, 0, "--counters none was given");
        return;
    }
    if (engine_new_installed(hardware_new("gpu", chip->name), &chip->engine, why_not) < 0 ||
        engine_apply_request(chip->engine, request, NULL, why_not) < 0)
        return;
    if (!engine_model(chip->engine)) {
        error_describe(why_not, 0, "the catalog has no counters for %s", chip->name);
        return;
    }
    select_metrics(setup, chip, request);
    chip->plan = plan_new(chip->engine, &chip->selection);
    if (!chip->plan->slots.count || chip->plan->slots.count > AMD_COUNTER_LIMIT) {
        error_describe(why_not, 0, "what was asked for needs %zu of %s's counters, not 1 to %d",
                       chip->plan->slots.count, chip->name, AMD_COUNTER_LIMIT);
        plan_free(TAKE(chip->plan));
    }
}

const struct amd_chip *amd_setup_chip(const struct amd_setup *setup, const struct amd_gpu *gpu)
{
    ARRAY_FOR_EACH(chip, setup->chips)
        if (equals(chip->name, gpu->chip))
            return chip;
    return NULL;
}

void amd_setup_prepare(struct amd_setup *setup, struct metric_request *request)
{
    *setup = (struct amd_setup){0};
    amd_find_gpus(&setup->gpus);
    ARRAY_FOR_EACH(gpu, setup->gpus)
        if (!amd_setup_chip(setup, gpu))
            plan_chip(setup, ARRAY_PUSH(setup->chips, {.name = gpu->chip}), request);
    request->claimed = &setup->claimed;
}

void amd_setup_free(struct amd_setup *setup)
{
    ARRAY_FOR_EACH(chip, setup->chips) {
        plan_free(chip->plan);
        ARRAY_FREE(chip->selection);
        text_free(&chip->label);
        engine_free(chip->engine);
    }
    ARRAY_FREE(setup->chips);
    ARRAY_FREE(setup->gpus);
    pool_free(&setup->claimed);
}

bool amd_sdk_is_installed(void)
{
    const char *name = getenv("ROCPROFILER_REGISTER_LIBRARY");
    /* This searches without loading, and leaves an error only if the search fails. */
    dlerror();
    return dlopen(name && *name ? name : "librocprofiler-sdk.so", RTLD_LAZY | RTLD_NOLOAD) ||
           !dlerror();
}
