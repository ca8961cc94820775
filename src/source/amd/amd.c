#include "source/amd/amd.h"

#include "base/clock.h"
#include "base/file.h"
#include "source/amd/ledger.h"
#include "source/amd/sensors.h"

#include <string.h>

struct attachment {
    bool chosen[AMD_GPU_LIMIT];
    struct error bad_choice, not_counted;
    bool lacks_sdk, has_agent;
};

struct watched_gpu {
    struct amd_sensors sensors;
    struct series series, gtt_series;
    struct amd_bookkeeper keeper;
};

struct amd {
    const struct source_context *context;
    struct series_layout layout, gtt_layout;
    ARRAY(struct watched_gpu) watched;
    int64_t last_point;
    int ledger_memory;
    struct amd_ledger *ledger;
};

static bool is_needed(const struct source_options *options)
{
    return options->amd && !(options->gpus && equals(options->gpus, "none"));
}

/* `flopsight run` keeps the ledger, so that it outlasts a recorder. */
struct job_half {
    int ledger_memory;
    struct attachment attachment;
};

/* The SDK drops a last entry that no colon follows, unless it is the only one. */
static void add_tool(struct job_view *job, const char *library)
{
    const char *others = getenv("ROCP_TOOL_LIBRARIES") ?: "";
    ARRAY_PUSH(job->environment, xasprintf("ROCP_TOOL_LIBRARIES=%s:%s%s", library, others,
                                           *others && !strchr(others, ':') ? ":" : ""));
}

static void inject(struct job_half *half, struct job_view *job)
{
    struct attachment *attachment = &half->attachment;
    struct amd_ledger *ledger = amd_ledger_map(half->ledger_memory);
    bool any = false;
    for (size_t i = 0; ledger && i < job->options->amd->gpus.count; i++) {
        if (attachment->chosen[i] && ledger->accounts[i].counter_count) {
            ledger->accounts[i].wanted = true;
            any = true;
        }
    }
    amd_ledger_unmap(ledger);
    attachment->lacks_sdk = any && !amd_sdk_is_installed();
    AUTO_FREE char *library = NULL;
    if (any && !attachment->lacks_sdk &&
        job_offer_agent(job, "rocm", AMD_LEDGER_VARIABLE, half->ledger_memory, &library,
                        &attachment->not_counted) == 0)
        add_tool(job, library);
    attachment->has_agent = library;
}

static void attach(void **state, struct job_view *job, struct handover *offer,
                   struct handover *attachment)
{
    struct job_half *half = *state;
    if (!is_needed(job->options))
        return;
    if (!half) {
        half = *state = NEW(struct job_half);
        amd_choice choice = {0};
        amd_choose_gpus(&job->options->amd->gpus, job->options->gpus, &choice,
                        &half->attachment.bad_choice);
        ARRAY_FOR_EACH(index, choice)
            half->attachment.chosen[*index] = true;
        ARRAY_FREE(choice);
        half->ledger_memory =
            offer->descriptors.count ? take_descriptor(offer->descriptors.items) : -1;
        inject(half, job);
    }
    text_append_bytes(&attachment->bytes, &half->attachment, sizeof half->attachment);
    if (half->ledger_memory >= 0)
        ARRAY_PUSH(attachment->descriptors, half->ledger_memory);
}

static void detach(void *state)
{
    close_indirect(&((struct job_half *)state)->ledger_memory);
    free(state);
}

static void *open_source(const struct source_context *context)
{
    if (!is_needed(context->options))
        return NULL;
    struct amd *amd = NEW(struct amd);
    *amd = (struct amd){
        .context = context,
        .layout = {LAYOUT_GPU, REC__LAYOUT__SCOPE__GPU, gpu_columns, GPU_COLUMNS, 0},
        .gtt_layout = {LAYOUT_GTT, REC__LAYOUT__SCOPE__GPU, gtt_columns, GTT_COLUMNS, 0},
        .last_point = context->started,
        .ledger_memory = -1};
    return amd;
}

static void offer(void *source, const struct launch *launch, struct handover *handover)
{
    struct amd *amd = source;
    struct error error;
    if (launch->resumed)
        return;
    if (amd->ledger_memory < 0)
        amd->ledger_memory = amd_ledger_create(amd->context, &error);
    if (amd->ledger_memory < 0)
        record_note(amd->context->writer, TOPIC_AMD_COUNTERS, error.message, "");
    else
        ARRAY_PUSH(handover->descriptors, amd->ledger_memory);
}

static void add_point(struct amd *amd, struct watched_gpu *gpu, int64_t now)
{
    int64_t values[GPU_COLUMNS];
    uint32_t number = gpu->keeper.gpu_number;
    amd_sensors_read(&gpu->sensors, now, values);
    series_append(amd->context->writer, &amd->gtt_layout, &gpu->gtt_series, number, now,
                  gpu->sensors.gtt);
    series_append(amd->context->writer, &amd->layout, &gpu->series, number, now, values);
}

