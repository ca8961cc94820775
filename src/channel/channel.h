/* Shared memory through which agents in a job's processes send messages to the recorder.
 *
 * It is a pool of slots, not a ring: a sender that is killed half-way holds up nobody. The memory
 * is a memfd that `flopsight run` keeps open, so it takes no room in /dev/shm and outlives both the
 * senders and the recorder. Sending is inline, takes no lock and is safe in a signal handler. */
#pragma once

#include "base/build_id.h"
#include "base/macros.h"
#include "base/registers.h"

#include <stdatomic.h>

/* Holds the path through which an agent opens the channel. */
#define CHANNEL_VARIABLE "FLOPSIGHT_CHANNEL"
#define CHANNEL_SLOT_SIZE (32 * KIB)

enum message_kind {
    MESSAGE_SAMPLE,
    MESSAGE_EXEC,
    MESSAGE_FORK,
    MESSAGE_MODULES,      /* replaces the process's list */
    MESSAGE_MORE_MODULES, /* continues it */
    MESSAGE_UNSAMPLED,    /* a program that no agent can enter */
    MESSAGE_GPU,          /* entries as in gpu_entry.h */
};

struct message_module {
    uint64_t start, size, offset;
    struct build_id build_id;
    uint16_t record_size; /* a multiple of 8 */
    char path[];
};

struct message {
    enum message_kind kind;
    int32_t pid, tid;
    int32_t parent;
    int64_t time;
    int64_t weight_ns;
    struct registers registers;
    uint32_t size;
    /* A stack, modules, a process's name, or a reason. */
    _Alignas(8) uint8_t bytes[];
};

#define MESSAGE_CAPACITY (CHANNEL_SLOT_SIZE - sizeof(struct message))
#define CHANNEL_SLOT_LIMIT 2048
#define CHANNEL_HEADER_SIZE (64 * KIB)
#define SLOT_FREE 0
#define SLOT_READY (-1)

struct channel {
    _Atomic int64_t period_ns;
    _Atomic uint64_t lost;
    uint32_t slot_count;
    /* Free, ready, or the process that is writing. */
    _Atomic int32_t states[CHANNEL_SLOT_LIMIT];
};

static inline size_t channel_size(uint32_t slot_count)
{
    return CHANNEL_HEADER_SIZE + slot_count * CHANNEL_SLOT_SIZE;
}

static inline struct message *channel_message(struct channel *channel, uint32_t slot)
{
    return (struct message *)((char *)channel + channel_size(slot));
}

/* Gives a slot, or -1 if all are taken. Low slots come first, so that few pages are ever touched.
 * Samples leave the last quarter to the messages that they depend on. */
static inline int channel_claim(struct channel *channel, enum message_kind kind, int32_t pid)
{
    uint32_t count = channel->slot_count - (kind == MESSAGE_SAMPLE ? channel->slot_count / 4 : 0);
    for (uint32_t slot = 0; slot < count; slot++) {
        int32_t state = atomic_load_explicit(&channel->states[slot], memory_order_relaxed);
        if (state == SLOT_FREE &&
            atomic_compare_exchange_strong(&channel->states[slot], &state, pid))
            return (int)slot;
    }
    if (kind == MESSAGE_SAMPLE)
        atomic_fetch_add(&channel->lost, 1);
    return -1;
}

static inline void channel_send(struct channel *channel, int slot)
{
    atomic_store_explicit(&channel->states[slot], SLOT_READY, memory_order_release);
}
