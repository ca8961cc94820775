/* The CUDA source's half in the recorder: hears the agents and answers them. */
#include "source/cuda/cuda.h"

#include "base/clock.h"
#include "base/file.h"
#include "channel/receiver.h"
#include "source/cuda/client.h"
#include "source/cuda/plans.h"

#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

struct feed {
    struct cuda *cuda;
    struct launch *launch;
    struct channel_end channel;
    struct gpu_board *board;
    int bell;
    struct map clients;
};

struct cuda {
    const struct source_context *context;
    ARRAY(struct feed *) feeds;
    bool told_absence;
};

static void *cuda_open(const struct source_context *context)
{
    struct cuda *cuda = NEW(struct cuda);
    cuda->context = context;
    return cuda;
}

static void cuda_adopt(void *source, struct launch *launch, struct handover *attachment)
{
    struct cuda *cuda = source;
    struct cuda_attachment summary;
    if (!handover_get(attachment, &summary, sizeof summary))
        return;
    if (attachment->descriptors.count != CUDA_DESCRIPTORS) {
        if (!cuda->told_absence)
            record_note(cuda->context->writer, TOPIC_NO_GPU_AGENT, summary.reason, summary.fix);
        cuda->told_absence = true;
        return;
    }
    int *descriptors = attachment->descriptors.items;
    struct feed feed = {.cuda = cuda, .launch = launch};
    if (channel_map(descriptors[CUDA_CHANNEL], &feed.channel, NULL) < 0)
        return;
    feed.board = mmap(NULL, sizeof *feed.board, PROT_READ | PROT_WRITE, MAP_SHARED,
                      descriptors[CUDA_BOARD], 0);
    if (feed.board == MAP_FAILED) {
        channel_unmap(&feed.channel);
        return;
    }
    feed.board->recorders++;
    feed.bell = take_descriptor(&descriptors[CUDA_BELL]);
    source_watch(cuda->context, feed.bell);
    ARRAY_PUSH(cuda->feeds, xmemdup(&feed, sizeof feed));
}

static void post_answer(struct gpu_board *board, const char *uuid, const struct gpu_plan *plan)
{
    uint32_t count = MIN(board->answer_count, GPU_ANSWER_LIMIT);
    for (uint32_t i = 0; i < count; i++)
        if (strncmp(board->answers[i].uuid, uuid, GPU_UUID_SIZE) == 0)
            return;
    if (count == GPU_ANSWER_LIMIT)
        return;
    memcpy(board->answers[count].uuid, uuid, GPU_UUID_SIZE);
    board->answers[count].plan = *plan;
    board->answer_count = count + 1;
}

static void meet_client(struct feed *feed, const struct message *message,
                        const struct gpu_entry *entry)
{
    const struct source_context *context = feed->cuda->context;
    struct gpu_identity identity = entry->device;
    identity.uuid[sizeof identity.uuid - 1] = identity.model[sizeof identity.model - 1] =
        identity.chip[sizeof identity.chip - 1] = '\0';
    struct gpu_plan plan = {0};
    struct error error;
    bool watched = cuda_is_watched(context->options->gpus, identity.uuid);
    if (watched && identity.chip[0] &&
        cuda_plan_counters(identity.chip, context->options->gpu_counters, &plan, &error) < 0)
        record_note(context->writer, TOPIC_GPU_COUNTERS, error.message, "");
    if (identity.chip[0])
        post_answer(feed->board, identity.uuid, &plan);
    if (!watched)
        return;
    struct cuda_client *client = NEW(struct cuda_client);
    *client = (struct cuda_client){.id = entry->client, .pid = message->pid};
    map_put_pointer(&feed->clients, client->id, client);
    struct process_table *table = context->processes;
    struct process *process =
        process_discover(table, message->pid, feed->launch)
            ?: process_started(table, message->pid, message->parent, feed->launch, message->time);
    cuda_client_start(client, context, process_id(table, process), &identity, &plan);
}

