/* Samples stacks from inside the job, where perf_event_open is refused. */
#pragma once

#include "channel/channel.h"

/* NULL if this process is not sampled. */
extern struct channel *channel;

int64_t agent_now(void);
/* Fills in the sender and the time. Gives NULL if the channel is full. */
struct message *message_begin(enum message_kind kind, int *slot);

void modules_start(void);
void modules_forked(void);

/* Puts our handler in front of whichever one the C library has by now. */
void signal_install(void);
void sampling_start(void *stack_top);
void sampling_forked(void);
void sampling_stop(void);

void threads_start(void);
