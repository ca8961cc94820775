/* The first process of an arm64 guest whose emulated PMU counts instructions exactly. */
#include "base/file.h"
#include "expect.h"
#include "metric/evaluator.h"
#include "source/counters/counting.h"
#include "source/counters/flop_check.h"
#include "source/counters/known_work.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A round of known work is three instructions. Scaling assumes a steady rate, so the loop must be
 * long beside the exec before it. */
#define ROUNDS 160000000
#define INSTRUCTIONS (3.0 * ROUNDS)

static void work(void)
{
    size_t count;
    unsigned char sums[KNOWN_WORK_VECTOR_BYTES];
    known_work_run(known_work_list(&count), ROUNDS, sums);
}

static void run_children(int count)
{
    for (int i = 0; i < count; i++) {
        if (fork() == 0)
            _exit(execl("/init", "init", "work", NULL));
        wait(NULL);
    }
}

/* Every event in the list counts instructions. */
static void check_count(struct engine *engine, const char *what, const char *list,
                        enum counting_scope scope, enum status status)
{
    struct selection metrics = {0};
    expect(engine_select(engine, list, &metrics, NULL) == 0, "the events are known");
    struct plan *plan = plan_new(engine, &metrics);
    struct counting *counting = counting_open(plan, scope, 0);
    int loops = scope == COUNT_JOB ? 2 : 1;
    scope == COUNT_JOB ? run_children(loops) : work();
    struct reading readings[32] = {0};
    struct count counts[COUNT_OF(readings)];
    struct value values[COUNT_OF(readings)];
    counting_read(counting, readings);
    for (size_t i = 0; i < plan->slots.count; i++)
        counts[i] = count_scale(readings[i]);
    struct evaluator *evaluator =
        evaluator_new(engine, &metrics, counting->columns, plan->slots.count);
    evaluate(evaluator, counts, 1, values);
    double worst = 0, coverage = 1;
    for (size_t i = 0; i < metrics.count; i++) {
        double error = fabs(values[i].number / (loops * INSTRUCTIONS) - 1);
        worst = MAX(worst, values[i].status == status ? error : INFINITY);
        coverage = MIN(coverage, values[i].coverage);
    }
    AUTO_FREE char *line =
        xasprintf("%s: %zu events in %u groups, coverage %.0f%%, worst error %.4f%%", what,
                  metrics.count, plan->turns, 100 * coverage, 100 * worst);
    expect(worst < (status == STATUS_MEASURED ? 0.001 : 0.01), line);
    evaluator_free(evaluator);
    counting_close(counting);
    plan_free(plan);
    ARRAY_FREE(metrics);
}

static void check_refusal(struct engine *engine)
{
    struct error error = {""};
    expect(seteuid(1000) == 0, "privileges are dropped");
    counting_check(engine, "cpu.ipc", COUNT_JOB, NULL, &error);
    expect(strstr(error.message, "paranoid is 3") && strstr(error.message, "paranoid=2"),
           error.message);
    expect(seteuid(0) == 0, "privileges are back");
    FILE *setting = fopen("/proc/sys/kernel/perf_event_paranoid", "w");
    expect(setting && fputs("2", setting) >= 0 && fclose(setting) == 0 && seteuid(1000) == 0,
           "the advice is followed");
    bool user_mode_only = false;
    expect(counting_check(engine, "cpu.ipc", COUNT_JOB, &user_mode_only, NULL) == 0 &&
               user_mode_only,
           "then user mode is counted");
    counting_check(engine, "context-switches", COUNT_JOB, NULL, &error);
    expect(strstr(error.message, "paranoid=1"), error.message);
    expect(seteuid(0) == 0, "privileges are back");
}

/* This formula is right only for the loops of one operation in a round. */
static void check_wrong_formula(struct engine *engine)
{
    engine_define(engine, "cpu.flops.total=instructions:u / 3", NULL);
    struct flop_check check;
    flop_check_run(engine, &check);
    int agree = 0, disagree = 0, uncounted = 0;
    ARRAY_FOR_EACH(result, check.results) {
        bool scalar = result->kernel && strstr(result->kernel, "scalar");
        agree += scalar && result->verdict == FLOPS_AGREE;
        disagree += !scalar && result->verdict == FLOPS_DISAGREE;
        uncounted += result->verdict == FLOPS_NOT_COUNTED;
    }
    expect(agree == 2 && disagree == 4 && uncounted == 3, "a wrong FLOP formula is caught");
    flop_check_free(&check);
}

int main(int argc, char **argv UNUSED)
{
    if (argc > 1) {
        work();
        return 0;
    }
    struct engine *engine;
    if (!guest_begin() ||
        engine_new(hardware_of_this_machine(), "/" CATALOG_FOLDER, &engine, NULL) < 0)
        return 1;
    expect(engine_model(engine) && equals(engine_model(engine), "Arm Neoverse N1"),
           "the CPU is known");
    /* Spellings of one event that the planner takes for twelve. */
    AUTO_TEXT struct text many = {0};
    for (int i = 0; i < 12; i++)
        text_printf(&many, "cpu/event=8,name=copy%d/u,", i);
    check_count(engine, "thread", "instructions:u,r08:u,inst_retired:u", COUNT_THREAD,
                STATUS_MEASURED);
    check_count(engine, "children", "instructions:u", COUNT_JOB, STATUS_MEASURED);
    check_count(engine, "CPU", "instructions:u", COUNT_CPU, STATUS_MEASURED);
    check_count(engine, "multiplexed thread", text_string(&many), COUNT_THREAD, STATUS_ESTIMATED);
    check_count(engine, "multiplexed children", text_string(&many), COUNT_JOB, STATUS_ESTIMATED);
    check_refusal(engine);
    check_wrong_formula(engine);
    engine_free(engine);
    return guest_end();
}
