/* Reads the files that have a line for every CPU. */
#include "monitor/state.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/cpu.h"

#include <math.h>
#include <string.h>

/* The kernel takes milliseconds to write cpuinfo on a large machine. */
#define CPUINFO_LIFETIME (950 * MILLISECOND)

void cpus_update_online(struct monitor *monitor, bool reread)
{
    bool changed = reread && kernel_file_reread(monitor->online_file, &monitor->content) &&
                   !equals(text_string(&monitor->content), text_string(&monitor->online));
    if (changed) {
        text_truncate(&monitor->online, 0);
        text_append(&monitor->online, monitor->content.bytes);
    }
    struct sheet_row *rows = monitor->snapshot.sheets[SCOPE_CPU].rows.items;
    for (size_t row = 0; row < monitor->topology.cpus.count; row++) {
        struct cpu_state *cpu = &monitor->cpus[row];
        cpu->was_online = cpu->online;
        if (changed)
            cpu->online = cpu_list_has(monitor->online.bytes, rows[row].id);
        rows[row].offline = !cpu->online || !cpu->was_online;
    }
}

/* strtoull() would be a third of a tick's work on 256 CPUs. */
static uint64_t next_number(const char **text)
{
    const char *at = *text;
    uint64_t number = 0;
    while (*at == ' ')
        at++;
    for (; *at >= '0' && *at <= '9'; at++)
        number = 10 * number + (uint64_t)(*at - '0');
    *text = at;
    return number;
}

static void read_times_line(struct monitor *monitor, size_t row, const char *line)
{
    /* User, nice, system, idle, iowait, irq, softirq, steal. A guest's time is within the first. */
    static const enum input fields[] = {INPUT_USER,   INPUT_USER,   INPUT_SYSTEM, INPUT_ALL_TICKS,
                                        INPUT_IOWAIT, INPUT_SYSTEM, INPUT_SYSTEM, INPUT_STEAL};
    uint64_t ticks[INPUT_ALL_TICKS + 1] = {0}, *before = monitor->cpus[row].ticks;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        ticks[fields[i]] += next_number(&line);
    /* So far the last has idle time alone. Waiting for I/O can go backwards. */
    struct count *counts = counts_of(monitor, SCOPE_CPU, row);
    double all = 0;
    for (enum input input = INPUT_USER; input <= INPUT_ALL_TICKS; input++) {
        counts[input] = count_exact((double)(MAX(ticks[input], before[input]) - before[input]));
        all += counts[input].value;
        before[input] = ticks[input];
    }
    counts[INPUT_ALL_TICKS].value = all;
}

void cpus_read_times(struct monitor *monitor)
{
    kernel_file_reread(monitor->stat_file, &monitor->content);
    for (const char *line = strchr(text_string(&monitor->content), '\n');
         line && starts_with(line, "\ncpu"); line = strchr(line, '\n')) {
        line += strlen("\ncpu");
        int row = topology_find_cpu(&monitor->topology, (int)next_number(&line));
        if (row >= 0)
            read_times_line(monitor, row, line);
    }
}

static void read_cpuinfo(struct monitor *monitor)
{
    AUTO_TEXT struct text info = {0};
    machine_read(&info, "/proc/cpuinfo");
    int row = -1;
    for (char *rest = info.bytes, *line; (line = strsep(&rest, "\n"));) {
        const char *value = strchr(line, ':');
        if (value && starts_with(line, "processor"))
            row = topology_find_cpu(&monitor->topology, (int)strtol(value + 1, NULL, 10));
        else if (value && row >= 0 && starts_with(line, "cpu MHz"))
            monitor->cpus[row].hertz = 1e6 * strtod(value + 1, NULL);
    }
}

/* For machines without cpufreq, as virtual ones are. */
void cpus_read_clocks(struct monitor *monitor, int64_t now)
{
    if (counts_of(monitor, SCOPE_CPU, 0)[INPUT_HERTZ].weight >= 0)
        return;
    if (!monitor->cpuinfo_read || now - monitor->cpuinfo_read >= CPUINFO_LIFETIME) {
        monitor->cpuinfo_read = now;
        read_cpuinfo(monitor);
    }
    for (size_t row = 0; row < monitor->topology.cpus.count; row++)
        if (monitor->cpus[row].hertz > 0)
            counts_of(monitor, SCOPE_CPU, row)[INPUT_HERTZ] = count_exact(monitor->cpus[row].hertz);
}
