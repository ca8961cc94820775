/* Counts a plan's events through perf_event_open(). */
#pragma once

#include "metric/plan.h"

enum counting_scope {
    /* A process and all that it starts, from its next exec on. The id is a pid, or 0 for the
     * caller, which then hands the descriptors to a reader before it calls exec. */
    COUNT_JOB,
    /* The calling thread, from now on. The id is ignored. */
    COUNT_THREAD,
    /* Whatever runs on the CPU with that id, from now on. Events of other kinds of core, and of
     * shared PMUs that another CPU stands for, read as 0. */
    COUNT_CPU,
};

struct counting {
    const struct plan *plan; /* must outlive this */
    /* For each slot a descriptor, closed on exec, or -errno. */
    int *descriptors;
    /* The plan's columns, with the reason and the fix where a slot did not open. */
    struct count_column *columns;
    /* The kernel allowed only user mode to be counted. An adopter sets this itself. */
    bool user_mode_only;
    struct pool failures;
};

/* Never fails: a slot that cannot be opened has a failure in its column. */
struct counting *counting_open(const struct plan *plan, enum counting_scope scope, int id);
/* Takes over descriptors that counting_open() made in another process for the same plan. Pass
 * the negative ones along as they are. */
struct counting *counting_adopt(const struct plan *plan, enum counting_scope scope,
                                const int *descriptors);
void counting_close(struct counting *counting);

/* Gives a cumulative reading for each slot, with one system call for each group. It works after the
 * job has ended. On a hybrid CPU, `enabled` is the time on the slot's own kind of core.
 * A group that cannot be read keeps the readings passed in, so pass the last ones, or zeros at
 * first; only their `enabled` grows, which makes the stretch unavailable instead of zero. */
void counting_read(struct counting *counting, struct reading *readings);

/* Whether this user may count the metrics' events in that scope, found by trying. If not, the
 * error has the first refusal. `user_mode_only` may be NULL. */
int counting_check(struct engine *engine, const char *list, enum counting_scope scope,
                   bool *user_mode_only, struct error *error);

/* Why perf_event_open() gave that errno, with the setting, its value and the fix. */
void counting_explain(const struct slot *slot, enum counting_scope scope, int cause,
                      struct error *explanation);
