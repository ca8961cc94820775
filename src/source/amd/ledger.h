/* The recorder's side of channel/amd_ledger.h. */
#pragma once

#include "channel/amd_ledger.h"
#include "source/amd/setup.h"
#include "source/source.h"

/* Gives the descriptor of a ledger that has an account for each GPU, none of them wanted yet. */
int amd_ledger_create(const struct source_context *context, struct error *error);
/* NULL on failure. */
struct amd_ledger *amd_ledger_map(int descriptor);
void amd_ledger_unmap(struct amd_ledger *ledger);

/* Writes one GPU's account as records. */
struct amd_bookkeeper {
    const struct amd_ledger *ledger;
    const struct amd_gpu *gpu;
    uint32_t gpu_number, launch;
    uint32_t number; /* of its DeviceCounters record, once written */
    uint32_t written_edition;
    int64_t last_sample;
};

/* Writes the totals if they have changed. Unless `as_sample`, only for the sake of a kill. */
void amd_bookkeeper_write(struct amd_bookkeeper *keeper, const struct source_context *context,
                          bool as_sample);
