/* The job as a whole: who ran what where, for how long, and whether all of it was recorded. */
#include "analysis/run.h"

#include "base/clock.h"
#include "base/text.h"
#include "table/quantity.h"

#include <math.h>
#include <signal.h>
#include <string.h>

#define UNKNOWN_WORLD_SIZE UINT32_MAX
#define COMMAND_SHOWN 400

struct job {
    string_list hosts;
    struct map ranks; /* the last host's number, by rank */
    uint32_t world_size, most_ranks_on_node, threads;
    double wall_seconds, peak_resident;
    struct cpu_time cpu;
    double minor_faults, major_faults, voluntary_switches, involuntary_switches;
    bool cpu_from_proc, cpu_from_samples, memory_is_a_sum, shared_pages_repeat, recorder_replaced,
        unfinished;
    size_t ended_launches, open_launches;
    int exit_status, signal;
    double failure_time;
};

static bool add_rank(struct job *job, int32_t rank, uint32_t world_size)
{
    if (rank == NO_RANK || map_get(&job->ranks, rank) == job->hosts.count)
        return false;
    map_put(&job->ranks, rank, job->hosts.count);
    job->world_size =
        MAX(job->world_size, world_size == UNKNOWN_WORLD_SIZE ? (uint32_t)rank + 1 : world_size);
    return true;
}

static void add_ranks(struct job *job, const struct node *node)
{
    uint32_t count = 0;
    ARRAY_FOR_EACH(launch, node->launches)
        count += add_rank(job, node_launch_rank(launch), launch->world_size);
    ARRAY_FOR_EACH(process, node->processes) {
        count += process->world_size && add_rank(job, process->rank, process->world_size);
        /* A launcher's own threads are not the job's. */
        if (process->world_size || !node->launches.items[process->launch].has_ranks_inside)
            job->threads =
                MAX(job->threads, (uint32_t)fmin(fmax(process->peak_threads, 1), UINT32_MAX));
    }
    job->most_ranks_on_node = MAX(job->most_ranks_on_node, count);
}

static void add_ending(struct job *job, const struct node_launch *launch)
{
    const Rec__LaunchEnd *end = &launch->end;
    job->ended_launches++;
    job->minor_faults += (double)end->minor_faults;
    job->major_faults += (double)end->major_faults;
    job->voluntary_switches += (double)end->voluntary_switches;
    job->involuntary_switches += (double)end->involuntary_switches;
    /* The first failure is the cause. The launcher ends the other ranks for it. */
    if (end->exit_status && (!job->exit_status || launch->ended_at < job->failure_time)) {
        job->exit_status = end->exit_status;
        job->signal = end->signal;
        job->failure_time = launch->ended_at;
    }
}

static void add_node(void *state, struct run *run UNUSED, struct node *node)
{
    struct job *job = state;
    ARRAY_PUSH(job->hosts, node->host);
    add_ranks(job, node);

    struct cpu_time cpu = {0};
    double first = node->last_time, last = 0, largest = 0, sum_of_peaks = 0;
    size_t open = 0;
    bool replaced = false, system_sampled = false, has_launcher = false;
    double sampled = 0;
    ARRAY_FOR_EACH(launch, node->launches) {
        first = fmin(first, launch->started);
        last = fmax(last, launch->ended ? launch->ended_at : node->last_time);
        cpu.user += to_seconds(launch->end.user_ns);
        cpu.system += to_seconds(launch->end.system_ns);
        largest = fmax(largest, (double)launch->end.largest_resident_bytes);
        sum_of_peaks += (double)launch->end.largest_resident_bytes;
        replaced |= launch->resumed;
        sampled += launch->sampled_seconds * node_launch_scale(launch);
        system_sampled |= launch->includes_system;
        has_launcher |= launch->has_ranks_inside;
        open += !launch->ended;
        if (launch->ended)
            add_ending(job, launch);
    }
    /* Hosts' clocks differ, so no time on one is compared with a time on another. */
    job->wall_seconds = fmax(job->wall_seconds, last - first);
    job->open_launches += open;
    job->threads = MAX(job->threads, has_launcher ? 0 : node->peak_threads);
    job->recorder_replaced |= replaced;
    job->unfinished |= node->unfinished_files >= (replaced ? node->files : 1);

    /* The kernel's totals lack any process that nobody waited for. */
    const struct cpu_time *seen = &node->cpu_so_far;
    if (open || seen->user + seen->system > (cpu.user + cpu.system) * 1.05 + 0.05) {
        cpu = (struct cpu_time){fmax(cpu.user, seen->user), fmax(cpu.system, seen->system)};
        job->cpu_from_proc = true;
    }
    double unaccounted = sampled - cpu.user - (system_sampled ? cpu.system : 0);
    if (unaccounted > (cpu.user + cpu.system) * 0.1 + 0.05) {
        cpu.user += unaccounted;
        job->cpu_from_samples = true;
    }
    job->cpu.user += cpu.user;
    job->cpu.system += cpu.system;
    bool seen_together = node->peak_processes >= node->launches.count;
    bool several = node->peak_processes > 1 || node->launches.count > 1;
    ARRAY_FOR_EACH(process, node->processes)
        largest = fmax(largest, process->peak_resident);
    node->peak_bytes = several && node->peak_proportional > 0
                           ? fmax(node->peak_proportional, largest)
                           : fmax(node->peak_resident, seen_together ? largest : sum_of_peaks);
    job->peak_resident += node->peak_bytes;
    job->memory_is_a_sum |= open || several;
    job->shared_pages_repeat |= several && !(node->peak_proportional > 0);
}

