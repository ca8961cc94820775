#include "metric/count.h"

#include "base/macros.h"

static uint64_t growth(uint64_t now, uint64_t before)
{
    return now > before ? now - before : 0;
}

struct reading reading_since(struct reading now, struct reading before)
{
    return (struct reading){growth(now.count, before.count), growth(now.enabled, before.enabled),
                            growth(now.running, before.running)};
}

struct count count_scale(struct reading reading)
{
    double count = (double)reading.count, enabled = (double)reading.enabled;
    if (reading.running >= reading.enabled)
        return (struct count){count, 1, enabled};
    double coverage = (double)reading.running / enabled;
    return (struct count){reading.running ? count / coverage : 0, coverage, enabled};
}

struct count count_add(struct count a, struct count b)
{
    struct count sum = {a.value + b.value, MIN(a.coverage, b.coverage), a.weight + b.weight};
    if (sum.coverage > 0 && sum.coverage < 1 && sum.weight > 0)
        sum.coverage = (a.coverage * a.weight + b.coverage * b.weight) / sum.weight;
    return sum;
}
