/* How the default rate falls as a job goes on. The rates are prime, to stay out of step with the
 * job's own rhythms. */
#pragma once

#include "base/clock.h"
#include "source/options.h"

#include <stddef.h>

#define RATE_LEVEL_LIMIT 3

struct rate_level {
    int64_t period_ns, until_age;
};

size_t schedule_levels(const struct source_options *options,
                       struct rate_level levels[RATE_LEVEL_LIMIT]);

/* Past the last level the recorder keeps one sample in this many, so a run's size grows with the
 * logarithm of its length for the first hours. */
uint32_t schedule_thinning(const struct source_options *options, int64_t age);
