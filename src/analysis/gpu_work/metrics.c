/* The job's GPU metrics, its summary lines and its warnings. */
#include "analysis/gpu_work/totals.h"

#include "base/text.h"
#include "table/quantity.h"

#include <math.h>

#define SHARE_WORTH_A_WARNING 0.02

struct reporter {
    const struct gpu_totals *totals;
    const struct run *run;
    struct report *report;
    /* Why a count is missing, and why kernels are; the second is NULL if none is. */
    struct run_note no_counts;
    const struct run_note *no_trace;
};

static struct run_note explain_missing_counts(const struct gpu_totals *totals,
                                              const struct run *run)
{
    const char *topics[] = {TOPIC_GPU_COUNTERS, TOPIC_GPU_TRACE, TOPIC_NO_GPU_AGENT};
    for (size_t i = 0; i < COUNT_OF(topics); i++)
        if (run_find_note(run, topics[i]))
            return *run_find_note(run, topics[i]);
    if (totals->failure.message[0])
        return (struct run_note){.reason = totals->failure.message};
    if (totals->job.launches > 0)
        return (struct run_note){.reason = "the kernels ran too few times, too late for the "
                                           "budget, or never where it was safe to measure them",
                                 .fix = "run for longer, or with --exact=gpu"};
    return (struct run_note){.reason = "the job ran no CUDA kernel"};
}

static const char *method_of(const struct reporter *reporter, const struct amount *amount)
{
    const struct estimate *estimate = &amount->estimate;
    AUTO_TEXT struct text method = {0};
    text_append(&method, "a few launches of each kernel shape were measured, and scaled by the "
                         "number of launches");
    if (estimate->high > estimate->low)
        text_printf(&method, "; between %.4g and %.4g", estimate->low, estimate->high);
    if (amount->seconds_missing > 0)
        text_printf(&method, "; %.2g%% of the kernels' time is left out",
                    100 * amount->seconds_missing / (amount->seconds + amount->seconds_missing));
    if (reporter->no_trace)
        text_printf(&method, "; %s", reporter->no_trace->reason);
    return report_string(reporter->report, "%s", method.bytes);
}

/* `value` is the amount's, or one that is derived from it. */
static void add_counted(const struct reporter *reporter, const char *name, const char *unit,
                        const struct amount *amount, double value)
{
    bool whole = amount->estimate.basis == BASIS_MEASURED && amount->seconds_missing == 0 &&
                 !reporter->no_trace;
    struct job_metric metric = {name, unit, whole ? STATUS_MEASURED : STATUS_ESTIMATED, value,
                                .source = "cupti"};
    if (isfinite(value)) {
        metric.explanation = method_of(reporter, amount);
    } else {
        metric.status = STATUS_UNAVAILABLE;
        metric.explanation = reporter->no_counts.reason;
        metric.fix = reporter->no_counts.fix;
    }
    if (!report_has_metric(reporter->report, name))
        report_add_metric(reporter->report, &metric);
}

static void add_flops(const struct reporter *reporter, const char *precision)
{
    struct report *report = reporter->report;
    struct amount flops = work_flops(&reporter->totals->job, precision);
    const char *name = report_string(report, "gpu.flops.%s", precision ?: "total");
    double value = amount_value(&flops);
    add_counted(reporter, name, "flop", &flops, value);
    if (isnan(value))
        return;
    add_counted(reporter, report_string(report, "%s.low", name), "flop", &flops,
                flops.estimate.low);
    add_counted(reporter, report_string(report, "%s.high", name), "flop", &flops,
                flops.estimate.high);
    add_counted(reporter, report_string(report, "%s.per_second", name), "flop/s", &flops,
                value / reporter->run->wall_seconds);
}

static void add_details(const struct reporter *reporter)
{
    const struct gpu_totals *totals = reporter->totals;
    const struct amount *amounts = totals->job.amounts;
    struct amount flops = work_flops(&totals->job, NULL);
    add_counted(reporter, "gpu.intensity", "flop/B", &flops, gpu_work_intensity(&totals->job));
    add_counted(reporter, "gpu.instructions.fp64.share", "%", &amounts[FP64_INSTRUCTIONS],
                100 * amount_value(&amounts[FP64_INSTRUCTIONS]) /
                    amount_value(&amounts[ALL_INSTRUCTIONS]));
    for (size_t i = 0; i < totals->metrics.names.strings.count; i++) {
        const struct work_metric *about = &totals->metrics.about[i];
        bool is_guess = i >= FIRST_GUESS && i < ALL_INSTRUCTIONS;
        if (!is_guess || about->asked)
            add_counted(reporter, totals->metrics.names.strings.items[i], about->unit, &amounts[i],
                        amount_value(&amounts[i]) / (about->adds_up ? 1 : amounts[i].seconds));
    }
    for (int kind = 0; kind < ARITHMETIC_KINDS; kind++) {
        double share = 100 * amount_value(&amounts[kind]) / reporter->run->wall_seconds /
                       totals_peak(totals, kind);
        if (isfinite(share))
            add_counted(reporter,
                        report_string(reporter->report, "%s.peak_share",
                                      totals->metrics.names.strings.items[kind]),
                        "%", &amounts[kind], share);
    }
}

