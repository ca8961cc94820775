/* The AMD GPUs that the kernel's compute driver lets us use, and which of them a job can see. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct amd_gpu {
    uint32_t index; /* as ROCR_VISIBLE_DEVICES numbers it */
    uint32_t render_minor, max_clock_mhz;
    uint64_t board; /* the PCI address without its function, which partitions share */
    bool later_partition;
    char chip[16], uuid[48], model[96];
};
typedef ARRAY(struct amd_gpu) amd_gpus;

/* Costs one failed open on a machine with none. */
void amd_find_gpus(amd_gpus *gpus);

typedef ARRAY(uint32_t) amd_choice;

/* `asked` is the value of --gpus, or NULL for those that ROCm's variables leave visible. Fails if a
 * list has an entry that names nothing; as in ROCm, the entries before it still count. */
int amd_choose_gpus(const amd_gpus *gpus, const char *asked, amd_choice *chosen,
                    struct error *error);
