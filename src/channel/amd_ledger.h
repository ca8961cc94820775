/* The memory that a node's ROCm agents share with its recorder.
 *
 * An AMD GPU has one set of counters for all of its processes, and starting them sets them to zero.
 * So one process at a time drives a GPU, and adds to totals that the next one carries on. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define AMD_LEDGER_VARIABLE "FLOPSIGHT_ROCM_LEDGER"
#define AMD_LEDGER_SEALS (F_SEAL_SHRINK | F_SEAL_GROW)
#define AMD_GPU_LIMIT 128
#define AMD_COUNTER_LIMIT 128
#define AMD_COUNTER_NAME_SIZE 56
/* In place of a status: the SDK has no such call. */
#define AMD_CALL_MISSING (-1)

enum amd_refusal { AMD_ACCEPTED, AMD_NO_SUCH_COUNTER, AMD_COUNTER_REFUSED };

struct amd_counter {
    char name[AMD_COUNTER_NAME_SIZE];
    uint32_t pass; /* the counters of a pass are adjacent */
    _Atomic uint32_t refusal;
};

struct amd_totals {
    int64_t time; /* of the last sample; 0 before the first */
    int64_t enabled_ns;
    int32_t pid;
    uint32_t turns; /* so that short processes do not all count the first pass */
    bool counting;
    /* Work may be missing: a process ended without a last sample, or it went on in another's. */
    bool cut_short, handed_over;
    uint64_t counts[AMD_COUNTER_LIMIT];
    int64_t running_ns[AMD_COUNTER_LIMIT];
};

struct amd_account {
    /* Set last, once the recorder has filled in the rest. */
    _Atomic bool wanted;
    uint32_t render_minor;
    uint32_t counter_count;
    struct amd_counter counters[AMD_COUNTER_LIMIT];
    /* Robust, so that it passes on when its holder is killed. */
    pthread_mutex_t driver;
    /* The SDK's call that failed, if one did. */
    _Atomic int32_t failure;
    char failed_call[64];
    _Atomic bool used_after_fork;
    /* Written in turn, so that a kill always leaves one whole. */
    _Atomic uint32_t edition;
    struct amd_totals totals[2];
};

struct amd_ledger {
    /* Samples are due at origin + n * period. */
    int64_t origin, period_ns;
    struct amd_account accounts[AMD_GPU_LIMIT]; /* in the kernel's order of GPUs */
};

static inline void amd_account_read(const struct amd_account *account, struct amd_totals *totals)
{
    uint32_t edition;
    do {
        edition = account->edition;
        *totals = account->totals[edition % 2];
        atomic_thread_fence(memory_order_acquire);
    } while (edition != account->edition);
}

/* For the holder of the driver's lock. */
static inline void amd_account_write(struct amd_account *account, const struct amd_totals *totals)
{
    account->totals[(account->edition + 1) % 2] = *totals;
    account->edition++;
    atomic_thread_fence(memory_order_release);
}
