/* A thread makes every NVML call, and the main thread writes what it has found. */
#include "source/nvml/nvml.h"

#include "base/clock.h"
#include "base/pool.h"
#include "source/nvml/device.h"

#include <pthread.h>
#include <string.h>

#define LONGEST_WAIT_AT_END (2 * SECOND)
/* A job shorter than this ends without waiting for the driver to start. */
#define SHORTEST_JOB_WORTH_WAITING (200 * MILLISECOND)

enum finding_kind { FOUND_NOTE, FOUND_GPU, FOUND_POINT };

struct finding {
    enum finding_kind kind;
    size_t gpu_index;
    int64_t time;
    union {
        struct {
            const char *topic;
            struct error note;
        };
        struct gpu gpu;
        int64_t values[GPU_COLUMNS];
    };
};

struct written_gpu {
    uint32_t number;
    struct series series;
};

struct nvml {
    /* The main thread's. */
    const struct source_context *context;
    pthread_t thread;
    struct series_layout layout;
    ARRAY(struct written_gpu) written;
    int64_t last_point;

    /* Under the lock. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct pool lists;
    bool point_wanted, memory_wanted, ending, driver_started, driver_starting;
    ARRAY(struct finding) findings;

    /* The reading thread's. */
    struct nvml_api api;
    bool lists_are_the_users;
    ARRAY(struct gpu) gpus;
};

static void report(struct nvml *nvml, const struct finding *finding)
{
    pthread_mutex_lock(&nvml->lock);
    ARRAY_PUSH(nvml->findings, *finding);
    pthread_mutex_unlock(&nvml->lock);
}

#define report_note(nvml, note_topic, ...)                                                         \
    do {                                                                                           \
        struct finding finding_ = {.kind = FOUND_NOTE, .topic = (note_topic)};                     \
        error_describe(&finding_.note, 0, __VA_ARGS__);                                            \
        report(nvml, &finding_);                                                                   \
    } while (0)

static void read_point(struct nvml *nvml, size_t index)
{
    struct finding finding = {.kind = FOUND_POINT, .gpu_index = index, .time = clock_now()};
    gpu_read(&nvml->api, &nvml->gpus.items[index], finding.values);
    report(nvml, &finding);
}

static void add_gpus(struct nvml *nvml, const char *list)
{
    nvml_devices devices = {0};
    if (!nvml_select(&nvml->api, list, &devices) || !devices.count)
        report_note(nvml, nvml->lists_are_the_users ? TOPIC_GPU : TOPIC_NO_GPU,
                    "%s names %s: \"%s\"",
                    nvml->lists_are_the_users ? "--gpus" : "CUDA_VISIBLE_DEVICES",
                    devices.count ? "a GPU that is not here" : "no GPU that is here", list);
    ARRAY_FOR_EACH(device, devices) {
        bool known = false;
        ARRAY_FOR_EACH(gpu, nvml->gpus)
            known |= gpu->handle == *device;
        if (known)
            continue;
        struct finding finding = {.kind = FOUND_GPU};
        gpu_open(&nvml->api, *device, &finding.gpu);
        ARRAY_PUSH(nvml->gpus, finding.gpu);
        report(nvml, &finding);
        read_point(nvml, nvml->gpus.count - 1);
    }
    ARRAY_FREE(devices);
}

static void read_gpus(struct nvml *nvml, bool point)
{
    for (size_t i = 0; i < nvml->gpus.count; i++) {
        if (point)
            read_point(nvml, i);
        else
            gpu_read_memory(&nvml->api, &nvml->gpus.items[i]);
    }
}

static void serve(struct nvml *nvml)
{
    size_t lists_read = 0;
    for (bool ending = false; !ending;) {
        pthread_mutex_lock(&nvml->lock);
        nvml->driver_started = true;
        while (!nvml->ending && !nvml->memory_wanted && lists_read == nvml->lists.strings.count)
            pthread_cond_wait(&nvml->changed, &nvml->lock);
        const char *list =
            lists_read < nvml->lists.strings.count ? nvml->lists.strings.items[lists_read++] : NULL;
        bool point = nvml->point_wanted || nvml->ending;
        ending = nvml->ending && !list;
        if (!list)
            nvml->point_wanted = nvml->memory_wanted = false;
        pthread_mutex_unlock(&nvml->lock);
        if (list)
            add_gpus(nvml, list);
        else
            read_gpus(nvml, point);
    }
    ARRAY_FOR_EACH(gpu, nvml->gpus)
        gpu_close(&nvml->api, gpu);
}

static void *run_thread(void *context)
{
    struct nvml *nvml = context;
    if (!nvml_api_load(&nvml->api)) {
        report_note(nvml, nvml->lists_are_the_users ? TOPIC_GPU : TOPIC_NO_GPU,
                    "no NVIDIA driver is installed");
        return NULL;
    }
    pthread_mutex_lock(&nvml->lock);
    nvml->driver_starting = true;
    pthread_mutex_unlock(&nvml->lock);
    int status = nvml->api.init();
    if (status == NVML_OK)
        serve(nvml);
    else
        report_note(nvml, status == NVML_DRIVER_NOT_LOADED ? TOPIC_NO_GPU : TOPIC_GPU,
                    "NVML did not start: %s", nvml->api.error_string(status));
    return NULL;
}

