/* Drives the sampling logic with launches, on a clock of its own and with an H100's costs. */
#include "unit.h"

#include "agent/cuda/sampling/policy.h"
#include "base/clock.h"

#include <stdio.h>

enum { SURVEY, BF16, TF32, VECTOR, PASSES };

static const struct gpu_plan plan = {PASSES,
                                     {{"tensor cycles", SURVEY, GPU_NO_GATE, false, false},
                                      {"bf16", BF16, 0, true, false},
                                      {"tf32", TF32, 0, true, false},
                                      {"sm__sass_ffma", VECTOR, GPU_NO_GATE, true, false}}};

struct launch {
    unsigned kernel, blocks, threads, ns, matrix;
    uint32_t argument;
    bool waits;
};

static struct simulation {
    struct shapes shapes;
    struct policy policy;
    int64_t now, cost;
    unsigned changes, blocked_waiters;
} run;

static int begin(void **state UNUSED)
{
    run = (struct simulation){0};
    policy_start(&run.policy, &plan, false, 0);
    return 0;
}

static int end(void **state UNUSED)
{
    shapes_free(&run.shapes);
    return 0;
}

static void measure(struct shape *shape, struct choice choice, const struct launch *launch)
{
    bool changes = choice.pass != run.policy.pass;
    int64_t cost = changes ? 170 * MILLISECOND : 2 * MILLISECOND;
    if (changes)
        policy_changed_pass(&run.policy, choice.pass, run.now);
    run.changes += changes;
    run.blocked_waiters += launch->waits && choice.pass == VECTOR;
    const double counts[PASSES] = {launch->matrix * launch->ns, launch->matrix * launch->blocks, 0,
                                   launch->blocks + launch->argument % 2};
    policy_sampled(&run.policy, shape, choice, run.now);
    policy_learn(&run.policy, shape, choice.pass, &counts[choice.pass]);
    policy_charge(&run.policy, choice.need, cost);
    run.now += cost;
    run.cost += cost;
}

static struct shape *launch(struct launch launch)
{
    char name[16];
    snprintf(name, sizeof name, "k%u", launch.kernel);
    struct arguments arguments = {12, {(uint32_t)run.now, 0x7f12, launch.argument}};
    struct shape *shape = shapes_find(
        &run.shapes, shapes_function(&run.shapes, name),
        &(struct gpu_geometry){{launch.blocks, 1, 1}, {launch.threads, 1, 1}}, &arguments);
    policy_count(&run.policy, shape);
    struct choice choice = policy_choose(&run.policy, shape, run.now);
    int64_t took = launch.ns;
    if (choice.action == MEASURE)
        measure(shape, choice, &launch);
    if (choice.action == LEAVE_ALONE) {
        policy_left_alone(shape);
    } else {
        took = launch.waits ? policy_patience(shape) : took;
        policy_held(&run.policy, shape, !launch.waits, took);
    }
    shape_add_run(shape, took);
    run.now += took;
    return shape;
}

static size_t read_recorded_step(struct launch *launches, size_t room)
{
    FILE *file = fopen(SOURCE_DIR "/tests/unit/sampling/transformer_step.txt", "r");
    size_t count = 0;
    for (char line[128]; count < room && fgets(line, sizeof line, file);) {
        unsigned fields[5];
        char *at = line;
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = (unsigned)strtoul(at, &at, 10);
        if (line[0] != '#')
            launches[count++] =
                (struct launch){fields[0], fields[1], fields[2], fields[3], .matrix = fields[4]};
    }
    fclose(file);
    return count;
}

TEST(a_transformer_is_covered_in_a_few_steps_and_then_costs_little)
{
    static struct launch step[1000];
    size_t count = read_recorded_step(step, COUNT_OF(step));
    assert_true(count > 300);
    for (size_t i = 0; i < 30 * count; i++)
        launch(step[i % count]);
    /* Three passes, two of them twice since the backward half comes late. */
    assert_in_range(run.changes, 3, 5);
    double all = 0, covered = 0;
    for (size_t i = 0; i < count; i++) {
        const struct shape *shape = launch(step[i]);
        all += step[i].ns;
        if (shape->passes[VECTOR].learnt && shape->passes[step[i].matrix ? BF16 : SURVEY].learnt)
            covered += step[i].ns;
    }
    assert_true(covered > 0.999 * all);

    int64_t settled = run.now, first_cost = run.cost;
    for (size_t i = 0; run.now < 200 * SECOND; i = i + 1 < count ? i + 1 : 0)
        launch(step[i]);
    assert_true(run.changes > 5);
    assert_true(run.cost - first_cost < (run.now - settled) * 3 / 1000);
}

TEST(a_waiting_kernel_is_never_blocked_on_and_is_held_once)
{
    for (int i = 0; i < 20; i++)
        launch((struct launch){1, 100, 128, .ns = 1000});
    assert_int_equal(run.policy.pass, VECTOR);
    int64_t before = run.now;
    for (int i = 0; i < 1000; i++)
        launch((struct launch){2, 1, 1, 1000, .waits = i > 0});
    assert_int_equal(run.blocked_waiters, 0);
    assert_true(run.now - before < 400 * MILLISECOND);
}

TEST(sizes_are_told_apart_and_step_numbers_are_not)
{
    for (uint32_t i = 0; i < 1000; i++)
        launch((struct launch){1, 132, 384, 1000, .argument = 1024 << i % 3});
    assert_int_equal(run.shapes.all.count, 3);
    for (uint32_t i = 0; i < 1000; i++)
        launch((struct launch){2, 132, 384, 1000, .argument = 2 * i});
    assert_int_equal(run.shapes.all.count, 3 + VARIANT_LIMIT + 1);
}

TEST(samples_that_disagree_bring_more)
{
    struct shape *steady = NULL, *varying = NULL;
    for (uint32_t i = 0; i < 2000; i++) {
        steady = launch((struct launch){1, 100, 128, 50000, .argument = 0});
        varying = launch((struct launch){2, 100, 128, 50000, .argument = i});
    }
    assert_true(varying->varies && !steady->varies);
    assert_true(varying->passes[VECTOR].taken >= 32 && steady->passes[VECTOR].taken < 10);
}

TEST(tensor_work_is_found_after_the_budget_has_gone)
{
    policy_charge(&run.policy, NEED_FIRST, 4500 * MILLISECOND);
    struct shape *product = NULL;
    for (int i = 0; i < 20; i++)
        product = launch((struct launch){1, 132, 384, 50000, .matrix = 1});
    assert_true(product->passes[BF16].learnt && !product->passes[VECTOR].taken);
}

TEST(endless_geometries_take_bounded_memory_and_time)
{
    for (unsigned i = 1; i < 200000; i++)
        launch((struct launch){i % 7, i, 128, .ns = 10000});
    assert_true(run.shapes.all.count <= GPU_SHAPE_LIMIT);
    assert_true(run.cost < 6 * SECOND + run.now / 50);
    uint64_t launches = 0;
    ARRAY_FOR_EACH(shape, run.shapes.all)
        launches += (*shape)->timed.count;
    assert_int_equal(launches, 199999);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, begin, end)
    const struct CMUnitTest tests[] = {
        CASE(a_transformer_is_covered_in_a_few_steps_and_then_costs_little),
        CASE(a_waiting_kernel_is_never_blocked_on_and_is_held_once),
        CASE(sizes_are_told_apart_and_step_numbers_are_not),
        CASE(samples_that_disagree_bring_more),
        CASE(tensor_work_is_found_after_the_budget_has_gone),
        CASE(endless_geometries_take_bounded_memory_and_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
