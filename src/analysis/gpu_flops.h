/* The gpu.* totals, to which each vendor's topic adds its part. */
#pragma once

#include "table/report.h"

/* Adds the metric, or adds to another vendor's of that name. The sum is an estimate. */
void gpu_add_metric(struct report *report, const struct job_metric *metric);
/* For a vendor whose GPUs were used but not counted. */
void gpu_flops_explain(struct report *report, const char *reason, const char *fix);
