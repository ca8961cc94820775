/* Counts: as the kernel gives them, and scaled for the time that they were not counting. */
#pragma once

#include <stdint.h>

/* What a count is a count of. A run saves its columns, and its readings in their order. */
struct count_column {
    const char *counter;
    /* Columns of one group counted at the same time. A counter may be in several groups. */
    uint32_t group;
    /* Why it could not be counted at all, or NULL. */
    const char *failure;
};

/* Cumulative, and so to be subtracted before it is scaled. */
struct reading {
    uint64_t count;
    /* Nanoseconds for which it should have been counting, and for which it was. */
    uint64_t enabled, running;
};

struct count {
    double value;
    /* The share of the time that was counted: 1 is measured, 0 unavailable, else estimated. */
    double coverage;
    /* The time that the coverage is a share of, by which sums weigh it. */
    double weight;
};

struct reading reading_since(struct reading now, struct reading before);
/* A counter that had nothing to count is a measured 0; one that never got its turn is not. */
struct count count_scale(struct reading reading);
/* For totals over ranks or CPUs. A part that is unavailable makes the total so. */
struct count count_add(struct count a, struct count b);

/* Also the start of a sum, with 0. */
static inline struct count count_exact(double value)
{
    return (struct count){value, 1, 0};
}
