#include "agent/rocm/driver.h"

#include "base/clock.h"
#include "base/macros.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The mean time for which a pass counts when several take turns. */
#define TURN (20 * MILLISECOND)
#define RETRY_DELAY (2 * MILLISECOND)
#define LAST_SAMPLE_ATTEMPTS 20
/* The job is not kept waiting for a GPU that hangs. */
#define LONGEST_WAIT SECOND

static struct {
    const struct amd_ledger *ledger;
    pid_t pid;
    pthread_mutex_t sdk_lock;
    /* Never held during a call of the SDK's. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned starting, driving;
    bool ending;
} drivers = {.sdk_lock = PTHREAD_MUTEX_INITIALIZER,
             .lock = PTHREAD_MUTEX_INITIALIZER,
             .changed = PTHREAD_COND_INITIALIZER};

/* One process's time of driving a GPU. */
struct shift {
    struct device *device;
    struct amd_totals totals;
    int64_t enabled_since, running_since;
    bool must_retry; /* HSA is not up yet, or the context was busy */
    bool took_over;  /* from a process that ended while this one was using the GPU */
};

static bool await_change(int64_t deadline)
{
    struct timespec limit = {deadline / SECOND, deadline % SECOND};
    return pthread_cond_clockwait(&drivers.changed, &drivers.lock, CLOCK_MONOTONIC, &limit) == 0;
}

/* Gives false if the process is ending. */
static bool sleep_until(int64_t deadline)
{
    pthread_mutex_lock(&drivers.lock);
    while (!drivers.ending && await_change(deadline))
        continue;
    bool goes_on = !drivers.ending;
    pthread_mutex_unlock(&drivers.lock);
    return goes_on;
}

static bool add_to(unsigned *count, int step)
{
    pthread_mutex_lock(&drivers.lock);
    *count += step;
    bool goes_on = !drivers.ending;
    pthread_cond_broadcast(&drivers.changed);
    pthread_mutex_unlock(&drivers.lock);
    return goes_on;
}

static void await_none(const unsigned *count)
{
    pthread_mutex_lock(&drivers.lock);
    for (int64_t deadline = clock_now() + LONGEST_WAIT; *count && await_change(deadline);)
        continue;
    pthread_mutex_unlock(&drivers.lock);
}

static bool start(struct shift *shift)
{
    pthread_mutex_lock(&drivers.sdk_lock);
    int status = device_start(shift->device);
    pthread_mutex_unlock(&drivers.sdk_lock);
    shift->running_since = clock_now();
    shift->must_retry = status == SDK_HSA_NOT_LOADED;
    return status == SDK_SUCCESS || shift->must_retry;
}

static void stop(const struct shift *shift)
{
    pthread_mutex_lock(&drivers.sdk_lock);
    device_stop(shift->device);
    pthread_mutex_unlock(&drivers.sdk_lock);
}

static int sample(struct shift *shift)
{
    struct amd_totals *totals = &shift->totals, before = *totals;
    pthread_mutex_lock(&drivers.sdk_lock);
    int64_t now = clock_now();
    int status = device_sample(shift->device, now - shift->running_since, totals);
    pthread_mutex_unlock(&drivers.sdk_lock);
    if (status == SDK_SUCCESS) {
        totals->enabled_ns += now - shift->enabled_since;
        totals->time = now;
        totals->handed_over |=
            shift->took_over && memcmp(before.counts, totals->counts, sizeof before.counts) != 0;
        amd_account_write(shift->device->account, totals);
    }
    if (status == SDK_SUCCESS || status == SDK_HSA_NOT_LOADED)
        shift->enabled_since = shift->running_since = now;
    shift->must_retry = status == SDK_HSA_NOT_LOADED || status == SDK_BUSY;
    return status;
}

/* Turns vary in length, so that they cannot fall into step with the job's iterations. */
static int64_t next_sample_time(const struct shift *shift, unsigned *seed)
{
    int64_t now = clock_now(), period = drivers.ledger->period_ns;
    if (shift->must_retry)
        return now + RETRY_DELAY;
    if (shift->device->pass_count == 1)
        return now + period - (now - drivers.ledger->origin) % period;
    int64_t turn = MIN(TURN, period);
    return now + turn / 2 + turn * (rand_r(seed) % 1000) / 1000;
}

/* Gives false if it had to give up before the process's end. */
static bool sample_until_end(struct shift *shift)
{
    struct device *device = shift->device;
    unsigned seed = (unsigned)clock_now();
    while (sleep_until(next_sample_time(shift, &seed))) {
        int status = sample(shift);
        if (shift->must_retry)
            continue;
        if (status != SDK_SUCCESS)
            return false;
        if (device->pass_count > 1) {
            stop(shift);
            device->pass = (device->pass + 1) % device->pass_count;
            if (!start(shift))
                return false;
        }
    }
    int status = sample(shift);
    for (int attempt = 1; status == SDK_BUSY && attempt < LAST_SAMPLE_ATTEMPTS; attempt++) {
        nanosleep(&(struct timespec){.tv_nsec = RETRY_DELAY}, NULL);
        status = sample(shift);
    }
    return status == SDK_SUCCESS || status == SDK_HSA_NOT_LOADED;
}

static void drive(struct device *device, bool waited)
{
    struct shift shift = {device, .took_over = waited};
    struct amd_totals *totals = &shift.totals;
    amd_account_read(device->account, totals);
    bool started = start(&shift);
    shift.enabled_since = shift.running_since;
    totals->cut_short |= totals->counting;
    totals->counting = true;
    totals->pid = drivers.pid;
    amd_account_write(device->account, totals);
    if (!waited)
        add_to(&drivers.starting, -1);

    bool whole = started && sample_until_end(&shift);
    /* Left to the SDK, this would stop the counters under the next process. */
    stop(&shift);
    totals->cut_short |= !whole;
    totals->counting = false;
    amd_account_write(device->account, totals);
}

static void *run_driver(void *data)
{
    struct device *device = data;
    pthread_mutex_t *lock = &device->account->driver;
    int result = pthread_mutex_trylock(lock);
    bool waited = result != 0 && result != EOWNERDEAD;
    if (waited) {
        add_to(&drivers.starting, -1);
        result = pthread_mutex_lock(lock);
    }
    if (result == EOWNERDEAD)
        result = pthread_mutex_consistent(lock);
    if (result != 0)
        return NULL;
    if (add_to(&drivers.driving, 1))
        drive(device, waited);
    pthread_mutex_unlock(lock);
    add_to(&drivers.driving, -1);
    return NULL;
}

void driver_start(const struct amd_ledger *ledger, struct device *device)
{
    if (!drivers.ledger) {
        drivers.ledger = ledger;
        drivers.pid = getpid();
    }
    add_to(&drivers.starting, 1);
    /* The job's signals are for the job's threads. */
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pthread_t thread;
    int result = pthread_create(&thread, NULL, run_driver, device);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (result == 0) {
        pthread_detach(thread);
    } else {
        account_fail(device->account, "pthread_create", result);
        add_to(&drivers.starting, -1);
    }
    await_none(&drivers.starting);
}

void drivers_finish(void)
{
    if (getpid() != drivers.pid)
        return;
    pthread_mutex_lock(&drivers.lock);
    bool first = !drivers.ending;
    drivers.ending = true;
    pthread_cond_broadcast(&drivers.changed);
    pthread_mutex_unlock(&drivers.lock);
    if (first)
        await_none(&drivers.driving);
}
