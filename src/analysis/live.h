/* Turns one recorder's records into rows as they are written, by way of the same loader and metrics
 * as a saved run. */
#pragma once

#include "record/format.h"
#include "table/table.h"

/* From the least telling to the most. */
enum live_series { LIVE_NODE, LIVE_COUNTERS, LIVE_GPU };

struct live_row {
    enum live_series series;
    const struct table *table; /* it has just this row */
    /* The launch that it is about, or else the first that asked for it. */
    int32_t rank, pid;
    uint32_t gpu;
};

/* What the records so far say of the node. */
struct live_outlook {
    enum live_series best; /* the most telling series that it has */
    bool settled;          /* whether it is known if there are GPUs */
    size_t gpu_count;
    bool resumed; /* an earlier recorder began the run */
};

typedef void live_sink(void *context, const struct live_row *row);

/* Times count from the start of the node's first file in the folder, as in its report. */
struct live *live_new(const char *folder, const char *host, live_sink *sink, void *context);
void live_free(struct live *live);
void live_add(struct live *live, const Rec__Record *record);
struct live_outlook live_outlook(const struct live *live);
