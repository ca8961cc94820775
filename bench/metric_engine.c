/* Times the metric engine: metric_engine CATALOG [PERF_FOLDER] */
#include "base/clock.h"
#include "metric/evaluator.h"
#include "metric/plan.h"

#include <stdio.h>

enum { REPEATS = 51, CPUS = 256, METRICS = 300 };

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void print_times(const char *what, int64_t times[REPEATS])
{
    double first = to_seconds(times[0]);
    qsort(times, REPEATS, sizeof *times, compare_times);
    printf("%-58s first %.2f ms, median %.2f ms\n", what, 1e3 * first,
           1e3 * to_seconds(times[REPEATS / 2]));
}

static struct engine *open_engine(const char *catalog, const char *id)
{
    struct engine *engine;
    struct error error;
    if (engine_new(id ? hardware_new("cpu", id) : hardware_of_this_machine(), catalog, &engine,
                   &error) < 0) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
    return engine;
}

static void time_loading(const char *catalog, const char *id)
{
    int64_t times[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        int64_t start = clock_now();
        struct engine *engine = open_engine(catalog, id);
        struct selection metrics = {0};
        engine_select(engine, "default", &metrics, NULL);
        struct plan *plan = plan_new(engine, &metrics);
        times[i] = clock_now() - start;
        plan_free(plan);
        ARRAY_FREE(metrics);
        engine_free(engine);
    }
    AUTO_FREE char *what = xasprintf("load, select and plan for %s", id ? id : "this machine");
    print_times(what, times);
}

static void time_evaluation(const char *catalog, const char *folder)
{
    struct engine *engine = open_engine(catalog, "GenuineIntel-6-8F-8");
    struct selection all = {0}, metrics = {0};
    if (folder)
        engine_load(engine, folder, NULL);
    engine_select_all(engine, &all);
    /* Every name becomes a column, so that no metric is spared as unavailable. */
    struct pool names = {0};
    for (size_t i = 0; i < METRICS; i++)
        ARRAY_PUSH(metrics, all.items[all.count - 1 - i % all.count]);
    ARRAY_FOR_EACH(metric, all) {
        ARRAY_FOR_EACH(term, (*metric)->expression.terms) {
            if (term->operation == OP_NAME)
                pool_add(&names, term->name);
            if (term->operation == OP_CONSTANT)
                hardware_set_constant(engine_hardware(engine), term->name, 2);
        }
    }
    size_t width = names.strings.count, available = 0;
    AUTO_FREE struct count_column *columns = xcalloc(width + 1, sizeof *columns);
    AUTO_FREE struct count *counts = xcalloc(width * CPUS + 1, sizeof *counts);
    AUTO_FREE struct value *values = xcalloc((size_t)METRICS * CPUS, sizeof *values);
    for (size_t i = 0; i < width; i++)
        columns[i].counter = names.strings.items[i];
    for (size_t i = 0; i < width * CPUS; i++)
        counts[i] = (struct count){(double)(i * 7919 % 100003 + 1), i % 2 ? 1 : 0.5, 1};
    struct evaluator *evaluator = evaluator_new(engine, &metrics, columns, width);
    int64_t times[REPEATS];
    for (int i = 0; i < REPEATS; i++) {
        int64_t start = clock_now();
        evaluate(evaluator, counts, CPUS, values);
        times[i] = clock_now() - start;
    }
    for (size_t i = 0; i < METRICS; i++)
        available += values[i].status != STATUS_UNAVAILABLE;
    AUTO_FREE char *what =
        xasprintf("%d metrics (%zu with values) for %d CPUs", METRICS, available, CPUS);
    print_times(what, times);
    evaluator_free(evaluator);
    pool_free(&names);
    ARRAY_FREE(all);
    ARRAY_FREE(metrics);
    engine_free(engine);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    time_loading(argv[1], NULL);
    time_loading(argv[1], "GenuineIntel-6-8F-8");
    time_loading(argv[1], "GenuineIntel-6-AA-4");
    time_evaluation(argv[1], argv[2]);
    return 0;
}
