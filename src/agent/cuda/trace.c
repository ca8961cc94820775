#include "agent/cuda/trace.h"

#include "agent/cuda/outbox.h"
#include "base/clock.h"

#include <pthread.h>
#include <string.h>

#define EXPECTATION_COUNT (1 << 18)
#define SMALLEST_BUFFER (2 * KIB)
#define LARGEST_BUFFER (512 * KIB)
#define SPARE_BUFFER_LIMIT 24
/* CUPTI keeps a buffer until all its work has run, and a kill loses it. So a buffer is sized to
 * hold about this much of the GPU's time. */
#define BUFFER_SPAN (100 * MILLISECOND)

#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif

struct buffer {
    struct buffer *next;
    size_t size, filled;
    _Alignas(8) uint8_t records[];
};

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2};

static struct expectation {
    uint32_t correlation;
    struct shape *shape;
} expectations[EXPECTATION_COUNT];
static _Atomic(struct buffer *) completed;
static _Atomic size_t buffer_size = SMALLEST_BUFFER, dropped;

/* Fresh pages would be faulted in by the thread that launches. */
static struct buffer *spares[SPARE_BUFFER_LIMIT];
static size_t spare_count;
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;

static void give_buffer(uint8_t **records, size_t *size, size_t *record_limit)
{
    *size = buffer_size;
    pthread_mutex_lock(&spares_lock);
    struct buffer *buffer = spare_count && *size == LARGEST_BUFFER ? spares[--spare_count] : NULL;
    pthread_mutex_unlock(&spares_lock);
    buffer = buffer ?: malloc(sizeof *buffer + *size);
    *records = buffer ? buffer->records : NULL;
    *record_limit = 0;
}

static void recycle(struct buffer *buffer)
{
    pthread_mutex_lock(&spares_lock);
    if (buffer->size == LARGEST_BUFFER && spare_count < SPARE_BUFFER_LIMIT)
        spares[spare_count++] = TAKE(buffer);
    pthread_mutex_unlock(&spares_lock);
    free(buffer);
}

/* CUPTI may call this from inside one of our own calls, so it must not take the agent's lock. */
static void take_buffer(CUcontext context, uint32_t stream, uint8_t *records, size_t size,
                        size_t filled)
{
    size_t lost = 0;
    api.cuptiActivityGetNumDroppedRecords(context, stream, &lost);
    dropped += lost;
    if (!records)
        return;
    struct buffer *buffer = (struct buffer *)(records - offsetof(struct buffer, records));
    buffer->size = size;
    buffer->filled = filled;
    buffer->next = completed;
    while (!atomic_compare_exchange_weak(&completed, &buffer->next, buffer))
        ;
}

CUptiResult trace_start(void)
{
    CUptiResult result = api.cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        result = result ?: api.cuptiActivityEnable(kinds[i]);
    return result;
}

void trace_stop(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        api.cuptiActivityDisable(kinds[i]);
}

