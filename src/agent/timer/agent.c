#include "agent/timer/agent.h"

#include "agent/preload/preload.h"
#include "base/clock.h"
#include "base/raw_syscall.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PROCESS_NAME_SIZE 16

const char agent_variable[] = CHANNEL_VARIABLE;
struct channel *channel;
static int32_t own_pid;

int64_t agent_now(void)
{
    struct timespec time = {0};
    raw_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

struct message *message_begin(enum message_kind kind, int *slot)
{
    int32_t tid = (int32_t)raw_syscall(SYS_gettid);
    if (!channel || (*slot = channel_claim(channel, kind, tid)) < 0)
        return NULL;
    struct message *message = channel_message(channel, *slot);
    message->kind = kind;
    message->pid = own_pid;
    message->tid = tid;
    message->time = agent_now();
    message->size = 0;
    return message;
}

static void announce(enum message_kind kind, int32_t parent)
{
    int slot;
    own_pid = (int32_t)raw_syscall(SYS_getpid);
    struct message *message = message_begin(kind, &slot);
    if (!message)
        return;
    message->parent = parent;
    message->size = PROCESS_NAME_SIZE;
    raw_syscall(SYS_prctl, PR_GET_NAME, message->bytes);
    channel_send(channel, slot);
}

static void forked(void)
{
    announce(MESSAGE_FORK, own_pid);
    modules_forked();
    sampling_forked();
}

void agent_start(const char *memory_path)
{
    channel = preload_map_memory(memory_path);
    if (!channel)
        return;
    announce(MESSAGE_EXEC, (int32_t)raw_syscall(SYS_getppid));
    modules_start();
    pthread_atfork(NULL, NULL, forked);
    threads_start();
}

void agent_left_behind(const char *program, enum preload_obstacle obstacle)
{
    int slot;
    struct message *message =
        strlen(program) < PATH_MAX ? message_begin(MESSAGE_UNSAMPLED, &slot) : NULL;
    if (!message)
        return;
    char *text = (char *)message->bytes;
    char *end = stpcpy(stpcpy(stpcpy(text, program), " "), preload_obstacle_text(obstacle));
    message->size = (uint32_t)(end + 1 - text);
    channel_send(channel, slot);
}
