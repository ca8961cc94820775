/* The sampler's half in the recorder. */
#include "source/sampler/sampler.h"

#include "base/clock.h"
#include "channel/receiver.h"
#include "source/sampler/feeds.h"
#include "source/sampler/rings.h"

#include <stdio.h>

/* While processes and libraries come and go, we look often, to find their files still there. */
#define SHORTEST_PAUSE (4 * MILLISECOND)
#define LONGEST_PAUSE_FOR_RINGS (100 * MILLISECOND)
/* A full ring wakes us. A full channel cannot. */
#define LONGEST_PAUSE_FOR_CHANNELS (50 * MILLISECOND)

struct agent_channel {
    struct launch *launch;
    struct channel_end end;
};

struct sampler {
    struct feed feed;
    struct rings rings;
    ARRAY(struct agent_channel) channels;
    struct launch *only_launch;
    size_t launch_count;
    int64_t pause;
};

static void *sampler_open(const struct source_context *context)
{
    if (context->options->sampler == SAMPLER_OFF) {
        record_note(context->writer, TOPIC_NOT_SAMPLED, "sampling was turned off", "");
        return NULL;
    }
    struct sampler *sampler = NEW(struct sampler);
    sampler->feed.context = context;
    sampler->feed.profile = profile_new(context);
    if (context->options->sampler == SAMPLER_TIMER)
        snprintf(sampler->rings.failure.reason, sizeof sampler->rings.failure.reason,
                 "--sampler timer was given");
    return sampler;
}

static void sampler_offer(void *source, const struct launch *launch, struct handover *handover)
{
    struct sampler *sampler = source;
    struct sampler_offer offer = {.cpus = launch->possible_cpus};
    rings_offer(&sampler->rings, sampler->feed.context, launch, &offer, handover);
    text_append_bytes(&handover->bytes, &offer, sizeof offer);
}

static void note_shortfall(struct record_writer *writer, const char *topic,
                           const struct shortfall *shortfall)
{
    if (shortfall->reason[0])
        record_note(writer, topic, shortfall->reason, shortfall->fix);
}

static void write_sampler(struct record_writer *writer, const struct launch *launch,
                          const struct sampler_attachment *attachment)
{
    Rec__Sampler record = REC__SAMPLER__INIT;
    record.launch = launch->number;
    record.method = attachment->method;
    record.includes_system = attachment->includes_system;
    record.cycles = attachment->cycles;
    record.running_ns = attachment->running_ns;
    record_write(writer, &record.base);
}

static void sampler_hear(void *source, struct launch *launch, struct handover *last_word)
{
    struct sampler_attachment attachment;
    if (handover_get(last_word, &attachment, sizeof attachment))
        write_sampler(((struct sampler *)source)->feed.context->writer, launch, &attachment);
}

static void sampler_adopt(void *source, struct launch *launch, struct handover *handover)
{
    struct sampler *sampler = source;
    struct record_writer *writer = sampler->feed.context->writer;
    struct sampler_attachment attachment;
    if (!handover_get(handover, &attachment, sizeof attachment))
        return;
    note_shortfall(writer, TOPIC_SAMPLER, &attachment.no_perf);
    note_shortfall(writer, TOPIC_NOT_SAMPLED, &attachment.no_samples);
    write_sampler(writer, launch, &attachment);

    bool cycles = attachment.method == REC__SAMPLER__METHOD__CYCLES;
    launch->reports_forks = cycles || attachment.method == REC__SAMPLER__METHOD__CPU_CLOCK;
    map_put(&sampler->feed.counts_cycles, launch->number, cycles);
    sampler->only_launch = sampler->launch_count++ ? NULL : launch;
    sampler->pause = 0;

    struct agent_channel channel = {.launch = launch};
    struct error error = {"the recorder has no descriptor left; raise ulimit -n"};
    if (attachment.method != REC__SAMPLER__METHOD__TIMER)
        return;
    if (handover->descriptors.count &&
        channel_map(handover->descriptors.items[0], &channel.end, &error) == 0)
        ARRAY_PUSH(sampler->channels, channel);
    else
        record_note(writer, TOPIC_NOT_SAMPLED, error.message, "");
}

static int64_t sampler_drain(void *source, int64_t now)
{
    struct sampler *sampler = source;
    struct feed *feed = &sampler->feed;
    profile_begin_round(feed->profile);
    feed->saw_new_code = false;
    feed->launch = sampler->only_launch;
    rings_drain(&sampler->rings, now, feed_perf_record, feed);

    bool crowded = false;
    ARRAY_FOR_EACH(channel, sampler->channels) {
        feed->launch = channel->launch;
        size_t received = channel_receive(&channel->end, now, feed_agent_message, feed);
        crowded |= received > channel->end.slot_count / 6;
        profile_lost(feed->profile, atomic_exchange(&channel->end.channel->lost, 0));
    }
    int64_t longest =
        sampler->channels.count ? LONGEST_PAUSE_FOR_CHANNELS : LONGEST_PAUSE_FOR_RINGS;
    int64_t pause = feed->saw_new_code ? 0 : crowded ? sampler->pause / 2 : sampler->pause * 3 / 2;
    sampler->pause = CLAMP(pause, SHORTEST_PAUSE, longest);
    return now + sampler->pause;
}

static void sampler_flush(void *source, int64_t now UNUSED)
{
    struct sampler *sampler = source;
    ARRAY_FOR_EACH(channel, sampler->channels)
        channel_reclaim(&channel->end);
    profile_flush(sampler->feed.profile);
}

static void sampler_release(void *source, struct launch *launch)
{
    struct sampler *sampler = source;
    for (size_t i = sampler->channels.count; i-- > 0;) {
        if (sampler->channels.items[i].launch == launch) {
            channel_unmap(&sampler->channels.items[i].end);
            ARRAY_REMOVE_UNORDERED(sampler->channels, i);
        }
    }
}

static void sampler_close(void *source)
{
    struct sampler *sampler = source;
    rings_free(&sampler->rings);
    ARRAY_FOR_EACH(channel, sampler->channels)
        channel_unmap(&channel->end);
    ARRAY_FREE(sampler->channels);
    profile_finish(sampler->feed.profile);
    map_free(&sampler->feed.counts_cycles);
    free(sampler);
}

const struct source_ops sampler_source = {
    .open = sampler_open,
    .offer = sampler_offer,
    .adopt = sampler_adopt,
    .drain = sampler_drain,
    .flush = sampler_flush,
    .hear = sampler_hear,
    .release = sampler_release,
    .close = sampler_close,
    .attach = sampler_attach,
    .pace = sampler_pace,
    .conclude = sampler_conclude,
    .detach = sampler_detach,
};
