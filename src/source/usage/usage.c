#include "source/usage/usage.h"

#include "base/clock.h"
#include "base/file.h"
#include "host/process.h"
#include "record/series.h"
#include "source/usage/crowding.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A process's columns. The node's are the job's sums, then the machine's own. */
enum {
    USER,
    SYSTEM,
    RESIDENT,
    RESIDENT_PEAK,
    VIRTUAL,
    VIRTUAL_PEAK,
    MINOR_FAULTS,
    MAJOR_FAULTS,
    VOLUNTARY_SWITCHES,
    INVOLUNTARY_SWITCHES,
    THREADS,
    PROCESS_COLUMNS,
    PROCESSES = PROCESS_COLUMNS,
    MACHINE_BUSY,
    MACHINE_AVAILABLE,
    NODE_COLUMNS
};

static const struct series_column columns[NODE_COLUMNS] = {
    [USER] = {"user_seconds", "s", SERIES_COUNTER, 1e-3},
    [SYSTEM] = {"system_seconds", "s", SERIES_COUNTER, 1e-3},
    [RESIDENT] = {"resident_bytes", "B", SERIES_LEVEL, KIB},
    [RESIDENT_PEAK] = {"resident_peak_bytes", "B", SERIES_LEVEL, KIB},
    [VIRTUAL] = {"virtual_bytes", "B", SERIES_LEVEL, KIB},
    [VIRTUAL_PEAK] = {"virtual_peak_bytes", "B", SERIES_LEVEL, KIB},
    [MINOR_FAULTS] = {"minor_faults", "", SERIES_COUNTER, 1},
    [MAJOR_FAULTS] = {"major_faults", "", SERIES_COUNTER, 1},
    [VOLUNTARY_SWITCHES] = {"voluntary_switches", "", SERIES_COUNTER, 1},
    [INVOLUNTARY_SWITCHES] = {"involuntary_switches", "", SERIES_COUNTER, 1},
    [THREADS] = {"threads", "", SERIES_LEVEL, 1},
    [PROCESSES] = {"processes", "", SERIES_LEVEL, 1},
    [MACHINE_BUSY] = {"machine_busy_seconds", "s", SERIES_COUNTER, 1e-3},
    [MACHINE_AVAILABLE] = {"machine_available_bytes", "B", SERIES_LEVEL, KIB},
};

struct watched {
    struct series series;
    int64_t values[PROCESS_COLUMNS];
    uint64_t pass;
};

struct usage {
    const struct source_context *context;
    struct series_layout process_layout, node_layout;
    struct series node_series;
    struct map watched; /* by process serial */
    uint64_t pass;
    int64_t ended[NODE_COLUMNS]; /* the totals of launches that have ended */
    int64_t node[NODE_COLUMNS];
    int64_t machine_busy_at_start;
    Rec__Usage totals;
    struct text content;
    ARRAY(pid_t) queue;
    struct crowding crowding;
};

static int64_t read_machine_busy(struct usage *usage)
{
    if (!machine_read(&usage->content, "/proc/stat") || !starts_with(usage->content.bytes, "cpu "))
        return SERIES_MISSING;
    enum { IDLE = 3, IO_WAIT = 4, STEAL = 7 };
    char *at = usage->content.bytes + 4;
    int64_t ticks = 0;
    for (int field = 0; field < STEAL; field++) {
        int64_t value = strtoll(at, &at, 10);
        ticks += field == IDLE || field == IO_WAIT ? 0 : value;
    }
    return ticks * 1000 / sysconf(_SC_CLK_TCK) - usage->machine_busy_at_start;
}

static void *usage_open(const struct source_context *context)
{
    struct usage *usage = NEW(struct usage);
    usage->context = context;
    usage->process_layout = (struct series_layout){LAYOUT_PROCESS, REC__LAYOUT__SCOPE__PROCESS,
                                                   columns, PROCESS_COLUMNS, 0};
    usage->node_layout =
        (struct series_layout){LAYOUT_NODE, REC__LAYOUT__SCOPE__NODE, columns, NODE_COLUMNS, 0};
    rec__usage__init(&usage->totals);
    usage->machine_busy_at_start = MAX(read_machine_busy(usage), 0);
    return usage;
}

static void queue_children(struct usage *usage, const struct process *process, const char *tid)
{
    if (!process_read(&usage->content, "/proc/%d/task/%s/children", process->pid, tid))
        return;
    pid_t child;
    for (char *at = usage->content.bytes; (child = (pid_t)strtol(at, &at, 10)) > 0;)
        if (!process_find(usage->context->processes, child) &&
            process_discover(usage->context->processes, child, process->launch))
            ARRAY_PUSH(usage->queue, child);
}

