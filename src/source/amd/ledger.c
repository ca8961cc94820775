#include "source/amd/ledger.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The most that a process can take with it when it is killed. */
#define LONGEST_PERIOD (100 * MILLISECOND)

struct amd_ledger *amd_ledger_map(int descriptor)
{
    void *memory =
        mmap(NULL, sizeof(struct amd_ledger), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void amd_ledger_unmap(struct amd_ledger *ledger)
{
    if (ledger)
        munmap(ledger, sizeof *ledger);
}

static void open_account(struct amd_account *account, const struct amd_gpu *gpu,
                         const struct plan *plan)
{
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&account->driver, &shared);
    pthread_mutexattr_destroy(&shared);
    account->render_minor = gpu->render_minor;
    ARRAY_FOR_EACH(slot, plan->slots) {
        struct amd_counter *counter = &account->counters[account->counter_count++];
        snprintf(counter->name, sizeof counter->name, "%s", slot->counter);
        counter->pass = slot->group;
    }
}

int amd_ledger_create(const struct source_context *context, struct error *error)
{
    struct amd_ledger *ledger = NULL;
    AUTO_CLOSE int memory = memfd_create("flopsight-rocm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory < 0 || fchmod(memory, 0600) < 0 || ftruncate(memory, sizeof *ledger) < 0 ||
        fcntl(memory, F_ADD_SEALS, AMD_LEDGER_SEALS) < 0 || !(ledger = amd_ledger_map(memory)))
        return error_from_errno(error, "cannot create shared memory");
    ledger->period_ns = MIN(context->options->interval_ns ?: LONGEST_PERIOD, LONGEST_PERIOD);
    /* A little before each of the recorder's ticks. */
    ledger->origin = context->started - ledger->period_ns / 4;
    const struct amd_setup *setup = context->options->amd;
    ARRAY_FOR_EACH(gpu, setup->gpus) {
        const struct plan *plan = amd_setup_chip(setup, gpu)->plan;
        if (plan)
            open_account(&ledger->accounts[gpu->index], gpu, plan);
    }
    amd_ledger_unmap(ledger);
    return take_descriptor(&memory);
}

static char *explain_refusal(const struct amd_counter *counter)
{
    return counter->refusal == AMD_ACCEPTED
               ? xstrdup("")
               : xasprintf("this rocprofiler-sdk %s %s",
                           counter->refusal == AMD_NO_SUCH_COUNTER ? "has no counter" : "refuses",
                           counter->name);
}

static void describe(struct amd_bookkeeper *keeper, const struct source_context *context,
                     const struct amd_account *account, size_t count)
{
    const struct amd_chip *chip = amd_setup_chip(context->options->amd, keeper->gpu);
    AUTO_FREE char *definitions = engine_save_definitions(chip->engine);
    AUTO_FREE char *selection = selection_save(&chip->selection);
    char *names[AMD_COUNTER_LIMIT], *failures[AMD_COUNTER_LIMIT];
    uint32_t passes[AMD_COUNTER_LIMIT];
    for (size_t i = 0; i < count; i++) {
        struct amd_counter counter = account->counters[i];
        counter.name[sizeof counter.name - 1] = '\0';
        names[i] = xstrdup(counter.name);
        failures[i] = explain_refusal(&counter);
        passes[i] = counter.pass;
    }
    Rec__DeviceCounters record = REC__DEVICE_COUNTERS__INIT;
    record.gpu = keeper->gpu_number;
    record.launch = keeper->launch;
    record.ledger = keeper->ledger->origin;
    record.chip = (char *)chip->name;
    record.definitions = definitions;
    record.selection = selection;
    record.label = (char *)text_string(&chip->label);
    record.counters = names;
    record.failures = failures;
    record.passes = passes;
    record.n_counters = record.n_failures = record.n_passes = count;
    keeper->number = record_write(context->writer, &record.base);
    for (size_t i = 0; i < count; i++) {
        free(names[i]);
        free(failures[i]);
    }
}

static void note_failures(const struct amd_account *account, struct record_writer *writer)
{
    struct error reason = {""};
    int length = sizeof account->failed_call - 1, status = account->failure;
    if (status == AMD_CALL_MISSING)
        error_describe(&reason, 0, "this rocprofiler-sdk lacks %.*s", length, account->failed_call);
    else if (status)
        error_describe(&reason, 0, "%.*s failed with status %d", length, account->failed_call,
                       status);
    if (account->used_after_fork)
        record_note(writer, TOPIC_AMD_COUNTERS,
                    "a process was forked between loading ROCm and using it, and cannot sample",
                    "start such workers with exec, as Python's spawn method does");
    if (status)
        record_note(writer, TOPIC_AMD_COUNTERS, reason.message,
                    status == AMD_CALL_MISSING ? "use ROCm 6.4 or later" : "");
}

void amd_bookkeeper_write(struct amd_bookkeeper *keeper, const struct source_context *context,
                          bool as_sample)
{
    const struct amd_account *account = &keeper->ledger->accounts[keeper->gpu->index];
    size_t count = MIN(account->counter_count, AMD_COUNTER_LIMIT);
    note_failures(account, context->writer);
    struct amd_totals totals;
    uint32_t edition = account->edition;
    amd_account_read(account, &totals);
    as_sample &= totals.time != keeper->last_sample;
    if (!edition || (edition == keeper->written_edition && !as_sample))
        return;
    if (!keeper->number)
        describe(keeper, context, account, count);
    keeper->written_edition = edition;
    keeper->last_sample = as_sample ? totals.time : keeper->last_sample;

    Rec__DeviceCounts record = REC__DEVICE_COUNTS__INIT;
    record.counters = keeper->number;
    record.time = totals.time ? record_time(context->writer, totals.time) : 0;
    record.is_sample = as_sample;
    record.pid = totals.pid;
    record.counts = totals.counts;
    record.running_ns = totals.running_ns;
    record.n_counts = record.n_running_ns = count;
    record.enabled_ns = totals.enabled_ns;
    record.cut_short = totals.cut_short || totals.counting;
    record.handed_over = totals.handed_over;
    record_write(context->writer, &record.base);
}
