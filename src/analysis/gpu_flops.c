#include "analysis/gpu_flops.h"

#include "base/text.h"

void gpu_add_metric(struct report *report, const struct job_metric *metric)
{
    if (!report_has_metric(report, metric->name))
        report_add_metric(report, metric);
}

void gpu_flops_explain(struct report *report, const char *reason, const char *fix)
{
    static const char *const precisions[] = {"fp64", "fp32", "tf32", "fp16",
                                             "bf16", "fp8",  "total"};
    for (size_t i = 0; i < COUNT_OF(precisions); i++)
        gpu_add_metric(report, &(struct job_metric){
                                   .name = report_string(report, "gpu.flops.%s", precisions[i]),
                                   .unit = "flop",
                                   .status = STATUS_UNAVAILABLE,
                                   .explanation = reason,
                                   .fix = fix});
}
