/* The sampler's half in `flopsight run`: picks the method and slows the rate. */
#include "base/file.h"
#include "channel/receiver.h"
#include "source/sampler/perf_events.h"

#include <stdio.h>

#define SLOTS_PER_CPU 96

struct attached {
    struct sampler_attachment summary;
    int64_t started;
    struct rate_level levels[RATE_LEVEL_LIMIT];
    size_t level_count, level;
    struct perf_events events;
    int memory;
    struct channel_end channel;
};

static bool start_perf(struct attached *attached, const struct job_view *job,
                       const struct sampler_offer *offer, const struct handover *rings)
{
    attached->summary.no_perf = offer->no_rings;
    if (offer->no_rings.reason[0])
        return false;
    attached->events.cycles = !job->options->pmu_is_full;
    int result = perf_events_open(&attached->events, job->pid, offer, attached->levels,
                                  attached->level_count);
    if (result == 0)
        result = perf_events_connect(&attached->events, rings);
    if (result < 0) {
        perf_events_close(&attached->events);
        perf_explain_failure(result, &attached->summary.no_perf);
        return false;
    }
    attached->summary.method =
        attached->events.cycles ? REC__SAMPLER__METHOD__CYCLES : REC__SAMPLER__METHOD__CPU_CLOCK;
    attached->summary.includes_system = attached->events.includes_system;
    return true;
}

static void start_timer(struct attached *attached, struct job_view *job,
                        const struct sampler_offer *offer)
{
    struct error error;
    int cpus = CPU_COUNT_S(sizeof offer->cpus, offer->cpus.sets);
    attached->memory = channel_create(SLOTS_PER_CPU * (cpus + 1), &error);
    if (attached->memory < 0 || channel_map(attached->memory, &attached->channel, &error) < 0 ||
        job_preload_agent(job, "timer", CHANNEL_VARIABLE, attached->memory, &error) < 0) {
        snprintf(attached->summary.no_samples.reason, sizeof attached->summary.no_samples.reason,
                 "the timer agent could not start: %.250s", error.message);
        return;
    }
    attached->channel.channel->period_ns = attached->levels[0].period_ns;
    attached->summary.method = REC__SAMPLER__METHOD__TIMER;
}

static void start(struct attached *attached, struct job_view *job,
                  const struct sampler_offer *offer, struct handover *rings)
{
    enum preload_obstacle obstacle = job_preload_obstacle(job);
    /* The kernel drops perf events when a program that we may not inspect starts. */
    bool hidden = obstacle == OBSTACLE_SETUID || obstacle == OBSTACLE_UNREADABLE;
    if (!hidden && start_perf(attached, job, offer, rings))
        return;
    ARRAY_FOR_EACH(ring, rings->descriptors)
        close_indirect(ring);
    struct shortfall *no_samples = &attached->summary.no_samples;
    if (job->options->sampler == SAMPLER_PERF && !hidden)
        *no_samples = attached->summary.no_perf;
    else if (obstacle != OBSTACLE_NONE)
        snprintf(no_samples->reason, sizeof no_samples->reason, "%.250s %s", job->program,
                 preload_obstacle_text(obstacle));
    else
        start_timer(attached, job, offer);
}

void sampler_attach(void **state, struct job_view *job, struct handover *offer,
                    struct handover *attachment)
{
    struct sampler_offer offered;
    struct attached *attached = *state;
    if (!handover_get(offer, &offered, sizeof offered))
        return;
    if (!attached) {
        *state = attached = NEW(struct attached);
        attached->memory = -1;
        attached->started = job->started;
        attached->level_count = schedule_levels(job->options, attached->levels);
        start(attached, job, &offered, offer);
    } else if (attached->events.descriptors.count &&
               perf_events_connect(&attached->events, offer) < 0) {
        attached->summary.no_samples = offered.no_rings;
    }
    text_append_bytes(&attachment->bytes, &attached->summary, sizeof attached->summary);
    if (attached->summary.method == REC__SAMPLER__METHOD__TIMER)
        ARRAY_PUSH(attachment->descriptors, attached->memory);
}

int64_t sampler_pace(void *state, int64_t now)
{
    struct attached *attached = state;
    while (now - attached->started >= attached->levels[attached->level].until_age) {
        perf_events_next_level(&attached->events, attached->level++);
        if (attached->channel.channel)
            attached->channel.channel->period_ns = attached->levels[attached->level].period_ns;
    }
    int64_t until_age = attached->levels[attached->level].until_age;
    return until_age == NEVER ? NEVER : attached->started + until_age;
}

void sampler_conclude(void *state, struct handover *last_word)
{
    struct attached *attached = state;
    if (attached->summary.method != REC__SAMPLER__METHOD__CYCLES)
        return;
    perf_events_total(&attached->events, &attached->summary.cycles, &attached->summary.running_ns);
    text_append_bytes(&last_word->bytes, &attached->summary, sizeof attached->summary);
}

void sampler_detach(void *state)
{
    struct attached *attached = state;
    /* Processes that outlive the job keep their timers, which then hardly ever fire. */
    if (attached->channel.channel)
        attached->channel.channel->period_ns = 3600 * SECOND;
    perf_events_close(&attached->events);
    channel_unmap(&attached->channel);
    close_indirect(&attached->memory);
    free(attached);
}
