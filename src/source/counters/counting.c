#include "source/counters/counting.h"

#include "base/file.h"
#include "host/cpu.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not a failure: another CPU counts this slot. perf_event_open() never gives it. */
#define COUNTED_ELSEWHERE (-EREMOTE)
#define GROUP_SIZE_LIMIT 256
/* While a task forks, the kernel may for a moment refuse to read an inherited group. */
#define READ_ATTEMPTS 100

struct target {
    enum counting_scope scope;
    int id;
};

static int open_event(const struct slot *slot, struct target target, int leader, bool pinned,
                      bool user_mode_only)
{
    const struct event_code *code = &slot->code;
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = code->type,
        .config = code->config[0],
        .config1 = code->config[1],
        .config2 = code->config[2],
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = leader < 0,
        .pinned = pinned,
        .inherit = target.scope == COUNT_JOB,
        .enable_on_exec = target.scope == COUNT_JOB && leader < 0,
        .exclude_user = code->exclude_user,
        .exclude_kernel = code->exclude_kernel || user_mode_only,
        .exclude_hv = code->exclude_hypervisor || user_mode_only,
        .exclude_guest = code->exclude_guest,
        .exclude_host = code->exclude_host,
        .exclude_idle = code->exclude_idle,
    };
    int pid = target.scope == COUNT_JOB ? target.id : target.scope == COUNT_CPU ? -1 : 0;
    int cpu = target.scope == COUNT_CPU ? target.id : -1;
    long descriptor = syscall(SYS_perf_event_open, &attr, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    return descriptor < 0 ? -errno : (int)descriptor;
}

static int open_as_allowed(const struct slot *slot, struct target target, int leader, bool pinned,
                           bool *user_mode_only)
{
    int descriptor = open_event(slot, target, leader, pinned, false);
    if ((descriptor != -EACCES && descriptor != -EPERM) || !slot->code.may_exclude_kernel)
        return descriptor;
    int narrower = open_event(slot, target, leader, pinned, true);
    *user_mode_only |= narrower >= 0;
    /* Some PMUs cannot tell the modes apart; for them the refusal stands. */
    return leader < 0 && (narrower == -EINVAL || narrower == -EOPNOTSUPP) ? descriptor : narrower;
}

static bool serves_cpu(const char *pmu, int cpu)
{
    AUTO_TEXT struct text cpus = {0};
    bool shared;
    return !pmu_read_cpus(pmu, &cpus, &shared) || cpu_list_has(text_string(&cpus), cpu);
}

struct counting *counting_open(const struct plan *plan, enum counting_scope scope, int id)
{
    struct target target = {scope, id};
    size_t count = plan->slots.count;
    AUTO_FREE int *descriptors = xcalloc(count + 1, sizeof *descriptors);
    ARRAY(int) leaders = {0};
    bool user_mode_only = false, here = true;
    int leader = -1, members = 0;
    for (size_t i = 0; i < count; i++) {
        const struct slot *slot = &plan->slots.items[i];
        if (i == 0 || slot->group != slot[-1].group)
            leader = -1;
        if (i == 0 || slot->pmu != slot[-1].pmu)
            here = slot->pmu && (scope != COUNT_CPU || serves_cpu(slot->pmu, id));
        if (!here) {
            descriptors[i] = slot->pmu ? COUNTED_ELSEWHERE : -ENODEV;
            continue;
        }
        descriptors[i] = -EINVAL;
        if (leader >= 0 && members < GROUP_SIZE_LIMIT)
            descriptors[i] = open_as_allowed(slot, target, leader, false, &user_mode_only);
        members++;
        if (descriptors[i] != -EINVAL && descriptors[i] != -ENOSPC)
            continue;
        /* A leader; or the PMU has fewer counters than its model, as under some hypervisors, and
         * the rest of the group goes on under a new leader. */
        descriptors[i] = open_as_allowed(slot, target, -1, slot->anchor == (int)i, &user_mode_only);
        if (descriptors[i] >= 0) {
            leader = *ARRAY_PUSH(leaders, descriptors[i]);
            members = 1;
        }
    }
    /* Anchors come first in the plan and start last, so that they never outrun their groups. */
    for (size_t i = leaders.count; scope != COUNT_JOB && i-- > 0;)
        ioctl(leaders.items[i], PERF_EVENT_IOC_ENABLE, 0);
    ARRAY_FREE(leaders);
    struct counting *counting = counting_adopt(plan, scope, descriptors);
    counting->user_mode_only = user_mode_only;
    return counting;
}

