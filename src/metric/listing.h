/* What there is to ask for, and whether this hardware can give it. */
#pragma once

#include "metric/engine.h"

enum listing_kind { LIST_COUNTERS, LIST_METRICS, LIST_SETS };

struct listed {
    const char *name, *description;
    /* As far as the hardware goes. counting_check() tells whether this user may count. */
    bool available;
    const char *reason; /* why not, else NULL */
    /* The counters that an event or a metric needs, or the metrics of a set. */
    ARRAY(const char *) parts;
    const struct metric *metric; /* only in a list of metrics */
};

struct listing {
    ARRAY(struct listed) rows;
    struct pool strings;
};

/* `search`, or NULL, keeps the rows that have it in their name, groups or description, in any
 * letter case. A set is available if one of its metrics is. */
void listing_make(struct engine *engine, enum listing_kind kind, const char *search,
                  struct listing *listing);
void listing_free(struct listing *listing);
