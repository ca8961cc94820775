#include <flopsight/flopsight.h>

#include <math.h>
#include <stdio.h>

int main(void)
{
    struct flopsight_engine *engine;
    struct flopsight_evaluator *evaluator;
    struct flopsight_error error;
    const struct flopsight_metric *found;
    if (flopsight_open("{\"id\": \"AuthenticAMD-23-1-1\"}", &engine, NULL) < 0)
        return 1;
    puts(flopsight_model(engine));
    if (flopsight_define(engine, &(struct flopsight_metric){.name = "a", .expression = "a + 1"},
                         &error) < 0)
        puts(error.message);
    if (flopsight_describe(engine, "a", &found, &error) < 0)
        puts(error.message);
    if (flopsight_describe(engine, "cpu.flops.fp64", &found, NULL) == 0)
        printf("%s %s\n", found->unit, found->counters[0]);

    const struct flopsight_metric override = {.name = "cpu.flops.fp32", .expression = "mine / 2"};
    const char *counters[] = {"FP_RET_SSE_AVX_OPS.DP_FLOPS", "mine"};
    if (flopsight_define(engine, &override, NULL) < 0 ||
        flopsight_evaluator_new(engine, "cpu.flops.fp64,cpu.flops.total", counters, 2, &evaluator,
                                NULL) < 0)
        return 1;
    size_t count;
    const struct flopsight_value *values =
        flopsight_evaluate(evaluator, (double[]){6, 2, 3, NAN}, 2, &count);
    printf("%g %g %g %g\n", values[0].value, values[1].value, values[count].value,
           values[count + 1].value);
    flopsight_evaluator_free(evaluator);
    flopsight_close(engine);
    return 0;
}
