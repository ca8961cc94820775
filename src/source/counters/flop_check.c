#include "source/counters/flop_check.h"

#include "host/cpu.h"
#include "metric/evaluator.h"
#include "source/counters/counting.h"
#include "source/counters/known_work.h"

#include <sched.h>

/* About a quarter of a millisecond for each loop and counter. */
#define ROUNDS 200000

struct checker {
    struct engine *engine;
    struct flop_check *check;
    const char *pmu;
    ARRAY(const struct known_work *) kernels;
    double *flops; /* of each kernel */
};

/* Fills one column for every kernel. */
static void count_alone(struct checker *checker, struct count_column *column, struct count *counts,
                        size_t stride)
{
    struct selection selection = {0};
    engine_select_event(checker->engine, column->counter, &selection);
    struct plan *plan = plan_new(checker->engine, &selection);
    struct counting *counting = counting_open(plan, COUNT_THREAD, 0);
    /* After the anchor, if there is one. */
    size_t slots = plan->slots.count, slot = slots - 1;
    AUTO_FREE struct reading *readings = xcalloc(slots + 1, sizeof *readings);
    const char *failure = slots ? counting->columns[slot].failure : "no counter is free";
    column->failure = failure ? pool_keep(&checker->check->strings, failure) : NULL;
    for (size_t i = 0; !failure && i < checker->kernels.count; i++) {
        unsigned char sums[KNOWN_WORK_VECTOR_BYTES];
        counting_read(counting, readings);
        struct reading before = readings[slot];
        checker->flops[i] = known_work_run(checker->kernels.items[i], ROUNDS, sums);
        counting_read(counting, readings);
        counts[i * stride] = count_scale(reading_since(readings[slot], before));
    }
    counting_close(counting);
    plan_free(plan);
    ARRAY_FREE(selection);
}

static void judge(struct checker *checker, const char *metric, int precision,
                  const struct value *values)
{
    struct flop_check *check = checker->check;
    for (size_t i = 0; i < checker->kernels.count; i++) {
        const struct known_work *kernel = checker->kernels.items[i];
        if (values[i].status == STATUS_UNAVAILABLE) {
            ARRAY_PUSH(check->results, {checker->pmu, NULL, metric, 0, 0, FLOPS_NOT_COUNTED,
                                        pool_keep(&check->strings, values[i].reason)});
            return;
        }
        double expected = !precision || precision == kernel->precision ? checker->flops[i] : 0;
        bool agrees = fabs(values[i].number - expected) < FLOP_TOLERANCE * MAX(expected, ROUNDS);
        ARRAY_PUSH(check->results, {checker->pmu, kernel->name, metric, expected, values[i].number,
                                    agrees ? FLOPS_AGREE : FLOPS_DISAGREE, NULL});
    }
}

static void check_metric(struct checker *checker, const char *metric, int precision)
{
    struct selection selection = {0};
    if (engine_select(checker->engine, metric, &selection, NULL) < 0 || selection.count != 1) {
        ARRAY_FREE(selection);
        return;
    }
    struct plan *plan = plan_new(checker->engine, &selection);
    size_t rows = checker->kernels.count, columns = plan->slots.count;
    AUTO_FREE struct count *counts = xcalloc(rows * columns + 1, sizeof *counts);
    AUTO_FREE struct value *values = xcalloc(rows + 1, sizeof *values);
    for (size_t i = 0; i < columns; i++)
        count_alone(checker, &plan->columns.items[i], counts + i, columns);
    struct evaluator *evaluator =
        evaluator_new(checker->engine, &selection, plan->columns.items, columns);
    evaluate(evaluator, counts, rows, values);
    judge(checker, metric, precision, values);
    evaluator_free(evaluator);
    plan_free(plan);
    ARRAY_FREE(selection);
}

static void check_metrics(struct checker *checker)
{
    check_metric(checker, "cpu.flops.fp64", 64);
    check_metric(checker, "cpu.flops.fp32", 32);
    check_metric(checker, "cpu.flops.fp16", 16);
    check_metric(checker, "cpu.flops.total", 0);
}

static bool move_to(const char *pmu, const cpu_set_t *allowed)
{
    AUTO_TEXT struct text list = {0};
    bool shared;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    pmu_read_cpus(pmu, &list, &shared);
    for (int cpu = -1; (cpu = cpu_list_next(text_string(&list), cpu)) >= 0;)
        if (CPU_ISSET(cpu, allowed))
            CPU_SET(cpu, &cpus);
    return sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

void flop_check_run(struct engine *engine, struct flop_check *check)
{
    *check = (struct flop_check){0};
    const struct hardware *hardware = engine_hardware(engine);
    size_t count;
    const struct known_work *kernels = known_work_list(&count);
    AUTO_FREE double *flops = xcalloc(count, sizeof *flops);
    struct checker checker = {engine, check, .flops = flops};
    for (size_t i = 0; i < count; i++)
        if (known_work_can_run(&kernels[i]))
            ARRAY_PUSH(checker.kernels, &kernels[i]);
    cpu_set_t allowed;
    if (hardware_is_hybrid(hardware) && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        ARRAY_FOR_EACH(pmu, hardware->core_pmus.strings) {
            checker.pmu = pool_keep(&check->strings, *pmu);
            if (move_to(*pmu, &allowed))
                check_metrics(&checker);
        }
        sched_setaffinity(0, sizeof allowed, &allowed);
    } else {
        check_metrics(&checker);
    }
    ARRAY_FREE(checker.kernels);
}

void flop_check_free(struct flop_check *check)
{
    ARRAY_FREE(check->results);
    pool_free(&check->strings);
}
