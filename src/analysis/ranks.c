/* The tables of ranks, processes and threads. */
#include "analysis/run.h"

#include "base/clock.h"

#include <math.h>

/* With more ranks than this, the summary shows only the busiest and the idlest. */
#define RANKS_SHOWN 8

struct rank_row {
    int32_t rank;
    const char *host;
    double wall, exit_status, peak_resident, threads;
    struct cpu_time cpu;
};

struct ranks {
    ARRAY(struct rank_row) rows;
    struct table *processes, *threads;
};

static const struct column process_columns[] = {
    {"host", "Host", COLUMN_NAME},
    {"rank", "Rank", COLUMN_ID},
    {"pid", "Pid", COLUMN_ID},
    {"parent_pid", "Parent", COLUMN_ID},
    {"name", "Name", COLUMN_NAME},
    {"sampled_seconds", "Sampled\ns", COLUMN_SECONDS},
    {"user_seconds", "User\ns", COLUMN_SECONDS},
    {"system_seconds", "System\ns", COLUMN_SECONDS},
    {"peak_bytes", "Peak\nmemory", COLUMN_BYTES},
    {"threads", "Threads", COLUMN_COUNT},
};

static const struct column thread_columns[] = {
    {"host", "Host", COLUMN_NAME}, {"rank", "Rank", COLUMN_ID},
    {"pid", "Pid", COLUMN_ID},     {"tid", "Thread", COLUMN_ID},
    {"name", "Name", COLUMN_NAME}, {"sampled_seconds", "Sampled\ns", COLUMN_SECONDS},
};

static void add_processes(struct ranks *ranks, const struct node *node)
{
    if (!ranks->processes) {
        ranks->processes =
            table_new("processes", "Processes", process_columns, COUNT_OF(process_columns));
        table_set_note(
            ranks->processes,
            "User, system and memory are the last readings of /proc, which a short process lacks.");
    }
    ARRAY_FOR_EACH(process, node->processes) {
        int32_t rank = node_process_rank(node, process);
        struct cell cells[COUNT_OF(process_columns)] = {
            cell_text(node->host),
            cell_if(rank != NO_RANK, rank),
            cell_number(process->pid),
            cell_number(process->parent_pid),
            cell_text(process->name),
            cell_number(process->sampled_seconds),
            cell_number(process->cpu.user),
            cell_number(process->cpu.system),
            cell_number(process->peak_resident),
            cell_number(process->peak_threads),
        };
        table_add_row(ranks->processes, false, cells);
    }
}

static void add_threads(struct ranks *ranks, const struct node *node)
{
    if (!ranks->threads)
        ranks->threads = table_new("threads", "Threads that were sampled", thread_columns,
                                   COUNT_OF(thread_columns));
    ARRAY_FOR_EACH(thread, node->threads) {
        const struct node_process *process = &node->processes.items[thread->process];
        int32_t rank = node_process_rank(node, process);
        struct cell cells[COUNT_OF(thread_columns)] = {
            cell_text(node->host),     cell_if(rank != NO_RANK, rank),
            cell_number(process->pid), cell_number(thread->tid),
            cell_text(thread->name),   cell_number(thread->sampled_seconds),
        };
        table_add_row(ranks->threads, false, cells);
    }
}

static struct rank_row *row_of(struct ranks *ranks, struct map *rows, const struct node *node,
                               int32_t rank)
{
    if (!map_get(rows, rank)) {
        ARRAY_PUSH(ranks->rows, {rank, node->host, NAN, NAN, NAN, NAN, {NAN, NAN}});
        map_put(rows, rank, ranks->rows.count);
    }
    return &ranks->rows.items[map_get(rows, rank) - 1];
}

static double add_known(double sum, double value)
{
    return isnan(sum) ? value : isnan(value) ? sum : sum + value;
}

