/* The launches and processes of the job on this node, as all sources share them. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "host/rank.h"
#include "record/writer.h"

#include <sched.h>
#include <sys/resource.h>

#define CPU_LIMIT 8192
struct cpu_mask {
    cpu_set_t sets[CPU_LIMIT / CPU_SETSIZE];
};

struct launch {
    uint32_t number;
    pid_t wrapper, pid;
    struct rank_identity rank;
    struct cpu_mask allowed_cpus;  /* where it starts */
    struct cpu_mask possible_cpus; /* wherever the job may move itself */
    bool resumed;                  /* it began under another recorder */
    bool reports_forks;            /* a source learns of every new process */
    bool ended;
    struct rusage usage; /* once ended; zero if unknown */
};

struct process {
    uint64_t serial; /* never used twice, unlike a pid */
    pid_t pid, parent_pid;
    struct launch *launch;
    char name[16];
    int32_t rank;
    uint32_t world_size; /* of a launcher inside the launch, or 0 */
    int64_t first_seen, found_gone;
    int64_t resident_bytes; /* as last read */
    uint32_t id;            /* 0 until it is written */
    bool rank_unread;
};

struct process_table {
    struct record_writer *writer;
    struct map by_pid;
    ARRAY(pid_t) unread_ranks;
    uint64_t serials;
    uint32_t ids;
};

void process_table_free(struct process_table *table);
struct process *process_find(const struct process_table *table, pid_t pid);

/* Adds a process that began at `time`, replacing any older one with its pid. It belongs to its
 * parent's launch and rank, or else to `launch`. Gives NULL if neither is known. */
struct process *process_started(struct process_table *table, pid_t pid, pid_t parent_pid,
                                struct launch *launch, int64_t time);
/* For a process whose start was missed: asks /proc for it and its ancestors. */
struct process *process_discover(struct process_table *table, pid_t pid, struct launch *launch);
void process_execed(struct process_table *table, struct process *process, const char *name);
/* Looks for a launcher's variables in the processes that have called exec. */
void process_table_read_ranks(struct process_table *table);
/* Forgets processes that have been gone for longer than any buffer holds their samples. */
void process_table_sweep(struct process_table *table, int64_t now);

/* The process's id in the run. It is written on first use, so idle ones cost nothing. */
uint32_t process_id(struct process_table *table, struct process *process);
