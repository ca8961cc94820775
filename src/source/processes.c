#include "source/processes.h"

#include "base/clock.h"
#include "base/text.h"
#include "host/process.h"

#include <stdio.h>

#define ANCESTOR_LIMIT 64
#define KEPT_AFTER_EXIT (500 * MILLISECOND)

void process_table_free(struct process_table *table)
{
    MAP_FOR_EACH(entry, &table->by_pid)
        free((struct process *)entry->value);
    map_free(&table->by_pid);
    ARRAY_FREE(table->unread_ranks);
}

struct process *process_find(const struct process_table *table, pid_t pid)
{
    return map_get_pointer(&table->by_pid, pid);
}

static void write_process(struct process_table *table, struct process *process)
{
    Rec__Process record = REC__PROCESS__INIT;
    record.id = process->id;
    record.launch = process->launch->number;
    record.pid = process->pid;
    record.parent_pid = process->parent_pid;
    record.name = process->name;
    record.rank = process->rank;
    record.world_size = process->world_size;
    record_write(table->writer, &record.base);
}

uint32_t process_id(struct process_table *table, struct process *process)
{
    if (!process->id) {
        process->id = ++table->ids;
        write_process(table, process);
    }
    return process->id;
}

struct process *process_started(struct process_table *table, pid_t pid, pid_t parent_pid,
                                struct launch *launch, int64_t time)
{
    struct process *process = process_find(table, pid);
    if (process && process->first_seen >= time)
        return process;
    const struct process *parent = process_find(table, parent_pid);
    if (!parent && !launch)
        return NULL;
    struct process fresh = parent ? *parent : (struct process){.launch = launch};
    fresh.serial = ++table->serials;
    fresh.pid = pid;
    fresh.parent_pid = parent_pid;
    fresh.first_seen = time;
    fresh.found_gone = fresh.id = 0;
    if (fresh.rank_unread)
        ARRAY_PUSH(table->unread_ranks, pid);
    process = process ?: NEW(struct process);
    *process = fresh;
    map_put_pointer(&table->by_pid, pid, process);
    return process;
}

static struct process *discover(struct process_table *table, pid_t pid, struct launch *launch,
                                int depth)
{
    struct process *process = process_find(table, pid);
    struct process_stat stat;
    if (process || depth > ANCESTOR_LIMIT || !process_stat_read(pid, &stat))
        return process;
    discover(table, stat.parent, NULL, depth + 1);
    process = process_started(table, pid, stat.parent, launch, clock_now());
    if (process)
        process_execed(table, process, stat.name);
    return process;
}

struct process *process_discover(struct process_table *table, pid_t pid, struct launch *launch)
{
    return discover(table, pid, launch, 0);
}

void process_execed(struct process_table *table, struct process *process, const char *name)
{
    if (!equals(process->name, name)) {
        snprintf(process->name, sizeof process->name, "%s", name);
        if (process->id)
            write_process(table, process);
    }
    if (!process->rank_unread && process->pid != process->launch->pid) {
        process->rank_unread = true;
        ARRAY_PUSH(table->unread_ranks, process->pid);
    }
}

/* A launcher inside a rank counts if it spreads the job wider, as torchrun does under srun. One
 * that only starts a helper leaves the helper with its rank. */
static void take_rank(struct process_table *table, struct process *process,
                      const struct rank_identity *found)
{
    if (found->world_size <= MAX(process->world_size, process->launch->rank.world_size))
        return;
    process->rank = found->rank;
    process->world_size = found->world_size;
    if (process->id)
        write_process(table, process);
    process_id(table, process);
}

void process_table_read_ranks(struct process_table *table)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(pid, table->unread_ranks) {
        struct process *process = process_find(table, *pid);
        struct rank_identity found;
        if (!process || !process->rank_unread)
            continue;
        /* The environment is empty for a moment during exec, and for good in some processes. */
        if (!rank_detect(*pid, &found) && clock_now() < process->first_seen + SECOND &&
            process_parent(*pid)) {
            table->unread_ranks.items[kept++] = *pid;
            continue;
        }
        process->rank_unread = false;
        take_rank(table, process, &found);
    }
    table->unread_ranks.count = kept;
}

void process_table_sweep(struct process_table *table, int64_t now)
{
    ARRAY(struct process *) gone = {0};
    MAP_FOR_EACH(entry, &table->by_pid) {
        struct process *process = (struct process *)entry->value;
        if (process->found_gone && now - process->found_gone > KEPT_AFTER_EXIT)
            ARRAY_PUSH(gone, process);
    }
    ARRAY_FOR_EACH(process, gone) {
        map_put(&table->by_pid, (*process)->pid, 0);
        free(*process);
    }
    ARRAY_FREE(gone);
}