static void add_node(void *state, struct run *run, struct node *node)
{
    struct ranks *ranks = state;
    struct map rows = {0};
    ARRAY_FOR_EACH(launch, node->launches) {
        if (node_launch_rank(launch) == NO_RANK)
            continue;
        struct rank_row *row = row_of(ranks, &rows, node, launch->rank);
        if (!launch->ended)
            continue;
        row->wall = add_known(row->wall, to_seconds(launch->end.wall_ns));
        row->exit_status = launch->end.exit_status;
        row->cpu.user = add_known(row->cpu.user, to_seconds(launch->end.user_ns));
        row->cpu.system = add_known(row->cpu.system, to_seconds(launch->end.system_ns));
        row->peak_resident = fmax(row->peak_resident, (double)launch->end.largest_resident_bytes);
    }
    ARRAY_FOR_EACH(process, node->processes) {
        if (node_process_rank(node, process) == NO_RANK)
            continue;
        struct rank_row *row = row_of(ranks, &rows, node, node_process_rank(node, process));
        row->threads = fmax(row->threads, process->peak_threads);
        uint64_t peak = map_get(&node->rank_peaks, row->rank);
        row->peak_resident = fmax(row->peak_resident, peak ? (double)peak : NAN);
        row->peak_resident = fmax(row->peak_resident, process->peak_resident);
        if (!process->world_size && node->launches.items[process->launch].ended)
            continue;
        /* The kernel's totals are not to be had. Samples go on after the last reading. */
        double system = fmax(process->cpu.system, 0);
        bool system_sampled = node->launches.items[process->launch].includes_system;
        double user =
            fmax(process->cpu.user, process->sampled_seconds - (system_sampled ? system : 0));
        row->cpu.user = add_known(row->cpu.user, user);
        row->cpu.system = add_known(row->cpu.system, process->cpu.system);
    }
    map_free(&rows);
    if (run_wants_table(run, "processes"))
        add_processes(ranks, node);
    if (run_wants_table(run, "threads"))
        add_threads(ranks, node);
}

static int compare_rows(const void *a, const void *b)
{
    return COMPARE(((const struct rank_row *)a)->rank, ((const struct rank_row *)b)->rank);
}

static void report_ranks(void *state, struct run *run UNUSED, struct report *report)
{
    static const struct column columns[] = {
        {"rank", "Rank", COLUMN_ID},
        {"host", "Host", COLUMN_NAME},
        {"wall_seconds", "Wall\ns", COLUMN_SECONDS},
        {"user_seconds", "User\ns", COLUMN_SECONDS},
        {"system_seconds", "System\ns", COLUMN_SECONDS},
        {"peak_bytes", "Peak\nmemory", COLUMN_BYTES},
        {"threads", "Threads", COLUMN_COUNT},
        {"exit_status", "Exit\nstatus", COLUMN_ID},
    };
    struct ranks *ranks = state;
    struct table *table = report_add_table(report, "ranks", "Ranks", columns, COUNT_OF(columns));
    table_set_note(
        table, "With more than %d ranks, the summary has the busiest, the idlest and the largest.",
        RANKS_SHOWN);
    ARRAY_SORT(ranks->rows, compare_rows);
    const struct rank_row *busiest = ranks->rows.items, *idlest = busiest, *largest = busiest;
    ARRAY_FOR_EACH(row, ranks->rows) {
        busiest = row->cpu.user > busiest->cpu.user ? row : busiest;
        idlest = row->cpu.user < idlest->cpu.user ? row : idlest;
        largest = row->peak_resident > largest->peak_resident ? row : largest;
    }
    ARRAY_FOR_EACH(row, ranks->rows) {
        struct cell cells[COUNT_OF(columns)] = {
            cell_number(row->rank),       cell_text(row->host),
            cell_number(row->wall),       cell_number(row->cpu.user),
            cell_number(row->cpu.system), cell_number(row->peak_resident),
            cell_number(row->threads),    cell_number(row->exit_status),
        };
        bool extreme = row == busiest || row == idlest || row == largest;
        table_add_row(table, ranks->rows.count > 1 && (ranks->rows.count <= RANKS_SHOWN || extreme),
                      cells);
    }
    if (ranks->processes)
        ARRAY_PUSH(report->tables, TAKE(ranks->processes));
    if (ranks->threads)
        ARRAY_PUSH(report->tables, TAKE(ranks->threads));
}

static void free_ranks(void *state)
{
    struct ranks *ranks = state;
    ARRAY_FREE(ranks->rows);
    table_free(ranks->processes);
    table_free(ranks->threads);
}

const struct topic rank_topic = {sizeof(struct ranks), add_node, report_ranks, free_ranks};
