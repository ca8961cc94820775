#include "source/sampler/schedule.h"

#define THINNING_FROM (15 * 60 * SECOND)
#define THINNING_LIMIT 32

size_t schedule_levels(const struct source_options *options,
                       struct rate_level levels[RATE_LEVEL_LIMIT])
{
    if (options->rate_hz > 0) {
        levels[0] = (struct rate_level){(int64_t)((double)SECOND / options->rate_hz), NEVER};
        return 1;
    }
    levels[0] = (struct rate_level){SECOND / 997, 4 * SECOND};
    levels[1] = (struct rate_level){SECOND / 199, 120 * SECOND};
    levels[2] = (struct rate_level){SECOND / 47, NEVER};
    return 3;
}

uint32_t schedule_thinning(const struct source_options *options, int64_t age)
{
    uint32_t thinning = 1;
    while (options->rate_hz <= 0 && thinning < THINNING_LIMIT && age >= THINNING_FROM * thinning)
        thinning *= 2;
    return thinning;
}
