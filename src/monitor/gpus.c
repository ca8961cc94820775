#include "monitor/gpus.h"

#include "base/clock.h"
#include "source/amd/sensors.h"
#include "source/nvml/device.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

/* NVML refreshes its figures ten times a second, and a reading takes it some 10 ms. */
#define SHORTEST_PERIOD (125 * MILLISECOND)
#define LONGEST_PERIOD (500 * MILLISECOND)

struct watched_gpu {
    const struct amd_gpu *amd; /* NULL if it is NVIDIA's */
    struct amd_sensors sensors;
    struct gpu nvidia;
    /* Under the lock. */
    double last[GPU_COLUMNS], sums[GPU_COLUMNS], readings[GPU_COLUMNS];
};

struct gpu_watch {
    const char *list;
    int64_t period;
    struct nvml_api api;
    bool has_nvml;
    amd_gpus amd;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool ready, ending;
    /* These do not change once it is ready. */
    ARRAY(struct watched_gpu) gpus;
    struct error trouble;
};

static void open_nvidia(struct gpu_watch *watch)
{
    int status = watch->api.init();
    nvml_devices devices = {0};
    if (status != NVML_OK && status != NVML_DRIVER_NOT_LOADED)
        error_describe(&watch->trouble, 0, "NVML does not start: %s",
                       watch->api.error_string(status));
    if (status == NVML_OK && !nvml_select(&watch->api, watch->list, &devices))
        error_describe(&watch->trouble, 0, "\"%s\" names a GPU that is not there", watch->list);
    ARRAY_FOR_EACH(device, devices) {
        struct gpu *gpu = &ARRAY_PUSH(watch->gpus, {0})->nvidia;
        gpu_open(&watch->api, *device, gpu);
    }
    ARRAY_FREE(devices);
}

static void open_amd(struct gpu_watch *watch)
{
    amd_choice chosen = {0};
    amd_choose_gpus(&watch->amd, watch->list, &chosen, &watch->trouble);
    ARRAY_FOR_EACH(index, chosen) {
        struct watched_gpu *gpu = ARRAY_PUSH(watch->gpus, {.amd = &watch->amd.items[*index]});
        amd_sensors_open(gpu->amd, &gpu->sensors);
    }
    ARRAY_FREE(chosen);
}

static void read_gpu(struct gpu_watch *watch, struct watched_gpu *gpu)
{
    int64_t values[GPU_COLUMNS];
    if (gpu->amd)
        amd_sensors_read(&gpu->sensors, clock_now(), values);
    else
        gpu_read(&watch->api, &gpu->nvidia, values);
    pthread_mutex_lock(&watch->lock);
    for (size_t i = 0; i < GPU_COLUMNS; i++) {
        bool present = values[i] != SERIES_MISSING;
        gpu->last[i] = present ? (double)values[i] * gpu_columns[i].scale : NAN;
        gpu->sums[i] += present ? gpu->last[i] : 0;
        gpu->readings[i] += present;
    }
    pthread_mutex_unlock(&watch->lock);
}

static void *keep_reading(void *argument)
{
    struct gpu_watch *watch = argument;
    if (watch->has_nvml)
        open_nvidia(watch);
    if (watch->amd.count)
        open_amd(watch);
    for (bool going = true; going;) {
        ARRAY_FOR_EACH(gpu, watch->gpus)
            read_gpu(watch, gpu);
        int64_t next = clock_now() + watch->period;
        struct timespec deadline = {next / SECOND, next % SECOND};
        pthread_mutex_lock(&watch->lock);
        watch->ready = true;
        pthread_cond_broadcast(&watch->changed);
        while (!watch->ending && pthread_cond_clockwait(&watch->changed, &watch->lock,
                                                        CLOCK_MONOTONIC, &deadline) == 0)
            continue;
        going = !watch->ending && watch->gpus.count;
        pthread_mutex_unlock(&watch->lock);
    }
    ARRAY_FOR_EACH(gpu, watch->gpus)
        gpu_close(&watch->api, &gpu->nvidia);
    return NULL;
}

struct gpu_watch *gpu_watch_start(const char *list, int64_t interval)
{
    AUTO_FREE struct gpu_watch *watch = NEW(struct gpu_watch);
    *watch =
        (struct gpu_watch){list ?: "all", CLAMP(interval / 2, SHORTEST_PERIOD, LONGEST_PERIOD),
                           .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    watch->has_nvml = nvml_api_load(&watch->api);
    amd_find_gpus(&watch->amd);
    if ((watch->has_nvml || watch->amd.count) &&
        pthread_create(&watch->thread, NULL, keep_reading, watch) == 0)
        return TAKE(watch);
    ARRAY_FREE(watch->amd);
    return NULL;
}

void gpu_watch_stop(struct gpu_watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->ending = true;
    pthread_cond_broadcast(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
    ARRAY_FREE(watch->gpus);
    ARRAY_FREE(watch->amd);
    free(watch);
}

const char *gpu_watch_list(struct gpu_watch *watch, struct sheet *sheet)
{
    pthread_mutex_lock(&watch->lock);
    while (!watch->ready)
        pthread_cond_wait(&watch->changed, &watch->lock);
    pthread_mutex_unlock(&watch->lock);
    /* Beside NVIDIA's, AMD's are numbered after them, so that no two rows share a number. */
    int after_nvidia = 0;
    ARRAY_FOR_EACH(gpu, watch->gpus) {
        struct sheet_row row = {(int)gpu->nvidia.index, -1, -1, .model = gpu->nvidia.model,
                                .uuid = gpu->nvidia.uuid};
        if (gpu->amd)
            row = (struct sheet_row){after_nvidia + (int)gpu->amd->index, -1, -1,
                                     .model = gpu->amd->model, .uuid = gpu->amd->uuid};
        else
            after_nvidia = MAX(after_nvidia, row.id + 1);
        ARRAY_PUSH(sheet->rows, row);
    }
    return watch->trouble.message;
}

void gpu_watch_take(struct gpu_watch *watch, size_t row, bool probing, double values[GPU_COLUMNS])
{
    struct watched_gpu *gpu = &watch->gpus.items[row];
    pthread_mutex_lock(&watch->lock);
    for (size_t i = 0; i < GPU_COLUMNS; i++) {
        values[i] = gpu->readings[i] > 0 && i != GPU_MEMORY ? gpu->sums[i] / gpu->readings[i]
                                                            : gpu->last[i];
        if (!probing)
            gpu->sums[i] = gpu->readings[i] = 0;
        else if (!isnan(values[i]) ||
                 (i >= GPU_FIRST_ACTIVITY && !gpu->amd && !gpu->nvidia.no_activity[0]))
            values[i] = 1;
    }
    pthread_mutex_unlock(&watch->lock);
}
