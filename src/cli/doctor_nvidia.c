/* `doctor`'s check of an NVIDIA GPU: records kernels of known work as `run` would any job. */
#include "analysis/analysis.h"
#include "base/file.h"
#include "cli/doctor.h"
#include "cli/known_gpu_work/known_gpu_work.h"
#include "source/cuda/cuda.h"

#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KERNELS_CHECK "GPU kernels"
#define TOLERANCE 0.001

static int record_known_work(char *folder, struct error *error)
{
    AUTO_FREE char *program = installed_path(KNOWN_GPU_WORK_PROGRAM);
    AUTO_FREE char *command = installed_path("bin/flopsight");
    AUTO_FREE char *log = xasprintf("%s.log", folder);
    char *words[] = {command,
                     (char *)"run",
                     (char *)"--no-analyze",
                     (char *)"--sampler=off",
                     (char *)"--dir",
                     folder,
                     program,
                     NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT | O_EXCL,
                                     0600);
    pid_t child;
    int status = -1;
    if (posix_spawn(&child, command, &actions, NULL, words, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    AUTO_TEXT struct text said = {0};
    file_read(log, MIB, &said, NULL);
    unlink(log);
    const char *message = said.length ? said.bytes : "it did not start";
    return status == 0 ? 0
                       : error_set(error, EIO, "a test program failed: %.*s",
                                   (int)strcspn(message, "\n"), message);
}

static void remove_folder(const char *path)
{
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    rmdir(path);
}

static void refuse(struct doctor *doctor, const char *what, const struct cell *metric)
{
    const char *fix = metric[METRIC_FIX].present ? metric[METRIC_FIX].text : NULL;
    doctor_find(doctor, what, VERDICT_NO, "%s%s%s", metric[METRIC_REASON].text, fix ? "; " : "",
                fix ?: "");
}

static void judge(struct doctor *doctor, const struct report *report)
{
    static const struct {
        const char *metric;
        double flops;
    } known[] = {{"gpu.flops.fp64", KNOWN_VECTOR_FLOPS},
                 {"gpu.flops.fp32", KNOWN_VECTOR_FLOPS},
                 {"gpu.flops.bf16", KNOWN_TENSOR_FLOPS}};
    const struct cell *total = report_find_metric(report, "gpu.flops.total");
    const struct cell *launches = report_find_metric(report, "gpu.launches");
    if (!launches) {
        refuse(doctor, KERNELS_CHECK, total);
        return;
    }
    double traced = launches[METRIC_VALUE].number;
    int made = KNOWN_LAUNCHES * COUNT_OF(known);
    doctor_find(doctor, KERNELS_CHECK, traced == made ? VERDICT_YES : VERDICT_WRONG,
                "%.0f of %d launches were traced on the first GPU", traced, made);
    if (!total[METRIC_VALUE].present)
        refuse(doctor, "GPU counters", total);
    for (size_t i = 0; total[METRIC_VALUE].present && i < COUNT_OF(known); i++) {
        const struct cell *metric = report_find_metric(report, known[i].metric);
        double counted = metric[METRIC_VALUE].number;
        if (!metric[METRIC_VALUE].present)
            refuse(doctor, known[i].metric, metric);
        else
            doctor_find(doctor, known[i].metric,
                        fabs(counted / known[i].flops - 1) <= TOLERANCE ? VERDICT_YES
                                                                        : VERDICT_WRONG,
                        "a kernel does %.0f, and %.0f were counted", known[i].flops, counted);
    }
}

void check_nvidia(struct doctor *doctor)
{
    if (!cuda_has_driver())
        return;
    AUTO_FREE char *folder = xasprintf("%s/flopsight-doctor-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    struct report report = {0};
    struct error error;
    int result = mkdtemp(folder) ? record_known_work(folder, &error)
                                 : error_from_errno(&error, "cannot create %s", folder);
    if (result == 0)
        result = analyze_run(folder, &(struct analysis_request){0}, &report, &error);
    if (result == 0)
        judge(doctor, &report);
    else
        doctor_find(doctor, KERNELS_CHECK, VERDICT_NO, "%s", error.message);
    report_free(&report);
    remove_folder(folder);
}
