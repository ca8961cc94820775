/* The channel as flopsight's own processes see it. */
#pragma once

#include "base/error.h"
#include "channel/channel.h"

struct channel_end {
    struct channel *channel;
    /* Our own copy: a job that scribbles on its memory can change the channel's. */
    uint32_t slot_count;
};

/* These give a memfd that only this user can open. */
int shared_memory_create(size_t size, struct error *error);
int channel_create(uint32_t slot_count, struct error *error);
int channel_map(int descriptor, struct channel_end *end, struct error *error);
void channel_unmap(struct channel_end *end);

typedef void message_visitor(void *context, const struct message *message);

/* Visits the messages sent up to `now` in order of time, frees their slots and gives their number.
 */
size_t channel_receive(const struct channel_end *end, int64_t now, message_visitor *visit,
                       void *context);
/* Frees the slots of senders that died while writing. */
void channel_reclaim(const struct channel_end *end);
