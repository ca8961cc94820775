/* What one node's files say. The analysis holds one node at a time, folds it into the run's totals
 * and lets it go, so memory does not grow with the number of nodes. */
#pragma once

#include "analysis/gpu_work/clients.h"
#include "analysis/node_counters.h"
#include "analysis/node_devices.h"
#include "analysis/node_files.h"
#include "analysis/node_work.h"
#include "base/array.h"
#include "base/pool.h"
#include "record/format.h"
#include "record/series.h"

#define NO_RANK (-1)
#define NO_INDEX UINT32_MAX

struct cpu_time {
    double user, system;
};

struct node_launch {
    int32_t pid, rank; /* NO_RANK without a launcher */
    uint32_t world_size, allowed_cpus;
    double started; /* seconds since the node's first file began */
    bool resumed, has_ranks_inside;
    Rec__Sampler__Method method;
    bool includes_system;
    double ns_per_cycle; /* 0 if unknown, or if cycles were not sampled */
    bool ended;
    Rec__LaunchEnd end;
    double ended_at;
    double sampled_seconds;
    uint64_t sample_count;
};

struct node_process {
    uint32_t launch;
    int32_t pid, parent_pid, rank;
    uint32_t world_size;
    const char *name;
    /* As last read from /proc; NaN if it never was. */
    struct cpu_time cpu;
    double peak_resident, peak_threads, last_seen;
    double sampled_seconds;
};

struct node_thread {
    uint32_t process;
    int32_t tid;
    const char *name;
    double sampled_seconds;
};

struct node_frame {
    const char *symbol; /* of an inlined function, or NULL */
    const char *file;
    uint32_t line;
};

struct node_module {
    const char *path;
    Rec__Module__Kind kind;
    bool fortran;
    uint8_t build_id[32];
    size_t build_id_size;
    int64_t size, modified_ns;
};

struct node_function {
    uint32_t module;
    uint64_t address;
    const char *symbol;
};

struct node_location {
    uint32_t function;
    uint32_t first_frame, frame_count;
    uint8_t instruction_class;
    uint64_t offset;
};

struct node_stack {
    uint32_t parent; /* NO_INDEX for a root */
    uint32_t location;
};

struct node_layout {
    const char *name;
    Rec__Layout__Scope scope;
    ARRAY(struct series_column) columns;
};

struct column_summary {
    int64_t stored;
    /* NaN until there is a value. The rate is per second, for a counter. */
    double now, rate, last, largest;
    double last_time, integral, covered;
};

struct node_series {
    uint32_t layout, owner;
    int64_t time_us;
    double first_time, time;
    bool has_points;
    struct column_summary *columns;
};

struct node_gpu {
    const char *uuid, *model;
    uint32_t index, max_clock_mhz;
    uint64_t memory_bytes;
    bool partition, amd, metered_elsewhere, energy_from_power, sampled;
};

struct node_meter {
    const char *kind, *interface;
    int32_t index;
    bool from_power;
};

/* Items refer to each other by index. Each file's own numbers are translated as it is read. */
struct node {
    const char *host, *cpu_model;
    struct pool strings;
    int64_t start_time_ns;
    double last_time;
    bool nested;
    size_t files, unfinished_files;
    uint64_t lost_samples;
    struct cpu_time cpu_so_far;
    double peak_resident;
    uint32_t peak_processes, peak_threads, online_cpus;

    ARRAY(struct node_launch) launches;
    ARRAY(struct node_process) processes;
    ARRAY(struct node_thread) threads;
    struct map threads_by_tid;
    ARRAY(struct node_module) modules;
    ARRAY(struct node_function) functions;
    ARRAY(struct node_location) locations;
    ARRAY(struct node_frame) frames;
    ARRAY(struct node_stack) stacks;
    struct map weights; /* microseconds by thread and stack */
    ARRAY(struct node_layout) layouts;
    ARRAY(struct node_series) series;
    ARRAY(struct node_gpu) gpus;
    gpu_clients gpu_clients;
    struct node_counters counters;
    struct node_work work;
    node_devices devices;
    struct node_files file_io;
    ARRAY(struct node_meter) meters;
    Rec__Machine machine;
    Rec__Usage usage; /* the latest */
    /* The largest look at memory with shared pages counted once; 0 if there was none. */
    double peak_proportional;
    double peak_bytes;     /* the best figure for the node, set by the job topic */
    struct map numa_bytes; /* at that look, by NUMA node */
    struct map rank_peaks; /* bytes by rank */
};

void node_free(struct node *node);
/* What its samples' weights are multiplied by to give seconds. */
double node_launch_scale(const struct node_launch *launch);
int32_t node_launch_rank(const struct node_launch *launch);
int32_t node_process_rank(const struct node *node, const struct node_process *process);
/* A column's summary by name. All of its values are NaN if the series has no such column. */
const struct column_summary *node_series_column(const struct node *node,
                                                const struct node_series *series, const char *name);
/* For a run that was killed: reads lines from the binaries that are still as they were. */
void node_add_missing_lines(struct node *node);