static void *nvml_open(const struct source_context *context)
{
    const char *asked = context->options->gpus;
    if (asked && equals(asked, "none")) {
        record_note(context->writer, TOPIC_NO_GPU, "--gpus none was given", "");
        return NULL;
    }
    struct nvml *nvml = NEW(struct nvml);
    nvml->context = context;
    nvml->layout =
        (struct series_layout){LAYOUT_GPU, REC__LAYOUT__SCOPE__GPU, gpu_columns, GPU_COLUMNS, 0};
    /* Where there are AMD GPUs, --gpus may well be meant for those. */
    nvml->lists_are_the_users = asked && !context->options->amd;
    nvml->last_point = context->started;
    pthread_mutex_init(&nvml->lock, NULL);
    pthread_cond_init(&nvml->changed, NULL);
    int result = pthread_create(&nvml->thread, NULL, run_thread, nvml);
    if (result != 0) {
        AUTO_FREE char *reason = xasprintf("cannot start a thread: %s", strerror(result));
        record_note(context->writer, TOPIC_GPU, reason, "");
        free(nvml);
        return NULL;
    }
    return nvml;
}

static void nvml_attach(void **state UNUSED, struct job_view *job, struct handover *offer UNUSED,
                        struct handover *attachment)
{
    text_append(&attachment->bytes, job->options->gpus ?: getenv("CUDA_VISIBLE_DEVICES") ?: "all");
}

static void nvml_adopt(void *source, struct launch *launch UNUSED, struct handover *attachment)
{
    struct nvml *nvml = source;
    pthread_mutex_lock(&nvml->lock);
    pool_add(&nvml->lists, text_string(&attachment->bytes));
    pthread_cond_signal(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);
}

static void write_gpu(struct nvml *nvml, struct gpu *gpu)
{
    struct record_writer *writer = nvml->context->writer;
    Rec__Gpu record = REC__GPU__INIT;
    record.index = gpu->index;
    record.uuid = gpu->uuid;
    record.model = gpu->model;
    record.memory_bytes = gpu->memory_total;
    record.max_clock_mhz = gpu->max_clock_mhz;
    record.partition = gpu->partition;
    ARRAY_PUSH(nvml->written, {.number = record_write(writer, &record.base)});
    if (gpu->no_energy[0])
        record_note(writer, TOPIC_GPU_ENERGY, gpu->no_energy, "");
    if (gpu->no_activity[0])
        record_note(writer, TOPIC_GPU_ACTIVITY, gpu->no_activity, "");
}

static void nvml_flush(void *source, int64_t now UNUSED)
{
    struct nvml *nvml = source;
    struct record_writer *writer = nvml->context->writer;
    pthread_mutex_lock(&nvml->lock);
    ARRAY_FOR_EACH(finding, nvml->findings) {
        if (finding->kind == FOUND_NOTE) {
            record_note(writer, finding->topic, finding->note.message, "");
        } else if (finding->kind == FOUND_GPU) {
            write_gpu(nvml, &finding->gpu);
        } else {
            struct written_gpu *gpu = &nvml->written.items[finding->gpu_index];
            series_append(writer, &nvml->layout, &gpu->series, gpu->number, finding->time,
                          finding->values);
        }
    }
    nvml->findings.count = 0;
    nvml->memory_wanted = true;
    pthread_cond_signal(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);
}

static void nvml_tick(void *source, int64_t now)
{
    struct nvml *nvml = source;
    bool point = nvml->context->options->interval_ns ||
                 now - nvml->last_point >= SHORTEST_DEFAULT_GPU_INTERVAL;
    nvml->last_point = point ? now : nvml->last_point;
    pthread_mutex_lock(&nvml->lock);
    nvml->point_wanted |= point;
    nvml->memory_wanted = true;
    pthread_cond_signal(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);
}

static void nvml_close(void *source)
{
    struct nvml *nvml = source;
    pthread_mutex_lock(&nvml->lock);
    nvml->ending = true;
    bool too_short = nvml->driver_starting && !nvml->driver_started &&
                     clock_now() - nvml->context->started < SHORTEST_JOB_WORTH_WAITING;
    pthread_cond_signal(&nvml->changed);
    pthread_mutex_unlock(&nvml->lock);

    int64_t deadline = clock_read(CLOCK_REALTIME) + (too_short ? 0 : LONGEST_WAIT_AT_END);
    struct timespec limit = {deadline / SECOND, deadline % SECOND};
    bool joined = pthread_timedjoin_np(nvml->thread, NULL, &limit) == 0;
    nvml_flush(nvml, 0);
    /* The thread cannot be stopped inside the driver, so its memory is left to it. */
    if (!joined) {
        record_note(nvml->context->writer, too_short ? TOPIC_NO_GPU : TOPIC_GPU,
                    too_short ? "the job ended before NVML had started" : "NVML stopped answering",
                    "");
        return;
    }
    ARRAY_FOR_EACH(gpu, nvml->written)
        series_free(&gpu->series);
    ARRAY_FREE(nvml->written);
    ARRAY_FREE(nvml->findings);
    ARRAY_FREE(nvml->gpus);
    pool_free(&nvml->lists);
    free(nvml);
}

const struct source_ops nvml_source = {
    .open = nvml_open,
    .adopt = nvml_adopt,
    .tick = nvml_tick,
    .flush = nvml_flush,
    .close = nvml_close,
    .attach = nvml_attach,
};
