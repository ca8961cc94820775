#include "agent/timer/agent.h"

#include "agent/preload/preload.h"
#include "base/clock.h"
#include "base/raw_syscall.h"
#include "channel/attach.h"

#include <fcntl.h>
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
    if (!channel || !own_pid || (*slot = channel_claim(channel, kind, own_pid)) < 0)
        return NULL;
    struct message *message = channel_message(channel, *slot);
    message->kind = kind;
    message->pid = own_pid;
    message->tid = (int32_t)raw_syscall(SYS_gettid);
    message->time = agent_now();
    message->size = 0;
    return message;
}

/* In a PID namespace of the job's own, getpid() is not the recorder's number for us. The /proc
 * through which we reach the channel is the recorder's, so its "self" is. */
static int32_t pid_for_recorder(void)
{
    char digits[16] = "";
    int32_t pid = 0;
    if (raw_syscall(SYS_faccessat, AT_FDCWD, preload_paths.memory, F_OK) == 0)
        raw_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self", digits, sizeof digits - 1);
    for (const char *at = digits; *at; at++)
        pid = pid * 10 + (*at - '0');
    /* A child that has changed its user or root is still known by its pid, if its parent was. */
    return pid
               ?: raw_syscall(SYS_getppid) == own_pid && own_pid ? (int32_t)raw_syscall(SYS_getpid)
                                                                 : 0;
}

static void announce(enum message_kind kind, int32_t parent)
{
    int slot;
    own_pid = pid_for_recorder();
    if (kind == MESSAGE_EXEC && own_pid != raw_syscall(SYS_getpid))
        parent = 0;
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
    channel = attach_memory(memory_path);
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
