#include "recorder/run.h"
#include "analysis/analysis.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/stream.h"
#include "render/render.h"
#include "source/amd/setup.h"
#include "source/cuda/plans.h"
#include "source/job_counters/job_counters.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OPTION_DIR,
    OPTION_INTERVAL,
    OPTION_RATE,
    OPTION_METRICS,
    OPTION_SAMPLER = OPTION_METRICS + METRIC_OPTION_COUNT,
    OPTION_GPUS,
    OPTION_EXACT,
    OPTION_NO_IO,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_TMPDIR,
    OPTION_NO_ANALYZE,
    OPTION_VERBOSE,
    OPTION_COUNT
};

static const struct option_spec options[OPTION_COUNT] = {
    [OPTION_DIR] = {"dir", 'o', "DIR",
                    "the run folder (default: named after the program and the job)"},
    [OPTION_INTERVAL] = {"interval", 0, "MS", "time-series interval (default: 100, lengthening)"},
    [OPTION_RATE] = {"rate", 0, "HZ", "fixed stack-sampling rate (default: 997, slowing)"},
    METRIC_OPTIONS(OPTION_METRICS),
    [OPTION_SAMPLER] = {"sampler", 0, "NAME", "auto, perf, timer or off (default: auto)"},
    [OPTION_GPUS] = {"gpus", 0, "IDS",
                     "indices or UUIDs, all, or none (default: those the job can see)"},
    [OPTION_EXACT] = {"exact", 0, "[=WHAT]",
                      "count every operation of the cpu (default), the gpu, or all"},
    [OPTION_NO_IO] = {"no-io", 0, NULL, "do not preload the agent that counts I/O by file"},
    [OPTION_FORMAT] = {"format", 0, "F", "also stream the time series as csv, json or text"},
    [OPTION_OUTPUT] = {"output", 0, "PATTERN",
                       "where to: stdout, or a file with %r, %p, %h and %g"},
    [OPTION_TMPDIR] = {"tmpdir", 0, "DIR",
                       "write to this node-local folder, and copy every minute"},
    [OPTION_NO_ANALYZE] = {"no-analyze", 0, NULL, "record only"},
    [OPTION_VERBOSE] = {"verbose", 0, NULL,
                        "say where the run is recorded, and how counters are grouped"},
};

static const struct command_spec spec = {"flopsight run [options] [--] PROGRAM [ARG...]", options,
                                         OPTION_COUNT, true, EXIT_RUN_FAILED};

static void notify(const char *message)
{
    say("%s", message);
}

static char *make_report(const char *folder)
{
    struct report report;
    struct error error;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    if (analyze_run(folder, &(struct analysis_request){0}, &report, &error) == 0)
        text_renderer.draw(&report, NULL, out);
    report_free(&report);
    fclose(out);
    return text;
}

static bool read_exact(const struct option_values *option, struct source_options *sources)
{
    enum { CPU, GPU, ALL };
    static const char *const choices[] = {[CPU] = "cpu", [GPU] = "gpu", [ALL] = "all", NULL};
    int choice = CPU;
    if (!option->last)
        return true;
    if (option->last[0] && !option_choice(option, choices, &choice))
        return false;
    sources->exact_cpu = choice != GPU;
    sources->exact_gpu = choice != CPU;
    return true;
}

static bool read_request(const struct option_values *values, struct run_request *request)
{
    static const char *const samplers[] = {[SAMPLER_AUTO] = "auto",
                                           [SAMPLER_PERF] = "perf",
                                           [SAMPLER_TIMER] = "timer",
                                           [SAMPLER_OFF] = "off",
                                           NULL};
    double interval_ms = 0;
    int sampler = SAMPLER_AUTO;
    if (!option_number(&values[OPTION_INTERVAL], 1, 86400e3, &interval_ms) ||
        !option_number(&values[OPTION_RATE], 0.01, 20000, &request->sources.rate_hz) ||
        !option_choice(&values[OPTION_SAMPLER], samplers, &sampler) ||
        !read_exact(&values[OPTION_EXACT], &request->sources) ||
        !stream_prepare(&values[OPTION_FORMAT], &values[OPTION_OUTPUT], request))
        return false;
    request->tmpdir = values[OPTION_TMPDIR].last;
    request->folder = values[OPTION_DIR].last;
    request->sources.interval_ns = (int64_t)(interval_ms * (double)MILLISECOND);
    request->sources.sampler = sampler;
    request->sources.gpus = values[OPTION_GPUS].last;
    request->sources.no_io = values[OPTION_NO_IO].last;
    request->verbose = values[OPTION_VERBOSE].last;
    request->make_report = values[OPTION_NO_ANALYZE].last ? NULL : make_report;
    if (request->folder && !*request->folder)
        say("%s is empty", values[OPTION_DIR].origin);
    else if (request->tmpdir && !*request->tmpdir)
        say("%s is empty", values[OPTION_TMPDIR].origin);
    else if (!request->command[0])
        say("no program to run; usage: %s", spec.usage);
    else
        return true;
    return false;
}

static bool prepare_counters(const struct option_values *values, struct run_request *request,
                             struct counter_setup *setup, struct amd_setup *amd)
{
    struct metric_request metrics = option_metrics(&values[OPTION_METRICS]);
    struct error error;
    amd_setup_prepare(amd, &metrics);
    request->sources.gpu_counters = cuda_claim_counters(&metrics, &amd->claimed);
    request->sources.amd = amd->gpus.count ? amd : NULL;
    if (counter_setup_prepare(setup, &metrics, &request->sources, &error) < 0) {
        say("%s", error.message);
        return false;
    }
    AUTO_TEXT struct text plan = {0};
    if (request->verbose && setup->plan)
        plan_describe(setup->plan, &plan);
    ARRAY_FOR_EACH(chip, amd->chips)
        if (request->verbose && chip->plan)
            plan_describe(chip->plan, &plan);
    for (char *rest = plan.bytes, *line; (line = strsep(&rest, "\n")) && *line;)
        say("%s", line);
    return true;
}

int command_run(int argc, char **argv)
{
    struct option_values values[OPTION_COUNT];
    struct run_request request = {.command = argv + options_parse(&spec, argc, argv, values),
                                  .notify = notify};
    struct counter_setup counters = {0};
    struct amd_setup amd = {0};
    bool valid =
        read_request(values, &request) && prepare_counters(values, &request, &counters, &amd);
    options_free(&spec, values);

    char *report = NULL;
    int wait_status = valid ? run_job(&request, &report) : W_EXITCODE(EXIT_RUN_FAILED, 0);
    counter_setup_free(&counters);
    amd_setup_free(&amd);
    if (report)
        file_write_all(STDERR_FILENO, report, strlen(report));
    free(report);
    exit_like(wait_status);
}
