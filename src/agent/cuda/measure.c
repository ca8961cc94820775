#include "agent/cuda/measure.h"

#include "agent/cuda/outbox.h"
#include "agent/cuda/trace.h"
#include "base/clock.h"

#include <math.h>
#include <unistd.h>

#define PATIENCE_FOR_OWN_STREAM (2 * SECOND)
#define PATIENCE_AMONG_WAITERS (20 * MILLISECOND)
#define PATIENCE_FOR_OTHER_STREAMS MILLISECOND
#define PATIENCE_AT_END (100 * MILLISECOND)
#define SPINNING_TIME (2 * MILLISECOND)
#define LONGEST_BACKOFF (10 * SECOND)
#define OLDEST_PENDING (50 * MILLISECOND)
#define IDLE_BEFORE_RELEASE SECOND
/* With room for only one range, CUPTI counts zeros. */
#define BLOCKING_RANGE_LIMIT 4

static bool keep_waiting(CUresult state, int64_t since, int64_t patience)
{
    int64_t waited = clock_now() - since;
    if (state != CUDA_ERROR_NOT_READY || waited >= patience)
        return false;
    if (waited > SPINNING_TIME)
        usleep(50);
    return true;
}

static bool stream_drains(CUstream stream, int64_t patience)
{
    CUresult state;
    for (int64_t since = clock_now();
         keep_waiting(state = api.cuStreamQuery(stream), since, patience);)
        ;
    return state == CUDA_SUCCESS;
}

