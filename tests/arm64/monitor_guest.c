/* The first process of an arm64 guest with two CPUs: the monitor on a kernel's real PMU driver, and
 * on a CPU that really goes offline. */
#include "base/file.h"
#include "expect.h"
#include "monitor/monitor.h"
#include "source/counters/known_work.h"

#include <fcntl.h>
#include <sched.h>

#define ROUNDS 160000000
#define INSTRUCTIONS (3.0 * ROUNDS)

static struct value value_of(const struct monitor *monitor, enum scope scope, size_t row,
                             const char *metric)
{
    const struct sheet *sheet = &monitor_snapshot(monitor)->sheets[scope];
    for (size_t i = 0; i < sheet->columns.count; i++)
        if (equals(sheet->columns.items[i].metric->name, metric))
            return sheet_values(sheet, &sheet->rows.items[row])[i];
    return (struct value){NAN, STATUS_UNAVAILABLE, .reason = "left out"};
}

/* The emulated CPU takes one cycle for each instruction. */
static void check_loop(struct monitor *monitor, int cpu, const char *when)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    expect(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "the loop is pinned");
    monitor_tick(monitor);
    size_t count;
    unsigned char sums[KNOWN_WORK_VECTOR_BYTES];
    known_work_run(known_work_list(&count), ROUNDS, sums);
    monitor_tick(monitor);
    double error = value_of(monitor, SCOPE_CPU, cpu, "cpu.instructions").number / INSTRUCTIONS - 1;
    double ipc = value_of(monitor, SCOPE_CPU, cpu, "cpu.ipc").number;
    double busy = value_of(monitor, SCOPE_CPU, cpu, "machine.time.busy").number;
    AUTO_FREE char *line =
        xasprintf("CPU %d %s: instructions off by %+.3f%%, IPC %.4f, busy %.0f%%", cpu, when,
                  100 * error, ipc, busy);
    expect(fabs(error) < 0.01 && fabs(ipc - 1) < 0.01 && busy > 90, line);
}

static void switch_cpu_1(const char *state)
{
    AUTO_CLOSE int file = open("/sys/devices/system/cpu/cpu1/online", O_WRONLY | O_CLOEXEC);
    expect(file_write_all(file, state, 1) == 0,
           *state == '1' ? "CPU 1 is online" : "CPU 1 is offline");
}

int main(void)
{
    struct monitor *monitor;
    struct monitor_request request = {.hidden[SCOPE_GPU] = true};
    if (!guest_begin() || monitor_open(&request, &monitor, NULL) < 0)
        return 1;
    check_loop(monitor, 0, "at first");
    check_loop(monitor, 1, "at first");

    switch_cpu_1("0");
    check_loop(monitor, 0, "alone");
    expect(value_of(monitor, SCOPE_CPU, 1, "cpu.instructions").status == STATUS_UNAVAILABLE &&
               value_of(monitor, SCOPE_SYSTEM, 0, "cpu.instructions").number ==
                   value_of(monitor, SCOPE_CPU, 0, "cpu.instructions").number,
           "the offline CPU has no values, and the total is the other's");
    switch_cpu_1("1");
    check_loop(monitor, 1, "back again");

    switch_cpu_1("0");
    switch_cpu_1("1");
    monitor_tick(monitor);
    check_loop(monitor, 1, "after going and coming within an interval");
    monitor_close(monitor);
    return guest_end();
}
