/* The work of a shape, a kernel, a GPU or a job, as the catalog's metrics. */
#pragma once

#include "analysis/gpu_work/estimate.h"
#include "base/pool.h"
#include "metric/evaluator.h"

/* The metrics that every report uses. The kinds of arithmetic come first. */
enum {
    FP64_VECTOR,
    FP32_VECTOR,
    FP16_VECTOR,
    FP64_TENSOR,
    TF32_TENSOR,
    FP16_TENSOR,
    BF16_TENSOR,
    FP8_TENSOR,
    INT8_TENSOR,
    ARITHMETIC_KINDS,
    /* Add, multiply and FMA for each vector kind. */
    FIRST_OPERATION = ARITHMETIC_KINDS,
    /* Least, likely and most for the first two. */
    FIRST_GUESS = FIRST_OPERATION + 9,
    ALL_INSTRUCTIONS = FIRST_GUESS + 6,
    FP64_INSTRUCTIONS,
    DRAM_READ,
    DRAM_WRITTEN,
    FIXED_METRICS,
    /* The others are those that --counters named. */
    WORK_METRIC_LIMIT = 96
};
#define VECTOR_KINDS FP64_TENSOR

extern const struct arithmetic {
    const char *precision, *unit;
} arithmetic[ARITHMETIC_KINDS];
extern const char *const operation_names[3];

struct amount {
    struct estimate estimate;
    /* GPU time with and without a value. */
    double seconds, seconds_missing;
};

struct gpu_work {
    double launches, seconds, seconds_by_basis[BASES];
    bool partly_untimed;
    struct amount amounts[WORK_METRIC_LIMIT];
};

/* The run's numbering of metrics. */
struct work_metrics {
    struct pool names;
    struct work_metric {
        const char *unit;
        bool adds_up, asked;
    } about[WORK_METRIC_LIMIT];
    struct pool units;
};

/* Evaluates the metrics for one model of GPU. */
struct work_evaluator {
    const struct gpu_client *like;
    struct engine *engine;
    struct selection selection;
    struct evaluator *evaluator;
    uint32_t numbers[WORK_METRIC_LIMIT];
    double peaks[ARITHMETIC_KINDS]; /* a second; NaN if not known */
};

void work_metrics_start(struct work_metrics *metrics);
void work_metrics_free(struct work_metrics *metrics);

/* After a failure it still gives launches and times. */
int work_evaluator_open(struct work_evaluator *evaluator, struct work_metrics *metrics,
                        const struct gpu_client *client, struct error *error);
bool work_evaluator_suits(const struct work_evaluator *evaluator, const struct gpu_client *client);
void work_evaluator_close(struct work_evaluator *evaluator);
void work_of_shape(struct work_evaluator *evaluator, const struct work_metrics *metrics,
                   const struct client_shape *shape, const struct estimate *counters,
                   struct gpu_work *work);

void gpu_work_add(struct gpu_work *sum, const struct gpu_work *part);
/* The FLOPs in one precision, or with NULL in all. */
struct amount work_flops(const struct gpu_work *work, const char *precision);
/* NaN if nothing is known, or if nothing was seen and much was not looked at. */
double amount_value(const struct amount *amount);
double gpu_work_intensity(const struct gpu_work *work);
