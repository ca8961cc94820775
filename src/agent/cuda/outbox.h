/* The agent's end of the channel and of the board. The caller holds the agent's lock. */
#pragma once

#include "channel/gpu_entry.h"

/* False if no recorder is listening. */
bool outbox_open(void);
const struct gpu_board *outbox_board(void);

/* False if the channel is full. */
bool outbox_add(struct gpu_entry entry, const void *tail, size_t tail_size);
void outbox_send(void);
/* Each kind is told once. */
void outbox_trouble(enum gpu_trouble trouble, const char *detail);
/* Sends, then waits for the recorder to say what to count on that GPU. NULL if it does not. */
const struct gpu_plan *outbox_await_plan(const char *uuid);
