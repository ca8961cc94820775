/* `doctor`'s check of exact counting, and of the hardware's counts against it. Both count the same
 * job in the way that a user would: this program, running its loops of known work. */
#include "analysis/analysis.h"
#include "cli/doctor.h"
#include "source/counters/flop_check.h"
#include "source/counters/known_work.h"

#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 2000000
/* The program does a little arithmetic of its own around the loops. */
#define OWN_FLOPS 1000

static const struct flop_metric {
    const char *name;
    int precision; /* 0: all */
} flop_metrics[] = {{"cpu.flops.total", 0}, {"cpu.flops.fp64", 64}, {"cpu.flops.fp32", 32}};

double doctor_run_loops(int precision)
{
    size_t count;
    const struct known_work *loops = known_work_list(&count);
    unsigned char sums[KNOWN_WORK_VECTOR_BYTES];
    double flops = 0;
    for (size_t i = 0; i < count; i++)
        if (known_work_can_run(&loops[i]) && (!precision || loops[i].precision == precision))
            flops += known_work_run(&loops[i], ROUNDS, sums);
    return flops;
}

static int remove_entry(const char *path, const struct stat *file UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

/* The report is empty if the run failed. */
static void record_loops(const char *option, struct report *report)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *folder = xasprintf("%s/flopsight-doctor-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!self || !mkdtemp(folder)) {
        report_init(report);
        report_warn(report, "cannot create %s", folder);
        return;
    }
    const char *arguments[] = {
        self, "run",    "--sampler=off", "--gpus=none", "--no-analyze", option, "-o", folder, "--",
        self, "doctor", "--loops",       NULL};
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&quiet, STDOUT_FILENO, STDERR_FILENO);
    pid_t child;
    if (posix_spawn(&child, self, &quiet, NULL, (char **)arguments, environ) == 0)
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&quiet);
    struct error error;
    if (analyze_run(folder, &(struct analysis_request){0}, report, &error) < 0)
        report_warn(report, "%s", error.message);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* NaN unless that source measured it. */
static double measured(const struct report *report, const char *name, bool by_exact)
{
    const struct cell *metric = report_find_metric(report, name);
    return metric && metric[METRIC_VALUE].present && metric[METRIC_SOURCE].present &&
                   equals(metric[METRIC_SOURCE].text, "exact") == by_exact &&
                   !(by_exact && metric[METRIC_METHOD].present)
               ? metric[METRIC_VALUE].number
               : NAN;
}

static bool judge_exact(struct doctor *doctor, const struct report *exact)
{
    static const char what[] = "Exact FLOP counts";
    for (size_t i = 0; i < COUNT_OF(flop_metrics); i++) {
        double counted = measured(exact, flop_metrics[i].name, true);
        if (isnan(counted)) {
            doctor_find(doctor, what, VERDICT_NO, "%s",
                        exact->warnings.count ? exact->warnings.items[0] : "the trial run failed");
            return false;
        }
        double expected = doctor_run_loops(flop_metrics[i].precision);
        if (counted < expected || counted > expected + OWN_FLOPS) {
            doctor_find(doctor, what, VERDICT_WRONG, "%s should be %.0f, but %.0f were counted",
                        flop_metrics[i].name, expected, counted);
            return false;
        }
    }
    doctor_find(doctor, what, VERDICT_YES,
                "--exact counts loops of known work rightly, with no PMU");
    return true;
}

static void judge_hardware(struct doctor *doctor, const char *metric, double expected)
{
    static const char what[] = "Counters against exact";
    struct report report;
    AUTO_FREE char *option = xasprintf("--counters=%s", metric);
    record_loops(option, &report);
    double counted = measured(&report, metric, false);
    if (!isnan(counted))
        doctor_find(
            doctor, what,
            fabs(counted - expected) < FLOP_TOLERANCE * expected ? VERDICT_YES : VERDICT_WRONG,
            "%s of one job is %.0f by the hardware and %.0f exactly", metric, counted, expected);
    report_free(&report);
}

void check_exact(struct doctor *doctor)
{
    struct report exact;
    record_loops("--exact", &exact);
    bool trusted = judge_exact(doctor, &exact);
    for (size_t i = 0; trusted && i < COUNT_OF(flop_metrics); i++)
        judge_hardware(doctor, flop_metrics[i].name, measured(&exact, flop_metrics[i].name, true));
    report_free(&exact);
}