static void on_message(void *context, const struct message *message)
{
    struct feed *feed = context;
    struct record_writer *writer = feed->cuda->context->writer;
    size_t size = MIN(message->size, MESSAGE_CAPACITY);
    for (size_t at = 0; message->kind == MESSAGE_GPU && at < size;) {
        struct gpu_entry entry = {0};
        memcpy(&entry, message->bytes + at, MIN(sizeof entry, size - at));
        if (entry.kind >= GPU_ENTRY_KINDS || entry.tail_size % 8)
            return;
        const void *tail = message->bytes + at + gpu_entry_head_size(entry.kind);
        at += gpu_entry_head_size(entry.kind) + entry.tail_size;
        if (at > size)
            return;
        struct cuda_client *client = map_get_pointer(&feed->clients, entry.client);
        if (entry.kind == GPU_ENTRY_TROUBLE) {
            AUTO_FREE char *detail = xstrndup(tail, entry.tail_size);
            cuda_write_trouble(writer, entry.trouble, detail);
        } else if (client) {
            client->last_heard = message->time;
            cuda_client_add(client, writer, &entry, tail);
        } else if (entry.kind == GPU_ENTRY_DEVICE) {
            meet_client(feed, message, &entry);
        }
    }
}

static int64_t cuda_drain(void *source, int64_t now UNUSED)
{
    struct cuda *cuda = source;
    ARRAY_FOR_EACH(feed, cuda->feeds) {
        char rings[256];
        while (read((*feed)->bell, rings, sizeof rings) > 0)
            ;
        channel_receive(&(*feed)->channel, clock_now(), on_message, *feed);
    }
    return NEVER;
}

/* Also forgets the clients whose process had gone before the last drain. */
static void write_feed(struct feed *feed, bool last)
{
    struct map living = {0};
    MAP_FOR_EACH(entry, &feed->clients) {
        struct cuda_client *client = (struct cuda_client *)entry->value;
        cuda_client_write(client, feed->cuda->context->writer);
        if (last || client->gone) {
            cuda_client_free(client);
            continue;
        }
        client->gone = kill(client->pid, 0) < 0 && errno == ESRCH;
        map_put_pointer(&living, client->id, client);
    }
    map_free(&feed->clients);
    feed->clients = living;
}

static void cuda_flush(void *source, int64_t now)
{
    struct cuda *cuda = source;
    cuda_drain(cuda, now);
    ARRAY_FOR_EACH(feed, cuda->feeds) {
        write_feed(*feed, false);
        if ((*feed)->clients.count)
            channel_reclaim(&(*feed)->channel);
    }
}

/* With no launch, all of them. */
static void cuda_release(void *source, struct launch *launch)
{
    struct cuda *cuda = source;
    for (size_t i = cuda->feeds.count; i-- > 0;) {
        struct feed *feed = cuda->feeds.items[i];
        if (launch && feed->launch != launch)
            continue;
        write_feed(feed, true);
        /* `flopsight run` has the pipe open too, so closing would not end the watch. */
        epoll_ctl(cuda->context->waiter, EPOLL_CTL_DEL, feed->bell, NULL);
        close_indirect(&feed->bell);
        munmap(feed->board, sizeof *feed->board);
        channel_unmap(&feed->channel);
        free(feed);
        ARRAY_REMOVE_UNORDERED(cuda->feeds, i);
    }
}

static void cuda_close(void *source)
{
    struct cuda *cuda = source;
    cuda_release(cuda, NULL);
    ARRAY_FREE(cuda->feeds);
    free(cuda);
}

const struct source_ops cuda_source = {
    .open = cuda_open,
    .adopt = cuda_adopt,
    .drain = cuda_drain,
    .tick = cuda_flush,
    .flush = cuda_flush,
    .release = cuda_release,
    .close = cuda_close,
    .attach = cuda_attach,
    .detach = cuda_detach,
};
