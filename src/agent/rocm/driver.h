/* A thread for each GPU, which waits until no other process drives it and then samples it. */
#pragma once

#include "agent/rocm/device.h"

/* Returns once the SDK knows to ask for the counters as HSA comes up, so that no kernel is missed.
 */
void driver_start(const struct amd_ledger *ledger, struct device *device);
/* Takes each GPU's last sample and passes it on. Does nothing in a forked child. */
void drivers_finish(void);
