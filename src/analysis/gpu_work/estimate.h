/* From a few measured launches to each shape's counts over all of its launches. */
#pragma once

#include "analysis/gpu_work/clients.h"
#include "base/map.h"

/* Weakest first. */
enum basis {
    BASIS_NONE,
    BASIS_ESTIMATED, /* from samples that disagree, from other shapes, or from a graph */
    BASIS_COUNTED,   /* from the shape's own samples, which agree */
    BASIS_MEASURED,  /* in every launch */
    BASES
};

struct estimate {
    enum basis basis;
    double value, low, high;
};

/* What the shapes with samples can lend to those without, across a node's processes. */
struct lenders {
    struct map by_likeness;
};

void lenders_gather(struct lenders *lenders, const gpu_clients *clients);
void lenders_free(struct lenders *lenders);

/* Gives a row of the client's counters for each shape; the caller frees them. A counter that is
 * not a sum, such as a percentage, is a mean over the launches. */
struct estimate *estimate_counters(const struct lenders *lenders, const struct gpu_client *client);
/* Gives a shape that was never timed its relatives' time, and a graph the time of its parts. */
void complete_times(struct gpu_client *client);
