#include "source/sampler/perf_events.h"

#include "base/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A sample takes its full stack size in the ring, however little of it is used. */
#define RING_SPAN (60 * MILLISECOND)
#define SMALLEST_STACK_COPY (8 * KIB)
#define LARGEST_STACK_COPY (63 * KIB)

struct perf_event_attr perf_dummy_attributes(void)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

int perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu)
{
    long event = syscall(SYS_perf_event_open, attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return event < 0 ? -errno : (int)event;
}

void perf_explain_failure(int code, struct shortfall *shortfall)
{
    int64_t paranoid = 0;
    struct rlimit files = {0};
    char *reason = shortfall->reason;
    const char *fix = "";
    getrlimit(RLIMIT_NOFILE, &files);
    machine_read_integer(&paranoid, "/proc/sys/kernel/perf_event_paranoid");
    if (code == -EMFILE) {
        snprintf(reason, sizeof shortfall->reason,
                 "perf events need more descriptors than ulimit -n allows (%ju)",
                 (uintmax_t)files.rlim_cur);
        fix = "raise ulimit -n";
    } else if (code == -EACCES && paranoid > 2) {
        snprintf(reason, sizeof shortfall->reason,
                 "perf_event_open is refused, as kernel.perf_event_paranoid is %" PRId64, paranoid);
        fix = "sysctl kernel.perf_event_paranoid=2";
    } else {
        snprintf(reason, sizeof shortfall->reason, "perf_event_open is refused (%s)",
                 strerror(-code));
        fix = "in a container, allow it with --cap-add PERFMON";
    }
    snprintf(shortfall->fix, sizeof shortfall->fix, "%s", fix);
}

/* Some virtual PMUs open and then count nothing. */
static bool cycles_are_counted(void)
{
    struct perf_event_attr attributes = perf_dummy_attributes();
    attributes.type = PERF_TYPE_HARDWARE;
    attributes.config = PERF_COUNT_HW_CPU_CYCLES;
    attributes.disabled = 0;
    AUTO_CLOSE int event = perf_open(&attributes, 0, -1);
    uint64_t cycles = 0;
    return event >= 0 && read(event, &cycles, sizeof cycles) == sizeof cycles && cycles > 0;
}

static int open_tracker(pid_t pid, int cpu)
{
    struct perf_event_attr attributes = perf_dummy_attributes();
    attributes.inherit = attributes.enable_on_exec = 1;
    attributes.task = attributes.comm = attributes.comm_exec = 1;
    attributes.mmap = attributes.mmap2 = attributes.build_id = 1;
    int event = perf_open(&attributes, pid, cpu);
    attributes.build_id = 0; /* from Linux 5.12 */
    return event == -EINVAL ? perf_open(&attributes, pid, cpu) : event;
}

static int open_sampler(const struct perf_events *events, pid_t pid, int cpu, size_t ring_size,
                        int64_t period_ns, bool first)
{
    size_t stack = ring_size / (size_t)MAX(RING_SPAN / period_ns, 8);
    struct perf_event_attr attributes = perf_dummy_attributes();
    attributes.type = events->cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE;
    attributes.config = events->cycles ? PERF_COUNT_HW_CPU_CYCLES : PERF_COUNT_SW_CPU_CLOCK;
    attributes.sample_period = period_ns * (events->cycles ? ASSUMED_CYCLES_PER_NS : 1);
    attributes.sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    attributes.sample_regs_user = SAMPLED_REGISTERS;
    attributes.sample_stack_user =
        (uint32_t)CLAMP(stack / KIB * KIB, SMALLEST_STACK_COPY, LARGEST_STACK_COPY);
    attributes.exclude_kernel = !events->includes_system;
    attributes.inherit = 1;
    attributes.enable_on_exec = first;
    return perf_open(&attributes, pid, cpu);
}

static int open_all(struct perf_events *events, pid_t pid, const struct sampler_offer *offer,
                    const struct rate_level *levels, size_t level_count)
{
    events->cpu_count = 0;
    for (int cpu = 0; cpu < CPU_LIMIT; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof offer->cpus, offer->cpus.sets))
            continue;
        events->cpu_count++;
        for (size_t i = 0; i <= level_count; i++) {
            int event = i == 0 ? open_tracker(pid, cpu)
                               : open_sampler(events, pid, cpu, offer->ring_size,
                                              levels[i - 1].period_ns, i == 1);
            if (event < 0) {
                perf_events_close(events);
                return event;
            }
            ARRAY_PUSH(events->descriptors, event);
        }
    }
    return 0;
}

int perf_events_open(struct perf_events *events, pid_t pid, const struct sampler_offer *offer,
                     const struct rate_level *levels, size_t level_count)
{
    /* Best first. On a hybrid CPU cycles open on one kind of core only, so the clock is used. */
    int result = 0;
    for (int cycles = events->cycles && cycles_are_counted(); cycles >= 0; cycles--) {
        for (int system = 1; system >= 0; system--) {
            events->cycles = cycles;
            events->includes_system = system;
            result = open_all(events, pid, offer, levels, level_count);
            if (result == 0 || result == -EMFILE)
                return result;
        }
    }
    return result;
}

void perf_events_close(struct perf_events *events)
{
    ARRAY_FOR_EACH(event, events->descriptors)
        close(*event);
    ARRAY_FREE(events->descriptors);
}

int perf_events_connect(const struct perf_events *events, const struct handover *rings)
{
    if (rings->descriptors.count != events->cpu_count)
        return -EMFILE;
    for (size_t i = 0; i < events->descriptors.count; i++) {
        int ring = rings->descriptors.items[i * events->cpu_count / events->descriptors.count];
        if (ioctl(events->descriptors.items[i], PERF_EVENT_IOC_SET_OUTPUT, ring) < 0)
            return -errno;
    }
    return 0;
}

void perf_events_next_level(const struct perf_events *events, size_t from_level)
{
    size_t per_cpu = events->descriptors.count / MAX(events->cpu_count, 1);
    for (size_t i = 1 + from_level; i + 1 < events->descriptors.count; i += per_cpu) {
        ioctl(events->descriptors.items[i], PERF_EVENT_IOC_DISABLE, 0);
        ioctl(events->descriptors.items[i + 1], PERF_EVENT_IOC_ENABLE, 0);
    }
}

void perf_events_total(const struct perf_events *events, uint64_t *count, uint64_t *running_ns)
{
    *count = *running_ns = 0;
    ARRAY_FOR_EACH(event, events->descriptors) {
        /* The events that only report forks give one word, not two. */
        uint64_t words[2];
        if (read(*event, words, sizeof words) == sizeof words) {
            *count += words[0];
            *running_ns += words[1];
        }
    }
}