static void watch(struct amd *amd, const struct amd_gpu *gpu, const struct launch *launch,
                  bool has_agent)
{
    struct record_writer *writer = amd->context->writer;
    ARRAY_FOR_EACH(known, amd->watched)
        if (known->keeper.gpu == gpu)
            return;
    struct watched_gpu *watched =
        ARRAY_PUSH(amd->watched, {.keeper = {.gpu = gpu, .launch = launch->number}});
    struct amd_sensors *sensors = &watched->sensors;
    amd_sensors_open(gpu, sensors);
    const struct amd_chip *chip = amd_setup_chip(amd->context->options->amd, gpu);
    Rec__Gpu record = REC__GPU__INIT;
    record.index = gpu->index;
    record.uuid = (char *)gpu->uuid;
    record.model = (char *)gpu->model;
    record.memory_bytes = (uint64_t)MAX(sensors->vram_total, 0) * KIB;
    record.max_clock_mhz = gpu->max_clock_mhz;
    record.amd = true;
    record.sampled = has_agent && chip->plan;
    record.metered_elsewhere = sensors->metered_elsewhere;
    record.energy_from_power = !sensors->has_accumulator && !sensors->metered_elsewhere;
    watched->keeper.gpu_number = record_write(writer, &record.base);

    if (!chip->plan)
        record_note(writer, TOPIC_AMD_COUNTERS, chip->why_not.message, "");
    if (sensors->metered_elsewhere)
        record_note(writer, TOPIC_GPU_ENERGY, "another die or partition reports the board's power",
                    "");
    if (record.energy_from_power && amd_sensors_read_power(sensors) == SERIES_MISSING)
        record_note(writer, TOPIC_GPU_ENERGY, "amdgpu reports no power for this GPU", "");
}

static void adopt(void *source, struct launch *launch, struct handover *handover)
{
    struct amd *amd = source;
    struct record_writer *writer = amd->context->writer;
    struct attachment attachment;
    if (!handover_get(handover, &attachment, sizeof attachment))
        return;
    if (amd->ledger_memory < 0 && handover->descriptors.count)
        amd->ledger_memory = take_descriptor(handover->descriptors.items);
    amd->ledger = amd->ledger ?: amd_ledger_map(amd->ledger_memory);
    if (attachment.bad_choice.message[0])
        record_note(writer, amd->context->options->gpus ? TOPIC_GPU : TOPIC_NO_GPU,
                    attachment.bad_choice.message, "");
    if (attachment.lacks_sdk)
        record_note(writer, TOPIC_AMD_COUNTERS, AMD_NO_SDK, AMD_NO_SDK_FIX);
    if (attachment.not_counted.message[0])
        record_note(writer, TOPIC_AMD_COUNTERS, attachment.not_counted.message, "");

    size_t first_new = amd->watched.count;
    ARRAY_FOR_EACH(gpu, amd->context->options->amd->gpus)
        if (attachment.chosen[gpu->index])
            watch(amd, gpu, launch, attachment.has_agent);
    for (size_t i = first_new; i < amd->watched.count; i++)
        add_point(amd, &amd->watched.items[i], clock_now());
}

static void write_counts(struct amd *amd, struct watched_gpu *gpu, bool as_sample)
{
    gpu->keeper.ledger = amd->ledger;
    if (amd->ledger && amd_setup_chip(amd->context->options->amd, gpu->keeper.gpu)->plan)
        amd_bookkeeper_write(&gpu->keeper, amd->context, as_sample);
}

static void tick(void *source, int64_t now)
{
    struct amd *amd = source;
    bool point = amd->context->options->interval_ns ||
                 now - amd->last_point >= SHORTEST_DEFAULT_GPU_INTERVAL;
    amd->last_point = point ? now : amd->last_point;
    ARRAY_FOR_EACH(gpu, amd->watched) {
        if (point)
            add_point(amd, gpu, now);
        else
            amd_sensors_read_memory(&gpu->sensors);
        write_counts(amd, gpu, true);
    }
}

static void flush(void *source, int64_t now UNUSED)
{
    struct amd *amd = source;
    ARRAY_FOR_EACH(gpu, amd->watched) {
        amd_sensors_read_memory(&gpu->sensors);
        write_counts(amd, gpu, false);
    }
}

/* So that the recorder's last tick has a point, however soon after another. */
static void release(void *source, struct launch *launch UNUSED)
{
    ((struct amd *)source)->last_point = 0;
}

static void close_source(void *source)
{
    struct amd *amd = source;
    ARRAY_FOR_EACH(gpu, amd->watched) {
        series_free(&gpu->series);
        series_free(&gpu->gtt_series);
    }
    ARRAY_FREE(amd->watched);
    amd_ledger_unmap(amd->ledger);
    close_indirect(&amd->ledger_memory);
    free(amd);
}

const struct source_ops amd_source = {
    .open = open_source,
    .offer = offer,
    .adopt = adopt,
    .tick = tick,
    .flush = flush,
    .release = release,
    .close = close_source,
    .attach = attach,
    .detach = detach,
};
