/* Checks the FLOP metrics against loops of known work. */
#pragma once

#include "metric/engine.h"

enum flop_verdict { FLOPS_AGREE, FLOPS_DISAGREE, FLOPS_NOT_COUNTED };

struct flop_result {
    const char *pmu;    /* the kind of core, on a hybrid CPU; else NULL */
    const char *kernel; /* such as "256-bit FP64 FMA"; NULL if the metric was not counted */
    const char *metric;
    double expected, counted;
    enum flop_verdict verdict;
    const char *reason; /* why it was not counted, else NULL */
};

struct flop_check {
    ARRAY(struct flop_result) results;
    struct pool strings;
};

/* A count agrees if it is off by less than this share of the expected one, or of the loop's
 * rounds where none is expected. */
#define FLOP_TOLERANCE 0.01

/* Gives a result for each of cpu.flops.{fp64,fp32,fp16,total} on each loop that the CPU can run,
 * or a single one for a metric that cannot be counted. Each counter has a run to itself, so that
 * nothing is scaled. On a hybrid CPU the calling thread visits each kind of core and returns. */
void flop_check_run(struct engine *engine, struct flop_check *check);
void flop_check_free(struct flop_check *check);