void trace_kernels(bool on)
{
    (on ? api.cuptiActivityEnable
        : api.cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

void trace_flush(bool all)
{
    api.cuptiActivityFlushAll(all ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
}

void trace_expect(uint32_t correlation, struct shape *shape)
{
    expectations[correlation % EXPECTATION_COUNT] = (struct expectation){correlation, shape};
}

void trace_count_untraced(struct gpu *gpu, struct shape *shape)
{
    gpu->unsent.busy_ns += shape->timed.timed ? shape->timed.ns / shape->timed.timed : 0;
    shape_add_run(shape, 0);
}

/* Gives the duration, or 0 for work that had not ended. */
static int64_t add_busy_time(struct gpu *gpu, uint64_t start, uint64_t end)
{
    if (!start || end < start)
        return 0;
    /* Each thread has buffers of its own, so time can jump back between records. */
    if (end < gpu->busy_from || start > gpu->busy_until)
        gpu->busy_from = gpu->busy_until = start;
    uint64_t before = gpu->busy_until - gpu->busy_from;
    gpu->busy_from = MIN(gpu->busy_from, start);
    gpu->busy_until = MAX(gpu->busy_until, end);
    gpu->unsent.busy_ns += gpu->busy_until - gpu->busy_from - before;
    return (int64_t)MAX(end - start, 1);
}

static int64_t add_kernel(const kernel_record *record)
{
    /* The range profiler's own. */
    if (!record->name || strcmp(record->name, "WaitNs") == 0)
        return 0;
    struct gpu *gpu = gpu_numbered(record->deviceId);
    const struct expectation *expected = &expectations[record->correlationId % EXPECTATION_COUNT];
    struct shape *shape = expected->correlation == record->correlationId ? expected->shape : NULL;
    struct gpu_geometry geometry = {{record->gridX, record->gridY, record->gridZ},
                                    {record->blockX, record->blockY, record->blockZ}};
    int64_t duration = add_busy_time(gpu, record->start, record->end);
    if (!shape || !shapes_own(&gpu->shapes, shape) ||
        (shape->description.is_graph && shape->mixed)) {
        shape =
            shapes_find(&gpu->shapes, shapes_function(&gpu->shapes, record->name), &geometry, NULL);
    } else if (shape->description.is_graph) {
        graph_add_run(shape, record->correlationId, duration);
        shape = shapes_find_in_graph(&gpu->shapes, shape,
                                     shapes_function(&gpu->shapes, record->name), &geometry);
    }
    shape_add_run(shape, duration);
    return duration;
}

static int64_t add_copy(uint32_t device, uint8_t direction, uint64_t bytes, uint64_t start,
                        uint64_t end)
{
    static const enum gpu_copy_kind kinds_of_copy[] = {
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = GPU_COPY_TO_DEVICE,
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = GPU_COPY_TO_DEVICE,
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = GPU_COPY_TO_HOST,
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = GPU_COPY_TO_HOST,
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = GPU_COPY_TO_HOST,
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = GPU_COPY_WITHIN,
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = GPU_COPY_WITHIN,
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = GPU_COPY_WITHIN,
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = GPU_COPY_WITHIN,
        [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = GPU_COPY_TO_PEER,
    };
    if (!direction || direction >= COUNT_OF(kinds_of_copy))
        return 0;
    struct gpu *gpu = gpu_numbered(device);
    struct gpu_copies *copies = &gpu->unsent.copies[kinds_of_copy[direction]];
    int64_t duration = add_busy_time(gpu, start, end);
    copies->count++;
    copies->bytes += bytes;
    copies->ns += duration;
    return duration;
}

static int64_t add_record(const CUpti_Activity *record)
{
    const CUpti_ActivityMemcpy6 *copy = (const void *)record;
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        return add_kernel((const kernel_record *)record);
    /* A record of a copy between GPUs begins as any other. */
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY || record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        return add_copy(copy->deviceId, copy->copyKind, copy->bytes, copy->start, copy->end);
    return 0;
}

void trace_digest(void)
{
    struct buffer *oldest = NULL;
    for (struct buffer *buffer = atomic_exchange(&completed, NULL), *next; buffer; buffer = next) {
        next = buffer->next;
        buffer->next = oldest;
        oldest = buffer;
    }
    double bytes = 0, busy_ns = 0;
    for (struct buffer *buffer = oldest, *next; buffer; buffer = next) {
        CUpti_Activity *record = NULL;
        while (api.cuptiActivityGetNextRecord(buffer->records, buffer->filled, &record) ==
               CUPTI_SUCCESS)
            busy_ns += (double)add_record(record);
        bytes += (double)buffer->filled;
        next = buffer->next;
        recycle(buffer);
    }
    if (busy_ns > 0)
        buffer_size =
            (size_t)CLAMP(bytes / busy_ns * BUFFER_SPAN, SMALLEST_BUFFER, LARGEST_BUFFER) &
            ~(KIB - 1);
    if (dropped)
        outbox_trouble(GPU_RECORDS_LOST, "");
}
