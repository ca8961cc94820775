/* What to count on this machine's AMD GPUs, worked out before the job starts. */
#pragma once

#include "metric/plan.h"
#include "metric/request.h"
#include "source/amd/topology.h"

struct amd_chip {
    const char *name;
    struct engine *engine;
    struct selection selection;
    struct text label; /* the names that were asked for */
    struct plan *plan; /* NULL if nothing is counted */
    struct error why_not;
};

struct amd_setup {
    amd_gpus gpus;
    ARRAY(struct amd_chip) chips;
    struct pool claimed;
};

/* Takes from the request the names that a GPU here knows, and marks them in it as claimed. With no
 * such name, the GPUs count their default set. Mistakes are left for the CPU's setup to find. */
void amd_setup_prepare(struct amd_setup *setup, struct metric_request *request);
void amd_setup_free(struct amd_setup *setup);
const struct amd_chip *amd_setup_chip(const struct amd_setup *setup, const struct amd_gpu *gpu);
/* Whether it is the name of a set, metric or counter of the GPU's own. */
bool amd_chip_knows(const struct amd_chip *chip, const char *name);

/* Whether ROCm's runtime will find its SDK. If not, asking it to load a tool aborts the job. */
bool amd_sdk_is_installed(void);
#define AMD_NO_SDK "librocprofiler-sdk.so is not on the library path"
#define AMD_NO_SDK_FIX                                                                             \
    "install rocprofiler-sdk of ROCm 6.4 or later, and add its folder to LD_LIBRARY_PATH"
