/* The checks that `doctor` makes. */
#pragma once

#include "metric/engine.h"
#include "table/table.h"

enum verdict {
    VERDICT_YES,
    VERDICT_NO,    /* it cannot be measured, and reports will say so */
    VERDICT_WRONG, /* it would give a wrong number */
};

struct doctor {
    struct engine *engine;
    struct table *findings;
    bool anything_wrong;
};

void doctor_find(struct doctor *doctor, const char *what, enum verdict verdict, const char *format,
                 ...) PRINTF_LIKE(4);

void check_amd_gpus(struct doctor *doctor);
void check_sampling(struct doctor *doctor);
void check_counters(struct doctor *doctor);
void check_flop_counters(struct doctor *doctor);
void check_exact(struct doctor *doctor);

/* Runs the loops of one precision, or with 0 all that this CPU can, and gives their FLOPs. */
double doctor_run_loops(int precision);
void check_nvidia(struct doctor *doctor);