struct counting *counting_adopt(const struct plan *plan, enum counting_scope scope,
                                const int *descriptors)
{
    struct counting *counting = NEW(struct counting);
    counting->plan = plan;
    counting->descriptors = xcalloc(plan->slots.count + 1, sizeof *descriptors);
    counting->columns =
        xmemdup(plan->columns.items, plan->columns.count * sizeof(struct count_column));
    for (size_t i = 0; i < plan->slots.count; i++) {
        const struct slot *slot = &plan->slots.items[i];
        counting->descriptors[i] = descriptors[i];
        /* Without its anchor, a count on a hybrid CPU cannot be scaled. */
        size_t culprit = descriptors[i] >= 0 && slot->anchor >= 0 ? (size_t)slot->anchor : i;
        if (descriptors[culprit] >= 0 || descriptors[culprit] == COUNTED_ELSEWHERE)
            continue;
        struct error explanation;
        counting_explain(&plan->slots.items[culprit], scope, -descriptors[culprit], &explanation);
        counting->columns[i].failure = pool_keep(&counting->failures, explanation.message);
    }
    return counting;
}

void counting_close(struct counting *counting)
{
    if (!counting)
        return;
    for (size_t i = counting->plan->slots.count; i-- > 0;)
        close_indirect(&counting->descriptors[i]);
    free(counting->descriptors);
    free(counting->columns);
    pool_free(&counting->failures);
    free(counting);
}

struct group_reading {
    uint64_t size, enabled, running, counts[GROUP_SIZE_LIMIT];
};

static bool read_group(int descriptor, struct group_reading *group)
{
    ssize_t got;
    int attempts = 0;
    while ((got = read(descriptor, group, sizeof *group)) < 0 &&
           (errno == ECHILD || errno == EINTR) && ++attempts < READ_ATTEMPTS)
        sched_yield();
    const ssize_t header = offsetof(struct group_reading, counts);
    return got > header && group->size == (got - header) / sizeof(uint64_t);
}

/* The kernel's enabled time includes the time on other kinds of core. */
static uint64_t time_on_own_kind(uint64_t running, uint64_t anchor_running)
{
    /* The two are read one after the other, so they never agree to the nanosecond. */
    return running >= anchor_running - anchor_running / 1000 ? running : anchor_running;
}

/* Reads the slots of one of the plan's groups, which the kernel may hold as several. */
static bool read_slots(const int *descriptors, size_t count, struct reading *readings)
{
    struct group_reading group;
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (descriptors[i] < 0)
            continue;
        if (!left && !read_group(descriptors[i], &group))
            return false;
        left = left ? left : group.size;
        readings[i] =
            (struct reading){group.counts[group.size - left--], group.enabled, group.running};
    }
    return true;
}

void counting_read(struct counting *counting, struct reading *readings)
{
    const struct slot *slots = counting->plan->slots.items;
    size_t count = counting->plan->slots.count;
    bool anchor_read = false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && slots[end].group == slots[first].group)
            end++;
        int anchor = slots[first].anchor;
        bool read = (anchor < 0 || anchor == (int)first || anchor_read) &&
                    read_slots(counting->descriptors + first, end - first, readings + first);
        anchor_read = anchor == (int)first ? read : anchor_read;
        for (size_t i = first; i < end; i++) {
            if (!read || counting->columns[i].failure)
                readings[i].enabled++;
            else if (anchor >= 0)
                readings[i].enabled =
                    time_on_own_kind(readings[i].running, readings[anchor].running);
        }
    }
}

int counting_check(struct engine *engine, const char *list, enum counting_scope scope,
                   bool *user_mode_only, struct error *error)
{
    struct selection selection = {0};
    int result = engine_select(engine, list, &selection, error);
    struct plan *plan = plan_new(engine, &selection);
    if (result == 0 && !plan->slots.count && plan->notes.strings.count)
        result = error_set(error, ENODEV, "%s", plan->notes.strings.items[0]);
    struct counting *counting = counting_open(plan, scope, scope == COUNT_CPU ? sched_getcpu() : 0);
    for (size_t i = 0; result == 0 && i < plan->slots.count; i++)
        if (counting->columns[i].failure)
            result = error_set(error, EACCES, "%s", counting->columns[i].failure);
    if (user_mode_only)
        *user_mode_only = counting->user_mode_only;
    counting_close(counting);
    plan_free(plan);
    ARRAY_FREE(selection);
    return result;
}
