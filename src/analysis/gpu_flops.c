#include "analysis/gpu_flops.h"

#include "base/text.h"

void gpu_add_metric(struct report *report, const struct job_metric *metric)
{
    struct cell *other = (struct cell *)report_find_metric(report, metric->name);
    if (!other) {
        report_add_metric(report, metric);
    } else if (other[METRIC_VALUE].present && starts_with(metric->name, "gpu.flops.")) {
        other[METRIC_VALUE].number += metric->status == STATUS_UNAVAILABLE ? 0 : metric->value;
        other[METRIC_STATUS] = cell_text(status_name(STATUS_ESTIMATED));
        other[METRIC_METHOD] = cell_text("the sum of what was counted on two vendors' GPUs");
    }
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
