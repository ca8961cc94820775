#include "source/job_counters/job_counters.h"

#include "host/pmu.h"

static bool has_core_pmu(void)
{
    struct pool names = {0};
    bool found = false;
    pmu_list(&names);
    ARRAY_FOR_EACH(name, names.strings)
        found = found || pmu_is_core(*name);
    pool_free(&names);
    return found;
}

/* The sampler's event is one more of cycles, which has no fixed counter left to take. */
static bool is_full(const struct counter_setup *setup)
{
    struct selection with_sampler = {0};
    ARRAY_FOR_EACH(metric, setup->selection)
        ARRAY_PUSH(with_sampler, *metric);
    engine_select_event(setup->engine, "cycles:u", &with_sampler);
    struct plan *plan = plan_new(setup->engine, &with_sampler);
    bool full = plan->turns > 1;
    plan_free(plan);
    ARRAY_FREE(with_sampler);
    return full;
}

int counter_setup_prepare(struct counter_setup *setup, const struct metric_request *request,
                          struct source_options *options, struct error *error)
{
    *setup = (struct counter_setup){0};
    options->counters = setup;
    bool asked = !metric_request_is_empty(request);
    if (request->lists.count == 1 && equals(request->lists.items[0], "none")) {
        error_describe(&setup->why_not, 0, "--counters none was given");
        return 0;
    }
    /* Most virtual machines, where the catalog would be loaded for nothing. */
    if (!asked && !has_core_pmu()) {
        error_describe(&setup->why_not, 0, "this machine has no hardware counters (no PMU)");
        return 0;
    }
    /* A missing catalog is no reason to stop a job that asked for nothing from it. */
    int result = engine_new_installed(hardware_of_this_machine(), &setup->engine,
                                      asked ? error : &setup->why_not);
    if (result < 0)
        return asked ? result : 0;
    setup->includes_default = !request->lists.count;
    if (setup->includes_default)
        result = engine_select(setup->engine, "default", &setup->selection, error);
    if (result == 0)
        result = engine_apply_request(setup->engine, request, &setup->selection, error);
    if (result == 0) {
        setup->plan = plan_new(setup->engine, &setup->selection);
        options->pmu_is_full = setup->plan->turns > 1 || is_full(setup);
    }
    return result;
}

void counter_setup_free(struct counter_setup *setup)
{
    plan_free(setup->plan);
    ARRAY_FREE(setup->selection);
    engine_free(setup->engine);
}
