/* One perf ring for each CPU, shared by every rank of the node, so that locked memory does not
 * grow with the number of ranks. */
#pragma once

#include "source/sampler/meeting.h"

#include <linux/perf_event.h>

struct ring {
    int cpu, descriptor;
    struct perf_event_mmap_page *control;
    uint64_t head;
};

struct ring_entry {
    int64_t time;
    uint64_t position;
    uint32_t ring;
};

struct rings {
    size_t size;
    struct shortfall failure;
    ARRAY(struct ring) all;
    ARRAY(struct ring_entry) entries;
    struct text scratch;
};

/* Makes whichever rings the launch still lacks, and lists those that it needs. */
void rings_offer(struct rings *rings, const struct source_context *context,
                 const struct launch *launch, struct sampler_offer *offer,
                 struct handover *handover);
void rings_free(struct rings *rings);

typedef void ring_visitor(void *context, const struct perf_event_header *record, int64_t time);

/* Visits what was written up to `now`, across all rings in order of time. */
void rings_drain(struct rings *rings, int64_t now, ring_visitor *visit, void *context);
