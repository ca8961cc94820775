/* The CUDA agent. The driver loads it at cuInit, as CUDA_INJECTION64_PATH asks. */
#include "agent/cuda/launches.h"
#include "agent/cuda/outbox.h"
#include "agent/cuda/trace.h"
#include "agent/cuda/tripwire.h"
#include "base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define PUBLISHING_INTERVAL_US 100000

/* One lock guards all of the agent's state. A measured launch holds it until it has run. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Held around flushes, so that none is under way once the agent has stopped. */
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool stopped;
static pid_t owner;
static CUpti_SubscriberHandle subscriber;
static _Atomic int threads_launching, captures;
/* Set when a module goes, which can happen under the driver's own locks. */
static _Atomic bool handles_are_stale;

static __thread struct {
    bool has_lock, launching, measuring;
    struct launch launch;
} thread;

static const CUpti_CallbackId other_calls[] = {
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph,
    CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture,
    CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy,
    CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy_v2,
    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRelease,
    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRelease_v2,
    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset,
    CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2,
    0,
};

static void leave(void)
{
    thread.has_lock = false;
    pthread_mutex_unlock(&lock);
}

static bool enter(void)
{
    if (stopped || thread.has_lock)
        return false;
    pthread_mutex_lock(&lock);
    thread.has_lock = true;
    if (stopped)
        leave();
    return thread.has_lock;
}

/* Even a query would spoil a capture. */
static bool is_undisturbed(void)
{
    return !captures && !threads_launching;
}

static void before_launch(CUpti_CallbackId call, const CUpti_CallbackData *data)
{
    if (!enter())
        return;
    if (handles_are_stale && atomic_exchange(&handles_are_stale, false))
        launches_forget_handles();
    struct launch *launch = &thread.launch;
    *launch = (struct launch){.undisturbed = is_undisturbed()};
    thread.measuring = launch_describe(call, data, launch) && measure_before(launch);
    trace_expect(data->correlationId, launch->shape);
    if (thread.measuring)
        return;
    thread.launching = true;
    threads_launching++;
    leave();
}

static void after_launch(CUresult result)
{
    if (thread.launching)
        threads_launching--;
    bool measuring = thread.measuring;
    thread.launching = thread.measuring = false;
    if (measuring) {
        measure_after(&thread.launch, result == CUDA_SUCCESS);
        leave();
    }
}

static void tidy(bool last)
{
    uint32_t cursor = 0;
    FOR_EACH_GPU(gpu, cursor)
    if (is_undisturbed())
        measure_tidy(gpu, last);
}

static void before_capture(void)
{
    /* The lock waits out a measurement in another thread. */
    bool entered = enter();
    captures++;
    if (entered)
        leave();
}

/* These leave the stream as it was. After any other result its capture is over. */
static bool ended_capture(CUresult result)
{
    return result != CUDA_ERROR_ILLEGAL_STATE && result != CUDA_ERROR_INVALID_VALUE &&
           result != CUDA_ERROR_INVALID_HANDLE && result != CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
}

static void on_call(CUpti_CallbackId call, const CUpti_CallbackData *data)
{
    bool entering = data->callbackSite == CUPTI_API_ENTER;
    CUresult result = entering ? CUDA_SUCCESS : *(CUresult *)data->functionReturnValue;
    switch (call) {
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_ptsz:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph_ptsz:
        if (entering)
            before_capture();
        captures -= result != CUDA_SUCCESS;
        return;
    case CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz:
        captures -= !entering && captures && ended_capture(result);
        return;
    case CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy:
        if (entering && enter()) {
            launches_forget_graph(((cuGraphExecDestroy_params *)data->functionParams)->hGraphExec);
            leave();
        }
        return;
    case CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy_v2:
    case CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRelease:
    case CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRelease_v2:
    case CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset:
    case CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2:
        if (entering && enter()) {
            tidy(true);
            leave();
        }
        return;
    default:
        entering ? before_launch(call, data) : after_launch(result);
    }
}

static void on_callback(void *context UNUSED, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data)
{
    int kept = errno;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        on_call(id, data);
    } else {
        handles_are_stale = true;
        if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
            measure_context_gone(((const CUpti_ResourceData *)data)->context);
    }
    errno = kept;
}

static void *publish_regularly(void *context UNUSED)
{
    while (!stopped) {
        usleep(PUBLISHING_INTERVAL_US);
        pthread_mutex_lock(&flushing);
        if (!stopped)
            trace_flush(false);
        pthread_mutex_unlock(&flushing);
        if (enter()) {
            trace_digest();
            tidy(false);
            gpus_publish();
            leave();
        }
    }
    return NULL;
}

/* A forked child inherits the handlers, but none of the GPU's state. */
static bool finish(void)
{
    if (getpid() != owner || !enter())
        return false;
    tidy(true);
    stopped = true;
    pthread_mutex_lock(&flushing);
    trace_flush(true);
    pthread_mutex_unlock(&flushing);
    trace_digest();
    gpus_publish();
    return true;
}

static void at_end(void)
{
    if (finish())
        leave();
}

static void step_back(void)
{
    if (!finish())
        return;
    trace_stop();
    /* Else CUPTI would hand the job's callback a buffer of ours. */
    trace_flush(true);
    api.cuptiUnsubscribe(subscriber);
    outbox_trouble(GPU_STEPPED_BACK, "");
    leave();
}

static CUptiResult listen(void)
{
    const CUpti_CallbackId *lists[] = {launch_calls, other_calls};
    CUptiResult result = trace_start();
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const CUpti_CallbackId *call = lists[i]; result == CUPTI_SUCCESS && *call; call++)
            result = api.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, *call);
    return result
               ?: api.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                          CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING)
               ?: api.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                          CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
}

/* The thread takes none of the job's signals. */
static bool start_publisher(void)
{
    sigset_t all, before;
    pthread_t publisher;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&publisher, NULL, publish_regularly, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(publisher, "flopsight-cuda");
        pthread_detach(publisher);
    }
    return started;
}

static void start(void)
{
    struct error error;
    if (api_load(&error) < 0) {
        outbox_trouble(GPU_NO_CUPTI, error.message);
        return;
    }
    CUptiResult result = api.cuptiSubscribe(&subscriber, on_callback, NULL);
    if (result == CUPTI_SUCCESS) {
        result = listen() ?: start_publisher() ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY;
        if (result != CUPTI_SUCCESS) {
            trace_stop();
            api.cuptiUnsubscribe(subscriber);
        }
    }
    if (result != CUPTI_SUCCESS) {
        bool taken = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
        outbox_trouble(taken ? GPU_CUPTI_TAKEN : GPU_NO_CUPTI, api_result_text(result));
        return;
    }
    atexit(at_end);
    tripwire_arm(api.cupti, step_back);
}

__attribute__((visibility("default"))) int InitializeInjection(void);

int InitializeInjection(void)
{
    int kept = errno;
    if (!owner) {
        owner = getpid();
        if (outbox_open())
            start();
    }
    errno = kept;
    return 1;
}
