/* The two ways in which events reach the profile. */
#pragma once

#include "channel/channel.h"
#include "source/sampler/profile.h"

#include <linux/perf_event.h>

struct feed {
    const struct source_context *context;
    struct profile *profile;
    struct launch *launch;    /* for a process whose ancestors are unknown; may be NULL */
    struct map counts_cycles; /* by launch number */
    bool saw_new_code;
};

void feed_perf_record(void *feed, const struct perf_event_header *record, int64_t time);
void feed_agent_message(void *context, const struct message *message);