static const char *missing_ranks(const struct job *job, struct report *report)
{
    string_list ranges = {0};
    uint32_t limit = MIN(job->world_size, 1U << 24);
    for (uint32_t rank = 0; rank < limit; rank++) {
        uint32_t first = rank;
        while (rank < limit && !map_get(&job->ranks, rank))
            rank++;
        if (rank > first)
            ARRAY_PUSH(ranges, rank - first > 1 ? report_string(report, "%u-%u", first, rank - 1)
                                                : report_string(report, "%u", first));
    }
    const char *joined = ranges.count ? join_briefly(report, &ranges, 10) : NULL;
    ARRAY_FREE(ranges);
    return joined;
}

static void judge_completeness(const struct job *job, const struct run *run, struct report *report)
{
    const char *missing = missing_ranks(job, report);
    bool cut_short = job->unfinished || job->open_launches || !job->ended_launches;
    if (cut_short)
        report_warn(report,
                    "This run is incomplete: it was killed, its disk filled, or it is still "
                    "going. The report covers what was recorded.");
    else if (job->signal == SIGKILL)
        report_warn(
            report,
            "This run is incomplete: the job was killed. The report covers the time until then.");
    if (missing)
        report_warn(report, "This run is incomplete: of %u ranks, there is no record of %s.",
                    job->world_size, missing);
    if (job->recorder_replaced)
        report_warn(report,
                    "A recorder died and another took over. Up to a second of samples is missing.");
    report->complete = !cut_short && job->signal != SIGKILL && !missing && !run->unreadable_files;
}

static const char *shell_command(const struct run *run, struct report *report)
{
    AUTO_TEXT struct text line = {0};
    ARRAY_FOR_EACH(word, run->command) {
        ARRAY_PUSH(report->command, report_string(report, "%s", *word));
        text_append(&line, line.length ? " " : "");
        text_append_shell_word(&line, *word);
    }
    return report_string(report, "%s", text_string(&line));
}

static const char *start_time(const struct run *run, struct report *report, const char *separator,
                              const char *zone)
{
    struct tm time = {0};
    gmtime_r(&(time_t){run->start_time_ns / SECOND}, &time);
    return report_string(report, "%d-%02d-%02d%s%02d:%02d:%02d%s", time.tm_year + 1900,
                         time.tm_mon + 1, time.tm_mday, separator, time.tm_hour, time.tm_min,
                         time.tm_sec, zone);
}

static const char *ending(const struct job *job, struct report *report)
{
    if (job->signal)
        return report_string(report, "ended by signal %d (%s)", job->signal,
                             strsignal(job->signal));
    if (!job->exit_status && (job->open_launches || !job->ended_launches))
        return "exit status unknown";
    return report_string(report, "exit status %d", job->exit_status);
}

static void summarize(const struct job *job, const struct run *run, struct report *report,
                      const char *command)
{
    report_summarize(report, "Command", "%.*s%s", COMMAND_SHOWN, command,
                     strlen(command) > COMMAND_SHOWN ? " ..." : "");
    report_summarize(report, "Started", "%s on %s; %s", start_time(run, report, " ", " UTC"),
                     join_briefly(report, &job->hosts, 3), ending(job, report));
    double cpu = job->cpu.user + job->cpu.system;
    report_summarize(report, "Time",
                     "%s s wall; %s s CPU (%s user, %s system); %.1f CPUs busy on average",
                     quantity_real(job->wall_seconds).text, quantity_real(cpu).text,
                     quantity_real(job->cpu.user).text, quantity_real(job->cpu.system).text,
                     job->wall_seconds > 0 ? cpu / job->wall_seconds : 0);
    uint32_t ranks = MAX(job->world_size, 1), threads = MAX(job->threads, 1);
    report_summarize(report, "Ranks",
                     "%s on %zu host%s, %u per node; up to %u thread%s in a process",
                     quantity_count(ranks).text, job->hosts.count, plural((double)job->hosts.count),
                     MAX(job->most_ranks_on_node, 1), threads, plural(threads));
    report_summarize(report, "Memory", "%s%s at peak%s", job->shared_pages_repeat ? "at most " : "",
                     quantity_bytes(job->peak_resident).text,
                     ranks > 1 ? report_string(report, ", %s per rank",
                                               quantity_bytes(job->peak_resident / ranks).text)
                               : "");
}