/* The kernel gives context switches and children only thread by thread. */
static void read_threads(struct usage *usage, const struct process *process, int64_t *values)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", process->pid);
    AUTO_CLOSEDIR DIR *threads = opendir(path);
    int64_t voluntary = 0, involuntary = 0;
    for (struct dirent *thread; threads && (thread = readdir(threads));) {
        if (thread->d_name[0] == '.' ||
            !process_read(&usage->content, "%s/%s/status", path, thread->d_name))
            continue;
        const char *status = usage->content.bytes;
        crowding_add_thread(&usage->crowding, status);
        voluntary += find_integer_field(status, "voluntary_ctxt_switches", 0);
        involuntary += find_integer_field(status, "nonvoluntary_ctxt_switches", 0);
        values[RESIDENT_PEAK] = MAX(values[RESIDENT_PEAK], find_integer_field(status, "VmHWM", 0));
        values[VIRTUAL_PEAK] = MAX(values[VIRTUAL_PEAK], find_integer_field(status, "VmPeak", 0));
        if (!process->launch->reports_forks || process->launch->resumed)
            queue_children(usage, process, thread->d_name);
    }
    /* A thread that ends takes its counts with it. */
    values[VOLUNTARY_SWITCHES] = MAX(values[VOLUNTARY_SWITCHES], voluntary);
    values[INVOLUNTARY_SWITCHES] = MAX(values[INVOLUNTARY_SWITCHES], involuntary);
}

static struct watched *watch(struct usage *usage, const struct process *process)
{
    struct watched *watched = map_get_pointer(&usage->watched, process->serial);
    if (!watched)
        map_put_pointer(&usage->watched, process->serial, watched = NEW(struct watched));
    watched->pass = usage->pass;
    return watched;
}

/* Adds the process to `sums`. A point needs more of /proc than the running totals do. */
static void read_process(struct usage *usage, struct process *process, int64_t now, bool add_point,
                         int64_t *sums)
{
    struct process_stat stat;
    if (process->launch->ended || !process_stat_read(process->pid, &stat)) {
        process->found_gone = now;
        return;
    }
    struct watched *watched = watch(usage, process);
    int64_t *values = watched->values;
    values[USER] = stat.user_ns / MILLISECOND;
    values[SYSTEM] = stat.system_ns / MILLISECOND;
    values[RESIDENT] = stat.resident_bytes / (int64_t)KIB;
    process->resident_bytes = stat.resident_bytes;
    values[VIRTUAL] = stat.virtual_bytes / (int64_t)KIB;
    values[MINOR_FAULTS] = stat.minor_faults;
    values[MAJOR_FAULTS] = stat.major_faults;
    values[THREADS] = stat.threads;
    if (add_point && stat.state != 'Z') {
        int64_t voluntary = values[VOLUNTARY_SWITCHES], involuntary = values[INVOLUNTARY_SWITCHES];
        read_threads(usage, process, values);
        usage->node[VOLUNTARY_SWITCHES] += values[VOLUNTARY_SWITCHES] - voluntary;
        usage->node[INVOLUNTARY_SWITCHES] += values[INVOLUNTARY_SWITCHES] - involuntary;
        series_append(usage->context->writer, &usage->process_layout, &watched->series,
                      process_id(usage->context->processes, process), now, values);
    }

    sums[USER] += values[USER] + stat.reaped_user_ns / MILLISECOND;
    sums[SYSTEM] += values[SYSTEM] + stat.reaped_system_ns / MILLISECOND;
    sums[MINOR_FAULTS] += stat.minor_faults + stat.reaped_minor_faults;
    sums[MAJOR_FAULTS] += stat.major_faults + stat.reaped_major_faults;
    sums[RESIDENT] += values[RESIDENT];
    sums[VIRTUAL] += values[VIRTUAL];
    sums[THREADS] += stat.threads;
    sums[PROCESSES]++;
    sums[RESIDENT_PEAK] = MAX(sums[RESIDENT_PEAK], values[RESIDENT_PEAK]);
    sums[VIRTUAL_PEAK] = MAX(sums[VIRTUAL_PEAK], values[VIRTUAL_PEAK]);
    usage->totals.peak_threads = MAX(usage->totals.peak_threads, (uint32_t)stat.threads);
}

