/* What the sampler's two halves tell each other. */
#pragma once

#include "source/source.h"

struct shortfall {
    char reason[320]; /* empty: none */
    char fix[192];
};

/* Comes with one ring for each of the CPUs, in order, or else says why not. */
struct sampler_offer {
    struct cpu_mask cpus;
    size_t ring_size;
    struct shortfall no_rings;
};

/* For the timer method it comes with the channel. */
struct sampler_attachment {
    Rec__Sampler__Method method;
    bool includes_system;
    struct shortfall no_perf, no_samples;
    uint64_t cycles, running_ns; /* in the last word */
};

void sampler_attach(void **state, struct job_view *job, struct handover *offer,
                    struct handover *attachment);
int64_t sampler_pace(void *state, int64_t now);
void sampler_conclude(void *state, struct handover *last_word);
void sampler_detach(void *state);
