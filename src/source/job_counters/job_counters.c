#include "source/job_counters/job_counters.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "source/counters/counting.h"

#include <string.h>

/* Followed by an int for each slot: 0 if its descriptor comes along, or else -errno. */
struct attachment_header {
    uint64_t plan_hash;
    bool user_mode_only;
};

struct counted {
    uint32_t launch; /* 0 for the sum */
    struct counting *counting;
    struct reading *now, *written;
    bool has_written;
};

struct job_counters {
    const struct source_context *context;
    const struct plan *plan;
    bool described;
    ARRAY(struct counted) launches;
    struct counted sum;
};

static uint64_t hash_of(const struct plan *plan)
{
    uint64_t hash = 0;
    ARRAY_FOR_EACH(slot, plan->slots)
        hash = hash_string(hash + slot->group, slot->counter);
    return hash;
}

static void attach(void **state, struct job_view *job, struct handover *offer UNUSED,
                   struct handover *attachment)
{
    const struct plan *plan = job->options->counters ? job->options->counters->plan : NULL;
    if (!plan)
        return;
    struct counting *counting = *state = *state ?: counting_open(plan, COUNT_JOB, job->pid);
    struct attachment_header header = {hash_of(plan), counting->user_mode_only};
    text_append_bytes(&attachment->bytes, &header, sizeof header);
    for (size_t i = 0; i < plan->slots.count; i++) {
        int descriptor = counting->descriptors[i], failure = MIN(descriptor, 0);
        text_append_bytes(&attachment->bytes, &failure, sizeof failure);
        if (descriptor >= 0)
            ARRAY_PUSH(attachment->descriptors, descriptor);
    }
}

static void detach(void *state)
{
    counting_close(state);
}

static struct counted new_counted(const struct plan *plan, uint32_t launch)
{
    return (struct counted){.launch = launch,
                            .now = xcalloc(plan->slots.count, sizeof(struct reading)),
                            .written = xcalloc(plan->slots.count, sizeof(struct reading))};
}

static void *open_source(const struct source_context *context)
{
    const struct counter_setup *setup = context->options->counters;
    if (setup && !setup->plan)
        record_note(context->writer, TOPIC_COUNTERS, setup->why_not.message, "");
    if (!setup || !setup->plan)
        return NULL;
    struct job_counters *counters = NEW(struct job_counters);
    *counters = (struct job_counters){
        .context = context, .plan = setup->plan, .sum = new_counted(setup->plan, 0)};
    return counters;
}

/* Not at the start: it reads the whole topology, which would hold up the job. */
static void describe(struct job_counters *counters)
{
    const struct counter_setup *setup = counters->context->options->counters;
    size_t count = counters->plan->slots.count;
    AUTO_FREE char *hardware = hardware_save(engine_hardware(setup->engine));
    AUTO_FREE char *definitions = engine_save_definitions(setup->engine);
    AUTO_FREE char *selection = selection_save(&setup->selection);
    AUTO_FREE Rec__Counters__Column *columns = xcalloc(count, sizeof *columns);
    AUTO_FREE Rec__Counters__Column **pointers = xcalloc(count, sizeof *pointers);
    for (size_t i = 0; i < count; i++) {
        rec__counters__column__init(pointers[i] = &columns[i]);
        columns[i].counter = (char *)counters->plan->columns.items[i].counter;
        columns[i].group = counters->plan->columns.items[i].group;
    }
    Rec__Counters record = REC__COUNTERS__INIT;
    record.hardware = hardware;
    record.definitions = definitions;
    record.selection = selection;
    record.includes_default = setup->includes_default;
    record.columns = pointers;
    record.n_columns = count;
    record_write(counters->context->writer, &record.base);
    counters->described = true;
}