static void forget_unseen(struct usage *usage)
{
    struct map kept = {0};
    MAP_FOR_EACH(entry, &usage->watched) {
        struct watched *watched = (struct watched *)entry->value;
        if (watched->pass == usage->pass) {
            map_put(&kept, entry->key, entry->value);
        } else {
            series_free(&watched->series);
            free(watched);
        }
    }
    map_free(&usage->watched);
    usage->watched = kept;
}

static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static void read_job(struct usage *usage, int64_t now, bool add_points)
{
    struct process_table *processes = usage->context->processes;
    usage->pass++;
    usage->queue.count = 0;
    MAP_FOR_EACH(entry, &processes->by_pid)
        if (!((struct process *)entry->value)->found_gone)
            ARRAY_PUSH(usage->queue, (pid_t)entry->key);
    /* Parents first, so that a child reaped meanwhile is missed once and not counted twice. */
    ARRAY_SORT(usage->queue, compare_pids);
    int64_t sums[NODE_COLUMNS];
    memcpy(sums, usage->ended, sizeof sums);
    for (size_t i = 0; i < usage->queue.count; i++)
        read_process(usage, process_find(processes, usage->queue.items[i]), now, add_points, sums);
    forget_unseen(usage);

    sums[RESIDENT_PEAK] = MAX(sums[RESIDENT_PEAK], sums[RESIDENT]);
    sums[VIRTUAL_PEAK] = MAX(sums[VIRTUAL_PEAK], sums[VIRTUAL]);
    for (int i = 0; i <= PROCESSES; i++) {
        bool only_grows =
            columns[i].kind == SERIES_COUNTER || i == RESIDENT_PEAK || i == VIRTUAL_PEAK;
        usage->node[i] = only_grows ? MAX(usage->node[i], sums[i]) : sums[i];
    }
    usage->totals.peak_processes = MAX(usage->totals.peak_processes, (uint32_t)sums[PROCESSES]);
}

static void usage_tick(void *source, int64_t now)
{
    struct usage *usage = source;
    read_job(usage, now, true);
    uint32_t runnable = usage->crowding.runnable;
    usage->totals.looks += usage->node[PROCESSES] > 0;
    usage->totals.runnable_threads += runnable;
    usage->totals.crowded_threads += crowding_finish(&usage->crowding);
    usage->totals.peak_runnable_threads = MAX(usage->totals.peak_runnable_threads, runnable);
    usage->node[MACHINE_BUSY] = read_machine_busy(usage);
    usage->node[MACHINE_AVAILABLE] =
        machine_read(&usage->content, "/proc/meminfo")
            ? find_integer_field(usage->content.bytes, "MemAvailable", SERIES_MISSING)
            : SERIES_MISSING;
    series_append(usage->context->writer, &usage->node_layout, &usage->node_series, 0, now,
                  usage->node);
}

static void usage_flush(void *source, int64_t now)
{
    struct usage *usage = source;
    read_job(usage, now, false);
    usage->totals.time = record_time(usage->context->writer, now);
    usage->totals.user_ns = usage->node[USER] * MILLISECOND;
    usage->totals.system_ns = usage->node[SYSTEM] * MILLISECOND;
    usage->totals.peak_resident_bytes = usage->node[RESIDENT_PEAK] * (int64_t)KIB;
    record_write(usage->context->writer, &usage->totals.base);
}

static void usage_release(void *source, struct launch *launch)
{
    int64_t *ended = ((struct usage *)source)->ended;
    const struct rusage *used = &launch->usage;
    ended[USER] += timeval_ns(used->ru_utime) / MILLISECOND;
    ended[SYSTEM] += timeval_ns(used->ru_stime) / MILLISECOND;
    ended[MINOR_FAULTS] += used->ru_minflt;
    ended[MAJOR_FAULTS] += used->ru_majflt;
    ended[VOLUNTARY_SWITCHES] += used->ru_nvcsw;
    ended[INVOLUNTARY_SWITCHES] += used->ru_nivcsw;
    ended[RESIDENT_PEAK] = MAX(ended[RESIDENT_PEAK], used->ru_maxrss);
}

static void usage_close(void *source)
{
    struct usage *usage = source;
    usage->pass++;
    forget_unseen(usage);
    series_free(&usage->node_series);
    text_free(&usage->content);
    ARRAY_FREE(usage->queue);
    free(usage);
}

const struct source_ops usage_source = {
    .open = usage_open,
    .tick = usage_tick,
    .flush = usage_flush,
    .release = usage_release,
    .close = usage_close,
};
