/* Explains why the kernel refused to open a counter. */
#include "source/counters/counting.h"

#include "base/file.h"

#include <string.h>
#include <sys/resource.h>

#define CAP_SYS_ADMIN_BIT (UINT64_C(1) << 21)
#define CAP_PERFMON_BIT (UINT64_C(1) << 38)

static bool is_shared(const char *pmu)
{
    AUTO_TEXT struct text cpus = {0};
    bool shared;
    return pmu && pmu_read_cpus(pmu, &cpus, &shared) && shared;
}

static void explain_denial(const struct slot *slot, enum counting_scope scope, int cause,
                           struct error *explanation)
{
    AUTO_TEXT struct text status = {0};
    process_read(&status, "/proc/self/status");
    const char *held = find_field(text_string(&status), "CapEff");
    bool capable = held && strtoull(held, NULL, 16) & (CAP_SYS_ADMIN_BIT | CAP_PERFMON_BIT);
    bool filtered = find_integer_field(text_string(&status), "Seccomp", 0) != 0;
    bool needs_kernel = (!slot->code.may_exclude_kernel && !slot->code.exclude_kernel) ||
                        (slot->pmu && equals(slot->pmu, "msr"));
    int64_t paranoid = 0, needed = scope == COUNT_CPU ? 0 : needs_kernel ? 1 : 2;
    machine_read_integer(&paranoid, "/proc/sys/kernel/perf_event_paranoid");
    if (filtered && cause != EACCES)
        error_describe(explanation, 0,
                       "a seccomp filter forbids perf_event_open, as containers do by default; "
                       "start the container with --cap-add PERFMON");
    /* Capabilities inside a user namespace do not count, so the setting comes first. */
    else if (paranoid > needed)
        error_describe(explanation, 0,
                       "kernel.perf_event_paranoid is %d, and counting %s needs %d or less; as "
                       "root, run: sysctl kernel.perf_event_paranoid=%d%s",
                       (int)paranoid,
                       needed == 0   ? "whole CPUs"
                       : needed == 1 ? "in the kernel"
                                     : "one's own processes",
                       (int)needed, (int)needed, capable ? "" : ", or grant CAP_PERFMON");
    else
        error_describe(
            explanation, 0,
            "permission to count %s was denied although kernel.perf_event_paranoid is "
            "%d: the process is setuid or another user's, or a security module forbids it",
            slot->counter, (int)paranoid);
}

void counting_explain(const struct slot *slot, enum counting_scope scope, int cause,
                      struct error *explanation)
{
    struct rlimit files = {0};
    if (scope != COUNT_CPU && is_shared(slot->pmu)) {
        error_describe(explanation, 0,
                       "the PMU %s counts for many CPUs at once, not for one process", slot->pmu);
    } else if (cause == EACCES || cause == EPERM) {
        explain_denial(slot, scope, cause, explanation);
    } else if (cause == ENOSYS) {
        error_describe(explanation, 0,
                       "the kernel or its sandbox has no perf_event_open (CONFIG_PERF_EVENTS)");
    } else if (cause == EMFILE && getrlimit(RLIMIT_NOFILE, &files) == 0) {
        error_describe(explanation, 0,
                       "each counter needs a descriptor, and the limit of %llu is reached; raise "
                       "it with ulimit -n",
                       (unsigned long long)files.rlim_cur);
    } else if (cause == ENOENT || cause == EOPNOTSUPP || cause == EINVAL) {
        error_describe(explanation, 0, "the kernel has no event %s for this CPU", slot->counter);
    } else if (cause == EBUSY) {
        error_describe(explanation, 0, "another program holds the PMU %s for itself", slot->pmu);
    } else {
        error_describe(explanation, cause, "cannot count %s", slot->counter);
    }
}
