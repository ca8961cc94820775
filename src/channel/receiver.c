#include "channel/receiver.h"

#include "base/clock.h"
#include "base/file.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct channel) <= CHANNEL_HEADER_SIZE, "the header must fit");

struct arrival {
    int64_t time;
    enum message_kind kind;
    uint32_t slot;
};

int shared_memory_create(size_t size, struct error *error)
{
    AUTO_CLOSE int memory = memfd_create("flopsight", MFD_CLOEXEC);
    if (memory < 0 || fchmod(memory, 0600) < 0 || ftruncate(memory, (off_t)size) < 0)
        return error_from_errno(error, "cannot create shared memory");
    return take_descriptor(&memory);
}

int channel_create(uint32_t slot_count, struct error *error)
{
    slot_count = MIN(slot_count, CHANNEL_SLOT_LIMIT);
    AUTO_CLOSE int memory = shared_memory_create(channel_size(slot_count), error);
    if (memory >= 0 &&
        pwrite(memory, &slot_count, sizeof slot_count, offsetof(struct channel, slot_count)) < 0)
        return error_from_errno(error, "cannot write to shared memory");
    return take_descriptor(&memory);
}

int channel_map(int descriptor, struct channel_end *end, struct error *error)
{
    struct stat file;
    void *memory = MAP_FAILED;
    if (fstat(descriptor, &file) == 0)
        memory = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        return error_from_errno(error, "cannot map shared memory");
    end->channel = memory;
    end->slot_count = (uint32_t)((file.st_size - CHANNEL_HEADER_SIZE) / CHANNEL_SLOT_SIZE);
    return 0;
}

void channel_unmap(struct channel_end *end)
{
    if (end->channel)
        munmap(end->channel, channel_size(end->slot_count));
    end->channel = NULL;
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    return COMPARE(a->time, b->time) ?: COMPARE(a->kind, b->kind);
}

size_t channel_receive(const struct channel_end *end, int64_t now, message_visitor *visit,
                       void *context)
{
    struct channel *channel = end->channel;
    struct arrival arrivals[CHANNEL_SLOT_LIMIT];
    size_t count = 0;
    for (uint32_t slot = 0; slot < end->slot_count; slot++) {
        if (atomic_load_explicit(&channel->states[slot], memory_order_acquire) != SLOT_READY)
            continue;
        /* A message from during this scan waits, as an earlier one may be in a slot behind us.
         * One from far ahead has a clock of its own, and would wait for ever. */
        const struct message *message = channel_message(channel, slot);
        if (message->time <= now || message->time > now + 10 * SECOND)
            arrivals[count++] = (struct arrival){message->time, message->kind, slot};
    }
    qsort(arrivals, count, sizeof *arrivals, compare_arrivals);
    for (size_t i = 0; i < count; i++) {
        const struct message *message = channel_message(channel, arrivals[i].slot);
        if (message->size <= MESSAGE_CAPACITY)
            visit(context, message);
        atomic_store_explicit(&channel->states[arrivals[i].slot], SLOT_FREE, memory_order_release);
    }
    return count;
}

void channel_reclaim(const struct channel_end *end)
{
    for (uint32_t slot = 0; slot < end->slot_count; slot++) {
        int32_t writer = atomic_load(&end->channel->states[slot]);
        if (writer > 0 && kill(writer, 0) < 0 && errno == ESRCH)
            atomic_compare_exchange_strong(&end->channel->states[slot], &writer, SLOT_FREE);
    }
}
