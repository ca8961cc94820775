/* The NVIDIA catalog against CUPTI's own knowledge of each chip. */
#include "unit.h"

#include "metric/evaluator.h"
#include "metric/gpu_passes.h"
#include "source/cuda/plans.h"

#include <cupti_profiler_host.h>
#include <string.h>

#define PARAMETERS(type, name, ...) type name = {.structSize = type##_STRUCT_SIZE, __VA_ARGS__}
#define EVERY_SET "fp64,fp32,fp16,int,highlevel,tensor"

/* 0 if the chip lacks one of the counters. */
static size_t passes_needed(const char *chip, const char **names, size_t count)
{
    PARAMETERS(CUpti_Profiler_Host_Initialize_Params, host, .pChipName = chip);
    assert_int_equal(cuptiProfilerHostInitialize(&host), CUPTI_SUCCESS);
    PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add, .pHostObject = host.pHostObject,
               .ppMetricNames = names, .numMetrics = count);
    if (cuptiProfilerHostConfigAddMetrics(&add) != CUPTI_SUCCESS)
        return 0;
    PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, size,
               .pHostObject = host.pHostObject);
    cuptiProfilerHostGetConfigImageSize(&size);
    AUTO_FREE uint8_t *image = xcalloc(size.configImageSize, 1);
    PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, get, .pHostObject = host.pHostObject,
               .configImageSize = size.configImageSize, .pConfigImage = image);
    cuptiProfilerHostGetConfigImage(&get);
    PARAMETERS(CUpti_Profiler_Host_GetNumOfPasses_Params, passes,
               .configImageSize = size.configImageSize, .pConfigImage = image);
    cuptiProfilerHostGetNumOfPasses(&passes);
    PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, end, .pHostObject = host.pHostObject);
    cuptiProfilerHostDeinitialize(&end);
    return passes.numOfPasses;
}

static int count_bad_passes(const char *chip, const struct gpu_plan *plan)
{
    int bad = 0;
    for (uint32_t first = 0, count; first < plan->counter_count; first += count) {
        const char *names[GPU_COUNTER_LIMIT];
        for (count = 0; first + count < plan->counter_count &&
                        plan->counters[first + count].pass == plan->counters[first].pass;
             count++)
            names[count] = plan->counters[first + count].name;
        size_t passes = passes_needed(chip, names, count);
        if (passes != 1)
            print_error("%s: the pass with %s takes %zu\n", chip, names[0], passes);
        bad += passes != 1;
    }
    return bad;
}

static void assert_sets_can_be_computed(const char *chip, const struct gpu_plan *plan)
{
    struct engine *engine = NULL;
    struct selection selection = {0};
    struct count_column columns[GPU_COUNTER_LIMIT];
    struct count counts[GPU_COUNTER_LIMIT];
    assert_int_equal(gpu_engine_new(chip, EVERY_SET, &engine, &selection, NULL), 0);
    for (uint32_t i = 0; i < plan->counter_count; i++) {
        int gate = (int)plan->counters[i].gate;
        assert_true(gate == GPU_NO_GATE || plan->counters[gate].pass == 0);
        columns[i] = (struct count_column){plan->counters[i].name, 0, NULL};
        counts[i] = count_exact(1);
    }
    struct evaluator *evaluator = evaluator_new(engine, &selection, columns, plan->counter_count);
    AUTO_FREE struct value *values = xcalloc(selection.count, sizeof *values);
    evaluate(evaluator, counts, 1, values);
    for (size_t i = 0; i < selection.count; i++)
        if (values[i].status != STATUS_MEASURED)
            fail_msg("%s: %s: %s", chip, selection.items[i]->name, values[i].reason);
    evaluator_free(evaluator);
    ARRAY_FREE(selection);
    engine_free(engine);
}

/* Names that end in B are Tegra's. */
static bool is_ampere_to_blackwell(const char *chip)
{
    return !ends_with(chip, "B") && (starts_with(chip, "GA") || starts_with(chip, "AD") ||
                                     starts_with(chip, "GH") || starts_with(chip, "GB"));
}

TEST(every_pass_of_every_chip_takes_one_pass)
{
    PARAMETERS(CUpti_Profiler_Host_GetSupportedChips_Params, chips);
    assert_int_equal(cuptiProfilerHostGetSupportedChips(&chips), CUPTI_SUCCESS);
    int checked = 0, bad = 0;
    for (size_t i = 0; i < chips.numChips; i++) {
        const char *chip = chips.ppChipNames[i];
        struct gpu_plan plan;
        struct error error;
        if (!is_ampere_to_blackwell(chip))
            continue;
        if (cuda_plan_counters(chip, EVERY_SET, &plan, &error) < 0)
            fail_msg("%s: %s", chip, error.message);
        bad += count_bad_passes(chip, &plan);
        assert_sets_can_be_computed(chip, &plan);
        checked++;
    }
    assert_int_equal(bad, 0);
    assert_true(checked >= 12);
}

TEST(the_check_can_fail)
{
    const char *names[] = {"sm__ops_path_tensor_src_fp16.sum", "sm__no_such_counter.sum"};
    assert_int_equal(passes_needed("GH100", names, 1), 2);
    assert_int_equal(passes_needed("GH100", names + 1, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_pass_of_every_chip_takes_one_pass),
                                       cmocka_unit_test(the_check_can_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
