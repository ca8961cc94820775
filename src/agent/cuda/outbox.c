#include "agent/cuda/outbox.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/raw_syscall.h"
#include "channel/attach.h"
#include "channel/channel.h"

#include <string.h>
#include <unistd.h>

#define LONGEST_WAIT_FOR_PLAN (2 * SECOND)

static struct channel *channel;
static const struct gpu_board *board;
static char *bell;
static int slot = -1;
static uint32_t troubles_told;

bool outbox_open(void)
{
    AUTO_FREE char *paths = xstrdup(getenv(GPU_VARIABLE) ?: "");
    char *rest = paths;
    channel = attach_memory(strsep(&rest, ":"));
    board = channel && rest ? attach_memory(strsep(&rest, ":")) : NULL;
    bell = xstrdup(rest ?: "");
    return board;
}

const struct gpu_board *outbox_board(void)
{
    return board;
}

void outbox_send(void)
{
    if (slot < 0)
        return;
    channel_message(channel, slot)->time = clock_now();
    channel_send(channel, slot);
    slot = -1;
}

static struct message *message_with_room(size_t size)
{
    if (slot >= 0 && channel_message(channel, slot)->size + size <= MESSAGE_CAPACITY)
        return channel_message(channel, slot);
    outbox_send();
    slot = channel_claim(channel, MESSAGE_GPU, getpid());
    if (slot < 0)
        return NULL;
    struct message *message = channel_message(channel, slot);
    *message = (struct message){.kind = MESSAGE_GPU, .pid = getpid(), .parent = getppid()};
    return message;
}

bool outbox_add(struct gpu_entry entry, const void *tail, size_t tail_size)
{
    size_t head_size = gpu_entry_head_size(entry.kind);
    entry.tail_size = (uint32_t)(tail_size + 7) / 8 * 8;
    struct message *message = message_with_room(head_size + entry.tail_size);
    if (!message)
        return false;
    uint8_t *at = mempcpy(message->bytes + message->size, &entry, head_size);
    memset(at, 0, entry.tail_size);
    if (tail_size)
        memcpy(at, tail, tail_size);
    message->size += (uint32_t)head_size + entry.tail_size;
    return true;
}

void outbox_trouble(enum gpu_trouble trouble, const char *detail)
{
    struct gpu_entry entry = {.kind = GPU_ENTRY_TROUBLE, .trouble = trouble};
    if (!(troubles_told >> trouble & 1) && outbox_add(entry, detail, strlen(detail)))
        troubles_told |= 1U << trouble;
    outbox_send();
}

static const struct gpu_plan *find_plan(const char *uuid)
{
    for (uint32_t i = 0; i < MIN(board->answer_count, GPU_ANSWER_LIMIT); i++)
        if (strcmp(board->answers[i].uuid, uuid) == 0)
            return &board->answers[i].plan;
    return NULL;
}

const struct gpu_plan *outbox_await_plan(const char *uuid)
{
    outbox_send();
    /* Open for reading too, so that the write can never raise SIGPIPE. */
    long file = raw_syscall(SYS_openat, AT_FDCWD, bell, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return find_plan(uuid);
    raw_syscall(SYS_write, file, "", 1);
    raw_syscall(SYS_close, file);
    for (int64_t limit = clock_now() + LONGEST_WAIT_FOR_PLAN;
         !find_plan(uuid) && clock_now() < limit;)
        usleep(500);
    return find_plan(uuid);
}
