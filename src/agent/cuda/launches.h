/* Reads the driver's launch calls. The caller holds the agent's lock. */
#pragma once

#include "agent/cuda/measure.h"

/* The calls that launch_describe understands. The list ends with 0. */
extern const CUpti_CallbackId launch_calls[];

/* Fills in what and where. The shape is NULL if it cannot be told. False if there is no context. */
bool launch_describe(CUpti_CallbackId call, const CUpti_CallbackData *data, struct launch *launch);
/* The driver may use a handle again for something else. */
void launches_forget_graph(CUgraphExec graph);
void launches_forget_handles(void);