static void add_traced(const struct reporter *reporter, const char *name, const char *unit,
                       double value, const char *inexact)
{
    inexact = reporter->no_trace ? reporter->no_trace->reason : inexact;
    report_add_metric(reporter->report,
                      &(struct job_metric){name, unit, inexact ? STATUS_ESTIMATED : STATUS_MEASURED,
                                           value, "cupti", inexact, NULL});
}

static void report_times(const struct reporter *reporter)
{
    const struct gpu_totals *totals = reporter->totals;
    const struct gpu_work *job = &totals->job;
    struct copy_total copies = {0};
    for (int i = 0; i < COPY_KINDS; i++) {
        copies.bytes += totals->copies[i].bytes;
        copies.seconds += totals->copies[i].seconds;
    }
    double idle = 0, wall = reporter->run->wall_seconds;
    ARRAY_FOR_EACH(gpu, totals->gpus.rows)
        idle += fmax(wall - (*gpu)->busy_seconds, 0);
    const char *untimed = job->partly_untimed
                              ? "launches that were being counted are given their shape's mean time"
                              : NULL;
    add_traced(reporter, "gpu.launches", "", job->launches, NULL);
    add_traced(reporter, "gpu.seconds.kernels", "s", job->seconds, untimed);
    add_traced(reporter, "gpu.seconds.copies", "s", copies.seconds, NULL);
    add_traced(reporter, "gpu.seconds.idle", "s", idle,
               totals->clients > totals->gpus.rows.count
                   ? "processes that share a GPU are taken to take turns"
                   : untimed);
    add_traced(reporter, "gpu.seconds.measuring", "s", totals->measuring_seconds, NULL);
    add_traced(reporter, "gpu.copies.bytes", "B", copies.bytes, NULL);
    report_summarize(reporter->report, "GPU time",
                     "%s s in %s kernel launch%s, %s s in copies of %s; idle for %.0f%% of the run",
                     quantity_real(job->seconds).text, quantity_count(job->launches).text,
                     job->launches == 1 ? "" : "es", quantity_real(copies.seconds).text,
                     quantity_bytes(copies.bytes).text,
                     100 * idle / (wall * (double)totals->gpus.rows.count));
}

static void report_coverage(const struct reporter *reporter)
{
    const struct gpu_work *job = &reporter->totals->job;
    const double *by_basis = job->seconds_by_basis;
    double counted = by_basis[BASIS_COUNTED] + by_basis[BASIS_MEASURED];
    double percent = (counted + by_basis[BASIS_ESTIMATED] + by_basis[BASIS_NONE]) / 100;
    add_traced(reporter, "gpu.coverage.counted", "%", counted / percent, NULL);
    add_traced(reporter, "gpu.coverage.estimated", "%", by_basis[BASIS_ESTIMATED] / percent, NULL);
    add_traced(reporter, "gpu.coverage.not_covered", "%", by_basis[BASIS_NONE] / percent, NULL);

    struct amount flops = work_flops(job, NULL);
    const struct run_note *why = &reporter->no_counts;
    const char *fix = why->fix && *why->fix
                          ? report_string(reporter->report, " To count them, %s.", why->fix)
                          : "";
    if (isnan(amount_value(&flops))) {
        report_warn(reporter->report, "No GPU FLOPs: %s.%s", why->reason, fix);
        return;
    }
    double total = flops.estimate.value;
    bool partial = by_basis[BASIS_NONE] / percent > 100 * SHARE_WORTH_A_WARNING;
    report_summarize(
        reporter->report, "GPU FLOPs",
        "%s%s, %s. Of the kernels' time %.1f%% was counted, %.1f%% estimated and %.1f%% "
        "not covered",
        partial ? "at least " : "", quantity_scaled(total, "FLOP").text,
        quantity_scaled(total / reporter->run->wall_seconds, "FLOP/s").text, counted / percent,
        by_basis[BASIS_ESTIMATED] / percent, by_basis[BASIS_NONE] / percent);
    if (partial)
        report_warn(reporter->report, "GPU FLOPs leave some kernels out: %s.%s", why->reason, fix);
}

void gpu_work_report_metrics(const struct gpu_totals *totals, const struct run *run,
                             struct report *report)
{
    struct reporter reporter = {totals, run, report, explain_missing_counts(totals, run),
                                run_find_note(run, TOPIC_GPU_TRACE)};
    if (totals->saw_other_vendor && totals->job.launches == 0)
        return;
    for (int i = 0; i < GPU_PRECISIONS; i++)
        add_flops(&reporter, gpu_precisions[i]);
    add_flops(&reporter, NULL);
    if (totals->clients)
        report_times(&reporter);
    if (totals->job.launches > 0) {
        report_coverage(&reporter);
        add_details(&reporter);
    }
    ARRAY_FOR_EACH(note, run->notes) {
        bool declined = equals(note->topic, TOPIC_NO_GPU_AGENT) && *note->fix;
        if (declined || equals(note->topic, TOPIC_GPU_TRACE))
            report_warn(report, "GPU kernels are missing: %s.%s%s%s", note->reason,
                        *note->fix ? " To see them, " : "", note->fix, *note->fix ? "." : "");
        if (equals(note->topic, TOPIC_GPU_BAD_COUNTER))
            report_warn(report, "Not counted: %s.", note->reason);
    }
}
