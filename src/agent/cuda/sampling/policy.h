/* Decides which launches to measure, and in which pass.
 *
 * A launch takes about a millisecond to measure, but the counters take 160 ms to change from one
 * pass to another. So a pass stays on until every recurring shape has had its turn in it. */
#pragma once

#include "agent/cuda/sampling/shapes.h"

#define NO_PASS (-1)

struct pass {
    uint32_t first_counter, counter_count;
    uint64_t gates; /* empty: every kernel may do such work */
    /* CUPTI counts with patched code, and the launch does not return until the kernel ends. */
    bool blocks;
    bool for_graphs, unusable;
};

enum need {
    NEED_NONE,
    NEED_AGAIN, /* the last sample is old */
    NEED_SPARE, /* worth taking while the pass is on anyway */
    NEED_FIRST, /* worth a change of pass */
};

struct choice {
    enum {
        LEAVE_ALONE,
        HOLD, /* wait for it, to see that it ends without help */
        MEASURE,
    } action;
    int pass;
    enum need need;
};

struct policy {
    struct gpu_plan plan;
    struct pass passes[GPU_PASS_LIMIT];
    int pass_count, pass;
    bool exact, met_waiter;
    int64_t started, last_first, last_sample;
    int64_t first_cost, again_cost;
    /* GPU time that has been asked for: in all, and by shapes that were waiting for a pass. */
    double weight, unmet[GPU_PASS_LIMIT];
    double weight_before_lull, gate_total;
    uint64_t gates;
    uint32_t phase, lull, families_in_phase, families_in_last_phase;
};

void policy_start(struct policy *policy, const struct gpu_plan *plan, bool exact, int64_t now);
/* Once for each launch, before any choice. */
void policy_count(struct policy *policy, struct shape *shape);
struct choice policy_choose(const struct policy *policy, const struct shape *shape, int64_t now);
/* How long to wait for a launch before taking it to be waiting for us. */
int64_t policy_patience(const struct shape *shape);

/* What then happened. */
void policy_left_alone(struct shape *shape);
void policy_held(struct policy *policy, struct shape *shape, bool finished, int64_t waited);
void policy_changed_pass(struct policy *policy, int pass, int64_t now);
void policy_sampled(struct policy *policy, struct shape *shape, struct choice choice, int64_t now);
void policy_learn(struct policy *policy, struct shape *shape, int index, const double *values);
void policy_charge(struct policy *policy, enum need need, int64_t cost);
