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
    /* Threads that have yet to ask for a start, to see it done, and to give a GPU back. */
    unsigned asking, starting, driving;
    bool ending;
} drivers = {.sdk_lock = PTHREAD_MUTEX_INITIALIZER,
             .lock = PTHREAD_MUTEX_INITIALIZER,
             .changed = PTHREAD_COND_INITIALIZER};

/* A GPU is claimed only once HSA is up. A launcher may load ROCm and never get that far. */
struct driver {
    struct device *device;
    pthread_t thread;
    bool hsa_is_up, answered; /* under the lock */
    _Atomic bool holds_gpu;
    bool took_over; /* from a process that ended while this one was using the GPU */
    bool must_retry;
    struct amd_totals totals;
    int64_t enabled_since, running_since;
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

/* `result` is that of locking the account. */
static void take_gpu(struct driver *driver, int result)
{
    struct amd_account *account = driver->device->account;
    struct amd_totals *totals = &driver->totals;
    if (result == EOWNERDEAD)
        result = pthread_mutex_consistent(&account->driver);
    if (result != 0)
        return;
    if (!add_to(&drivers.driving, 1)) {
        pthread_mutex_unlock(&account->driver);
        add_to(&drivers.driving, -1);
        return;
    }
    amd_account_read(account, totals);
    totals->cut_short |= totals->counting;
    totals->counting = true;
    totals->pid = drivers.pid;
    amd_account_write(account, totals);
    driver->device->pass = totals->turns % driver->device->pass_count;
    driver->holds_gpu = true;
}

static void try_to_take_gpu(struct driver *driver)
{
    if (!driver->holds_gpu)
        take_gpu(driver, pthread_mutex_trylock(&driver->device->account->driver));
}

/* The account's lock belongs to a thread, so one of the SDK's has ours take it. */
static bool may_count(void *owner)
{
    struct driver *driver = owner;
    if (pthread_equal(pthread_self(), driver->thread)) {
        try_to_take_gpu(driver);
    } else if (getpid() != drivers.pid) {
        /* A child that was forked before HSA came up has no thread to sample with. */
        driver->device->account->used_after_fork = true;
        return false;
    } else {
        pthread_mutex_lock(&drivers.lock);
        driver->hsa_is_up = true;
        pthread_cond_broadcast(&drivers.changed);
        for (int64_t limit = clock_now() + LONGEST_WAIT; !driver->answered && await_change(limit);)
            continue;
        pthread_mutex_unlock(&drivers.lock);
    }
    return driver->holds_gpu;
}

static void answer_when_hsa_is_up(struct driver *driver)
{
    pthread_mutex_lock(&drivers.lock);
    while (!driver->hsa_is_up && !drivers.ending)
        pthread_cond_wait(&drivers.changed, &drivers.lock);
    pthread_mutex_unlock(&drivers.lock);
    try_to_take_gpu(driver);
    pthread_mutex_lock(&drivers.lock);
    driver->answered = true;
    pthread_cond_broadcast(&drivers.changed);
    pthread_mutex_unlock(&drivers.lock);
}

#define WITH_SDK(call)                                                                             \
    ({                                                                                             \
        pthread_mutex_lock(&drivers.sdk_lock);                                                     \
        int result_ = (call);                                                                      \
        pthread_mutex_unlock(&drivers.sdk_lock);                                                   \
        result_;                                                                                   \
    })

static bool restart(struct driver *driver)
{
    WITH_SDK(device_stop(driver->device));
    int status = WITH_SDK(device_start(driver->device));
    driver->running_since = clock_now();
    return status == SDK_SUCCESS;
}

static int sample(struct driver *driver)
{
    struct amd_totals *totals = &driver->totals, before = *totals;
    int64_t now;
    int status = WITH_SDK(
        (now = clock_now(), device_sample(driver->device, now - driver->running_since, totals)));
    if (status == SDK_SUCCESS) {
        totals->enabled_ns += now - driver->enabled_since;
        totals->time = driver->enabled_since = driver->running_since = now;
        totals->turns++;
        totals->handed_over |=
            driver->took_over && memcmp(before.counts, totals->counts, sizeof before.counts) != 0;
        amd_account_write(driver->device->account, totals);
    }
    driver->must_retry = status == SDK_BUSY;
    return status;
}

/* Turns vary in length, so that they cannot fall into step with the job's iterations. */
static int64_t next_sample_time(const struct driver *driver, unsigned *seed)
{
    int64_t now = clock_now(), period = drivers.ledger->period_ns;
    if (driver->must_retry)
        return now + RETRY_DELAY;
    if (driver->device->pass_count == 1)
        return now + period - (now - drivers.ledger->origin) % period;
    int64_t turn = MIN(TURN, period);
    return now + turn / 2 + turn * (rand_r(seed) % 1000) / 1000;
}

/* Gives false if it had to give up before the process's end. */
static bool sample_until_end(struct driver *driver)
{
    struct device *device = driver->device;
    if (!device->counting_since && !restart(driver))
        return false;
    driver->enabled_since = driver->running_since = device->counting_since;
    unsigned seed = (unsigned)clock_now();
    while (sleep_until(next_sample_time(driver, &seed))) {
        int status = sample(driver);
        if (status == SDK_BUSY)
            continue;
        device->pass = driver->totals.turns % device->pass_count;
        if (status != SDK_SUCCESS || (device->pass_count > 1 && !restart(driver)))
            return false;
    }
    int status = sample(driver);
    for (int attempt = 1; status == SDK_BUSY && attempt < LAST_SAMPLE_ATTEMPTS; attempt++) {
        nanosleep(&(struct timespec){.tv_nsec = RETRY_DELAY}, NULL);
        status = sample(driver);
    }
    return status == SDK_SUCCESS;
}

static void give_back_gpu(struct driver *driver, bool all_counted)
{
    struct amd_account *account = driver->device->account;
    /* Left to the SDK, this would stop the counters under the next process. */
    WITH_SDK(device_stop(driver->device));
    driver->totals.cut_short |= !all_counted;
    driver->totals.counting = false;
    amd_account_write(account, &driver->totals);
    pthread_mutex_unlock(&account->driver);
    add_to(&drivers.driving, -1);
}

static void *run_driver(void *data)
{
    struct driver *driver = data;
    struct device *device = driver->device;
    driver->thread = pthread_self();
    int status = WITH_SDK(device_start(device));
    add_to(&drivers.asking, -1);
    if (status == SDK_HSA_NOT_LOADED) {
        answer_when_hsa_is_up(driver);
        while (sleep_until(clock_now() + RETRY_DELAY) && WITH_SDK(device_is_starting(device)))
            continue;
        status = SDK_SUCCESS;
    }
    /* The SDK cannot start one GPU while it is still starting another. */
    bool goes_on = add_to(&drivers.starting, -1);
    await_none(&drivers.starting);
    if (status == SDK_SUCCESS && goes_on && !driver->holds_gpu) {
        driver->took_over = true;
        take_gpu(driver, pthread_mutex_lock(&device->account->driver));
    }
    if (driver->holds_gpu)
        give_back_gpu(driver, status == SDK_SUCCESS && sample_until_end(driver));
    return NULL;
}

void driver_start(const struct amd_ledger *ledger, struct device *device)
{
    static struct driver all[AMD_GPU_LIMIT];
    struct driver *driver = &all[device->account - ledger->accounts];
    driver->device = device;
    device->may_count = may_count;
    device->owner = driver;
    if (!drivers.ledger) {
        drivers.ledger = ledger;
        drivers.pid = getpid();
    }
    add_to(&drivers.asking, 1);
    add_to(&drivers.starting, 1);
    /* The job's signals are for the job's threads. */
    sigset_t every, mask;
    sigfillset(&every);
    pthread_sigmask(SIG_SETMASK, &every, &mask);
    pthread_t thread;
    int result = pthread_create(&thread, NULL, run_driver, driver);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (result == 0) {
        pthread_detach(thread);
    } else {
        account_fail(device->account, "pthread_create", result);
        add_to(&drivers.asking, -1);
        add_to(&drivers.starting, -1);
    }
    await_none(&drivers.asking);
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