static void write_counts(struct job_counters *counters, struct counted *counted, int64_t now,
                         bool last)
{
    if (!counters->described)
        describe(counters);
    size_t count = counters->plan->slots.count;
    AUTO_FREE int64_t *steps = xcalloc(3 * count, sizeof *steps);
    AUTO_FREE char **failures = xcalloc(count, sizeof *failures);
    Rec__Counts record = REC__COUNTS__INIT;
    record.launch = counted->launch;
    record.time = record_time(counters->context->writer, now);
    record.last = last;
    record.counts = steps;
    record.enabled_ns = steps + count;
    record.running_ns = steps + 2 * count;
    record.n_counts = record.n_enabled_ns = record.n_running_ns = count;
    for (size_t i = 0; i < count; i++) {
        record.counts[i] = (int64_t)(counted->now[i].count - counted->written[i].count);
        record.enabled_ns[i] = (int64_t)(counted->now[i].enabled - counted->written[i].enabled);
        record.running_ns[i] = (int64_t)(counted->now[i].running - counted->written[i].running);
        counted->written[i] = counted->now[i];
    }
    if (counted->counting && !counted->has_written) {
        for (size_t i = 0; i < count; i++)
            failures[i] = (char *)(counted->counting->columns[i].failure ?: "");
        record.failures = failures;
        record.n_failures = count;
        record.user_mode_only = counted->counting->user_mode_only;
    }
    counted->has_written = true;
    record_write(counters->context->writer, &record.base);
}

static void adopt(void *source, struct launch *launch, struct handover *attachment)
{
    struct job_counters *counters = source;
    size_t count = counters->plan->slots.count, taken = 0;
    struct attachment_header header = {0};
    if (attachment->bytes.length == sizeof header + count * sizeof(int))
        memcpy(&header, attachment->bytes.bytes, sizeof header);
    if (header.plan_hash != hash_of(counters->plan)) {
        record_note(counters->context->writer, TOPIC_COUNTERS,
                    "the ranks of a node asked for different counters", "");
        return;
    }
    AUTO_FREE int *descriptors =
        xmemdup(attachment->bytes.bytes + sizeof header, count * sizeof(int));
    for (size_t i = 0; i < count; i++)
        if (descriptors[i] == 0)
            descriptors[i] = taken < attachment->descriptors.count
                                 ? take_descriptor(&attachment->descriptors.items[taken++])
                                 : -EMFILE;
    struct counted *counted =
        ARRAY_PUSH(counters->launches, new_counted(counters->plan, launch->number));
    counted->counting = counting_adopt(counters->plan, COUNT_JOB, descriptors);
    counted->counting->user_mode_only = header.user_mode_only;
}

static void tick(void *source, int64_t now)
{
    struct job_counters *counters = source;
    ARRAY_FOR_EACH(counted, counters->launches) {
        if (counted->counting) {
            counting_read(counted->counting, counted->now);
            write_counts(counters, counted, now, false);
        }
    }
}

static void flush(void *source, int64_t now)
{
    struct job_counters *counters = source;
    struct reading *sums = memset(counters->sum.now, 0, counters->plan->slots.count * sizeof *sums);
    ARRAY_FOR_EACH(counted, counters->launches) {
        if (counted->counting)
            counting_read(counted->counting, counted->now);
        if (counted->counting && !counted->has_written)
            write_counts(counters, counted, now, false);
        for (size_t i = 0; i < counters->plan->slots.count; i++) {
            sums[i].count += counted->now[i].count;
            sums[i].enabled += counted->now[i].enabled;
            sums[i].running += counted->now[i].running;
        }
    }
    write_counts(counters, &counters->sum, now, false);
}

static void release(void *source, struct launch *launch)
{
    struct job_counters *counters = source;
    ARRAY_FOR_EACH(counted, counters->launches) {
        if (counted->launch == launch->number) {
            counting_read(counted->counting, counted->now);
            write_counts(counters, counted, clock_now(), true);
            counting_close(TAKE(counted->counting));
        }
    }
}

static void counted_free(struct counted *counted)
{
    counting_close(counted->counting);
    free(counted->now);
    free(counted->written);
}

static void close_source(void *source)
{
    struct job_counters *counters = source;
    ARRAY_FOR_EACH(counted, counters->launches)
        counted_free(counted);
    counted_free(&counters->sum);
    ARRAY_FREE(counters->launches);
    free(counters);
}

const struct source_ops job_counters_source = {
    .open = open_source,
    .adopt = adopt,
    .tick = tick,
    .flush = flush,
    .release = release,
    .close = close_source,
    .attach = attach,
    .detach = detach,
};
