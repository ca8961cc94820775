/* `doctor`'s checks of sampling and of the CPU's counters. */
#include "base/file.h"
#include "cli/doctor.h"
#include "source/counters/counting.h"
#include "source/counters/flop_check.h"

#include <unistd.h>

static void check_list(struct doctor *doctor, const char *what, const char *list,
                       enum counting_scope scope, const char *gives)
{
    struct error refusal;
    bool user_mode_only = false;
    if (counting_check(doctor->engine, list, scope, &user_mode_only, &refusal) < 0)
        doctor_find(doctor, what, VERDICT_NO, "%s", refusal.message);
    else
        doctor_find(doctor, what, VERDICT_YES, "%s%s", gives,
                    user_mode_only ? ", in user mode only" : "");
}

void check_sampling(struct doctor *doctor)
{
    check_list(doctor, "Stacks by perf events", "cpu-clock", COUNT_JOB,
               "of any program, static ones too");
    check_list(doctor, "Stacks in the kernel", "cpu-clock:k", COUNT_JOB,
               "system time is charged to its callers");
    AUTO_FREE char *agent = installed_path("lib/flopsight/libflopsight-timer.so");
    if (access(agent, R_OK) == 0)
        doctor_find(doctor, "Stacks by timers", VERDICT_YES,
                    "used automatically wherever perf events are refused");
    else
        doctor_find(doctor, "Stacks by timers", VERDICT_NO,
                    "%s is missing; install flopsight again", agent);
}

void check_counters(struct doctor *doctor)
{
    const char *model = engine_model(doctor->engine), *id = engine_hardware(doctor->engine)->id;
    if (model)
        doctor_find(doctor, "CPU in the catalog", VERDICT_YES, "%s (%s)", model, id);
    else
        doctor_find(doctor, "CPU in the catalog", VERDICT_NO,
                    "%s has only the kernel's generic events", id);
    check_list(doctor, "Software counters", "task-clock,page-faults", COUNT_JOB,
               "--counters software");
    check_list(doctor, "Hardware counters", "instructions,cycles", COUNT_JOB,
               "instructions and cycles are counted by default");
    check_list(doctor, "Counters of whole CPUs", "cpu-clock", COUNT_CPU,
               "other users' work included");
    double watchdog = 0;
    if (engine_hardware(doctor->engine)->core_pmus.strings.count &&
        hardware_get_constant(engine_hardware(doctor->engine), "nmi_watchdog", &watchdog) &&
        watchdog != 0)
        doctor_find(doctor, "Every counter free", VERDICT_NO,
                    "the NMI watchdog holds one; as root, run: sysctl kernel.nmi_watchdog=0");
}

static void judge_metric(struct doctor *doctor, const struct flop_check *check, const char *metric)
{
    size_t agreed = 0, others = 0;
    ARRAY_FOR_EACH(result, check->results) {
        if (!equals(result->metric, metric))
            continue;
        AUTO_FREE char *where = result->pmu ? xasprintf("on %s, ", result->pmu) : xstrdup("");
        agreed += result->verdict == FLOPS_AGREE;
        others += result->verdict != FLOPS_AGREE;
        if (result->verdict == FLOPS_NOT_COUNTED)
            doctor_find(doctor, metric, VERDICT_NO, "%s%s", where, result->reason);
        if (result->verdict == FLOPS_DISAGREE)
            doctor_find(doctor, metric, VERDICT_WRONG,
                        "%sa loop of %s does %.0f, but %.0f were counted", where, result->kernel,
                        result->expected, result->counted);
    }
    if (agreed)
        doctor_find(doctor, metric, VERDICT_YES, "within %.0f%% on %zu %sloops of known work",
                    FLOP_TOLERANCE * 100, agreed, others ? "other " : "");
}

void check_flop_counters(struct doctor *doctor)
{
    struct flop_check check = {0};
    struct pool metrics = {0};
    flop_check_run(doctor->engine, &check);
    ARRAY_FOR_EACH(result, check.results)
        pool_add(&metrics, result->metric);
    ARRAY_FOR_EACH(metric, metrics.strings)
        judge_metric(doctor, &check, *metric);
    pool_free(&metrics);
    flop_check_free(&check);
}
