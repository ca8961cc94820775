/* One definition of a metric. */
#pragma once

#include "metric/expression.h"
#include "metric/source.h"

enum metric_usage {
    USAGE_RATIO,
    USAGE_PERCENTAGE,
    /* From here on, the values for parts of the hardware add up. */
    USAGE_CYCLES,
    USAGE_TIME,
    USAGE_BYTES,
    USAGE_ITEMS,
    USAGE_RATE,
};

/* Whether the counters that a metric needs should count at the same time. */
enum metric_grouping {
    GROUP_IF_RATIO,
    GROUP_ALWAYS,
    GROUP_NEVER,
    GROUP_WITHOUT_WATCHDOG,
    GROUP_WITHOUT_SMT,
};

/* Text that was not given is "", except where NULL is mentioned. */
struct metric {
    const char *name;
    const char *pmu; /* the kind of core that this definition is for, or NULL */
    /* The name that selects just this definition: "name", or "cpu_core/name/". */
    const char *full_name;
    const char *description;
    const char *groups; /* "fpu.fp64;flops": ';' between groups, '.' for nesting */
    const char *unit;
    enum metric_usage usage;
    bool integer;
    double scale; /* applied to results, but not where other metrics use this one */
    enum metric_grouping grouping;

    const char *formula;
    const char *threshold; /* a formula that flags the result where it is not 0, or NULL */
    /* Reasons, or NULL. The first two stand in for a formula. */
    const char *absent;      /* the hardware does no such work */
    const char *unavailable; /* it cannot count that work */
    const char *estimate;    /* why the result is never exact */

    bool from_user;
    const char *uuid_text; /* what GPUPerfAPI derives the UUID from, or NULL */
    struct expression expression, threshold_expression;
    struct place place, threshold_place;
};

#define UUID_SIZE 37

/* The same for a name on every machine and in every version. */
void metric_uuid(const struct metric *metric, char uuid[UUID_SIZE]);

const char *metric_usage_name(enum metric_usage usage);
bool metric_usage_parse(const char *name, enum metric_usage *usage);
/* Whether it is in that group or in one nested in it. */
bool metric_in_group(const struct metric *metric, const char *group);

static inline bool metric_adds_up(const struct metric *metric)
{
    return metric->usage >= USAGE_CYCLES;
}