static void add_job_table(const struct job *job, const struct run *run, struct report *report,
                          const char *command)
{
    static const struct column columns[] = {
        {"command", "Command", COLUMN_NAME},   {"exit_status", "Exit\nstatus", COLUMN_ID},
        {"signal", "Signal", COLUMN_ID},       {"wall_seconds", "Wall\ns", COLUMN_SECONDS},
        {"ranks", "Ranks", COLUMN_COUNT},      {"hosts", "Hosts", COLUMN_COUNT},
        {"complete", "Complete", COLUMN_FLAG}, {"ranks_per_node", "Ranks\nper node", COLUMN_COUNT},
        {"threads", "Threads", COLUMN_COUNT},  {"start_time", "Started", COLUMN_TEXT},
        {"host_names", NULL, COLUMN_NAME},     {"cpu_model", NULL, COLUMN_NAME},
        {"launcher", NULL, COLUMN_TEXT},       {"id", NULL, COLUMN_TEXT},
    };
    struct cell cells[COUNT_OF(columns)] = {
        cell_text(command),
        cell_if(job->exit_status || (job->ended_launches && !job->open_launches), job->exit_status),
        cell_if(job->signal, job->signal),
        cell_number(job->wall_seconds),
        cell_number(MAX(job->world_size, 1)),
        cell_number((double)job->hosts.count),
        cell_number(report->complete),
        cell_number(MAX(job->most_ranks_on_node, 1)),
        cell_number(MAX(job->threads, 1)),
        cell_text(start_time(run, report, "T", "Z")),
        cell_text(join_briefly(report, &job->hosts, SIZE_MAX)),
        cell_text(run->cpu_models.count ? join_briefly(report, &run->cpu_models, SIZE_MAX) : NULL),
        cell_text(run->launcher),
        cell_text(*run->job ? run->job : NULL),
    };
    report->job = table_new("job", "The job", columns, COUNT_OF(columns));
    table_add_row(report->job, false, cells);
}

static void add_metrics(const struct job *job, struct report *report)
{
    /* Even a run that was killed at once has a header, but it may have no reading. */
    bool read = job->ended_launches || job->peak_resident > 0;
    enum status cpu = !read                                         ? STATUS_UNAVAILABLE
                      : job->cpu_from_proc || job->cpu_from_samples ? STATUS_ESTIMATED
                                                                    : STATUS_MEASURED;
    enum status memory = !read                  ? STATUS_UNAVAILABLE
                         : job->memory_is_a_sum ? STATUS_ESTIMATED
                                                : STATUS_MEASURED;
    enum status events = job->open_launches || !read ? STATUS_UNAVAILABLE : STATUS_MEASURED;
    const char *unread = "the run ended before its first reading";
    const char *cpu_how =
        !read ? unread
        : job->cpu_from_samples
            ? "samples, since the kernel's totals lack processes that nobody waited for"
            : "the last reading of /proc, up to a second before the end";
    const char *memory_how =
        !read ? unread
        : job->shared_pages_repeat
            ? "the sum of resident sizes, in which shared pages count once for each process"
            : "the most that was seen at once on each node, with shared pages counted once";
    const char *no_events = "the kernel gives it when the job ends; node_timeline has it so far";
    const char *source = job->cpu_from_samples ? "samples" : job->cpu_from_proc ? "proc" : "rusage";
    const struct job_metric metrics[] = {
        {"cpu.seconds.user", "s", cpu, job->cpu.user, source, cpu_how, NULL},
        {"cpu.seconds.system", "s", cpu, job->cpu.system, source, cpu_how, NULL},
        {"memory.peak_bytes", "B", memory, job->peak_resident,
         job->memory_is_a_sum ? "proc" : "rusage", memory_how, NULL},
        {"memory.faults.minor", "faults", events, job->minor_faults, "rusage", no_events, NULL},
        {"memory.faults.major", "faults", events, job->major_faults, "rusage", no_events, NULL},
        {"cpu.switches.voluntary", "switches", events, job->voluntary_switches, "rusage", no_events,
         NULL},
        {"cpu.switches.involuntary", "switches", events, job->involuntary_switches, "rusage",
         no_events, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        report_add_metric(report, &metrics[i]);
}

static void report_job(void *state, struct run *run, struct report *report)
{
    const struct job *job = state;
    run->has_ranks = job->ranks.count > 0;
    run->rank_count = MAX(job->ranks.count, 1);
    run->wall_seconds = job->wall_seconds;
    run->host_count = job->hosts.count;
    const char *command = shell_command(run, report);
    judge_completeness(job, run, report);
    summarize(job, run, report, command);
    add_job_table(job, run, report, command);
    add_metrics(job, report);
}

static void free_job(void *state)
{
    struct job *job = state;
    ARRAY_FREE(job->hosts);
    map_free(&job->ranks);
}

const struct topic job_topic = {sizeof(struct job), add_node, report_job, free_job};