static bool context_drains(CUcontext context, int64_t patience)
{
    CUevent event;
    if (api.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return false;
    CUresult state = api.cuCtxRecordEvent(context, event);
    if (state == (CUresult)CUPTI_ERROR_API_NOT_IMPLEMENTED)
        outbox_trouble(GPU_COUNTERS_FAILED, "the driver is older than CUDA 12.6");
    if (state == CUDA_SUCCESS)
        for (int64_t since = clock_now();
             keep_waiting(state = api.cuEventQuery(event), since, patience);)
            ;
    api.cuEventDestroy_v2(event);
    return state == CUDA_SUCCESS;
}

/* Work that is in flight may be waiting for this very launch, so a miss must stay cheap. */
static bool becomes_idle(const struct launch *launch)
{
    struct gpu *gpu = launch->gpu;
    int64_t patience = gpu->policy.met_waiter ? PATIENCE_AMONG_WAITERS : PATIENCE_FOR_OWN_STREAM;
    bool drained = stream_drains(launch->stream, patience);
    if (drained && context_drains(launch->context, PATIENCE_FOR_OTHER_STREAMS)) {
        gpu->backoff = 0;
        return true;
    }
    gpu->backoff = CLAMP(gpu->backoff * 2, drained ? MILLISECOND : patience * 4, LONGEST_BACKOFF);
    gpu->retry_at = clock_now() + gpu->backoff;
    return false;
}

static void release(struct gpu *gpu)
{
    counters_close(&gpu->counters);
    policy_changed_pass(&gpu->policy, NO_PASS, clock_now());
    gpu->pending_count = 0;
}

static bool succeeds(struct gpu *gpu, CUptiResult result)
{
    if (result != CUPTI_SUCCESS) {
        release(gpu);
        gpu_counters_failed(gpu, result);
    }
    return result == CUPTI_SUCCESS;
}

/* CUPTI has ways to fail that give NaN, or zero instructions, and no error. */
static bool is_credible(const struct pass *pass, const double *values)
{
    double sum = 0;
    for (uint32_t i = 0; i < pass->counter_count; i++)
        sum += values[i];
    return isfinite(sum) && (sum > 0 || !pass->blocks || pass->counter_count == 1);
}

static void collect(struct gpu *gpu)
{
    struct counters *counters = &gpu->counters;
    if (!counters->started ||
        (counters->in_range && !succeeds(gpu, counters_end_range(counters))) ||
        !succeeds(gpu, counters_collect(counters)))
        return;
    const struct pass *pass = &gpu->policy.passes[gpu->policy.pass];
    for (size_t i = 0; i < gpu->pending_count; i++) {
        const struct pending *pending = &gpu->pending[i];
        double values[GPU_COUNTER_LIMIT];
        if (!pending->shape || !succeeds(gpu, counters_read(counters, i, values)))
            continue;
        if (!is_credible(pass, values)) {
            outbox_trouble(GPU_COUNTERS_FAILED, "some launches gave no counts");
            continue;
        }
        policy_learn(&gpu->policy, pending->shape, gpu->policy.pass, values);
        struct gpu_entry entry = {
            GPU_ENTRY_SAMPLE, .client = gpu->client,
            .sample = {pending->shape->description.number, pass->first_counter, pending->launch}};
        if (gpu_announce(gpu))
            outbox_add(entry, values, pass->counter_count * sizeof *values);
    }
    gpu->pending_count = 0;
}

static void charge(struct gpu *gpu, enum need need, int64_t cost)
{
    policy_charge(&gpu->policy, need, cost);
    gpu->unsent.measuring_ns += cost;
}

static bool is_unused(const struct gpu *gpu, int64_t now)
{
    return gpu->counters.profiler && now - gpu->policy.last_sample > IDLE_BEFORE_RELEASE;
}

static bool should_collect(const struct gpu *gpu, int64_t now)
{
    return gpu->pending_count && (gpu->pending_count == SAMPLE_BATCH || gpu->counters.in_range ||
                                  now - gpu->pending_since > OLDEST_PENDING);
}

static bool change_pass(struct gpu *gpu, CUcontext context, int index)
{
    struct pass *pass = &gpu->policy.passes[index];
    CUptiResult result = counters_prepare(&gpu->counters, &gpu->policy, index);
    if (result == CUPTI_ERROR_INVALID_METRIC_NAME) {
        pass->unusable = true;
        outbox_trouble(GPU_COUNTER_UNUSABLE, gpu->policy.plan.counters[pass->first_counter].name);
        return false;
    }
    if (!succeeds(gpu, result) ||
        !succeeds(gpu, counters_open(&gpu->counters, context, &gpu->policy, index,
                                     pass->blocks ? BLOCKING_RANGE_LIMIT : SAMPLE_BATCH)))
        return false;
    policy_changed_pass(&gpu->policy, index, clock_now());
    return true;
}

static bool is_blocking(const struct launch *launch)
{
    return launch->choice.action == MEASURE &&
           launch->gpu->policy.passes[launch->choice.pass].blocks;
}

static bool begin_sample(struct launch *launch)
{
    struct gpu *gpu = launch->gpu;
    if (launch->choice.pass != gpu->policy.pass &&
        !change_pass(gpu, launch->context, launch->choice.pass))
        return false;
    /* Patched code counts nothing while kernels are traced. */
    if (is_blocking(launch))
        trace_kernels(false);
    if (!succeeds(gpu, counters_begin_range(&gpu->counters))) {
        trace_kernels(true);
        return false;
    }
    int64_t now = clock_now();
    if (!gpu->pending_count)
        gpu->pending_since = now;
    gpu->pending[gpu->pending_count++] = (struct pending){launch->shape, launch->shape->launches};
    policy_sampled(&gpu->policy, launch->shape, launch->choice, now);
    gpu->last_need = launch->choice.need;
    return true;
}

static bool prepare(struct launch *launch, int64_t now)
{
    struct gpu *gpu = launch->gpu;
    launch->choice = policy_choose(&gpu->policy, launch->shape, now);
    bool chores = should_collect(gpu, now) || is_unused(gpu, now);
    /* The work in an open range has outlasted our patience once already. */
    bool stuck = gpu->counters.in_range && !context_drains(launch->context, 0);
    if ((launch->choice.action == LEAVE_ALONE && !chores) || stuck || !becomes_idle(launch))
        return false;

    int64_t began = clock_now();
    if (chores || (launch->choice.action == MEASURE && launch->choice.pass != gpu->policy.pass)) {
        collect(gpu);
        launch->choice = policy_choose(&gpu->policy, launch->shape, now);
    }
    if (launch->choice.action == LEAVE_ALONE && is_unused(gpu, now))
        release(gpu);
    bool ready = launch->choice.action == HOLD ||
                 (launch->choice.action == MEASURE && now >= gpu->retry_at && begin_sample(launch));
    launch->began = clock_now();
    charge(gpu, launch->choice.need ?: gpu->last_need, launch->began - began);
    return ready;
}

bool measure_before(struct launch *launch)
{
    struct gpu *gpu = launch->gpu;
    if (!gpu->measuring)
        return false;
    int64_t now = clock_now();
    bool ours = !gpu->counters.context || gpu->counters.context == launch->context;
    if (launch->shape) {
        policy_count(&gpu->policy, launch->shape);
        if (launch->undisturbed && ours && now >= gpu->retry_at && prepare(launch, now))
            return true;
        policy_left_alone(launch->shape);
    }
    if (gpu->counters.in_range)
        gpu->pending[gpu->pending_count - 1].shape = NULL;
    return false;
}

void measure_after(struct launch *launch, bool launched)
{
    struct gpu *gpu = launch->gpu;
    struct shape *shape = launch->shape;
    bool measured = launch->choice.action == MEASURE, blocking = is_blocking(launch);
    if (measured && !launched) {
        gpu->pending[gpu->pending_count - 1].shape = NULL;
        shape->passes[launch->choice.pass].taken--;
    }
    bool finished = blocking || context_drains(launch->context, policy_patience(shape));
    int64_t ended = clock_now();
    if (launched && !blocking)
        policy_held(&gpu->policy, shape, finished, ended - launch->began);
    if (blocking) {
        collect(gpu);
        trace_kernels(true);
        if (launched)
            trace_count_untraced(gpu, shape);
    } else if (measured && finished) {
        succeeds(gpu, counters_end_range(&gpu->counters));
    }
    /* The kernel's own time is no cost, but what patching adds to it is. */
    int64_t slowing = blocking ? MAX(ended - launch->began - shape->held_ns, 0) : 0;
    charge(gpu, launch->choice.need, clock_now() - ended + slowing);
}

void measure_tidy(struct gpu *gpu, bool last)
{
    int64_t now = clock_now();
    CUcontext context = gpu->counters.context;
    if (!gpu->measuring || !context || !(last || should_collect(gpu, now) || is_unused(gpu, now)) ||
        api.cuCtxPushCurrent_v2(context) != CUDA_SUCCESS)
        return;
    if (context_drains(context, last ? PATIENCE_AT_END : 0)) {
        collect(gpu);
        if (last || is_unused(gpu, now))
            release(gpu);
    }
    api.cuCtxPopCurrent_v2(&context);
}

void measure_context_gone(CUcontext context)
{
    uint32_t cursor = 0;
    /* The context was too busy to let go of the counters, and has taken the profiler with it. */
    FOR_EACH_GPU(gpu, cursor)
    if (gpu->counters.context == context)
        gpu->measuring = false;
}
