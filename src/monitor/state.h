/* The inside of a monitor, for the files that fill it. */
#pragma once

#include "monitor/gpus.h"
#include "monitor/inputs.h"
#include "monitor/monitor.h"
#include "source/energy/meters.h"
#include "source/machine/counters.h"

/* One number in one of the kernel's files. */
struct tap {
    enum scope scope;
    size_t row;
    enum input input;
    double scale;
    enum { TAP_LEVEL, TAP_COUNTER, TAP_CONSTANT, TAP_RATE } kind; /* a rate is a constant one */
    const char *key; /* the text before it, or NULL if it comes first */

    const char *path;
    int descriptor; /* -1: opened for each reading */
    double last;    /* NaN if it could not be read */
};

/* The counts behind a sheet. A row has the inputs, then the plan's slots. */
struct ledger {
    struct count *counts;
    struct evaluator *evaluator;
};

struct cpu_state {
    size_t socket_row;
    int next_sibling; /* the row of its core's next thread, or -1 */
    bool online, was_online;
    uint64_t ticks[INPUT_ALL_TICKS + 1]; /* by input */
    double hertz;                        /* from /proc/cpuinfo, or 0 */
};

/* The rows that a PMU's unit counts for, or -1. */
struct unit_rows {
    int cpu, socket, link;
};

struct monitor {
    const struct monitor_request *request;
    struct snapshot snapshot;
    struct ledger ledgers[SCOPES];
    size_t width;
    struct count *blank_row;
    int64_t last_tick;
    struct engine *engine;
    struct topology topology;
    struct pool strings;

    const struct metric **metrics; /* by column spec; NULL if not asked for */
    const char **absences;         /* likewise: why it was left out */
    const char *input_names[INPUT_COUNT];
    bool input_wanted[INPUT_COUNT];
    const char *idle_states[IDLE_STATE_LIMIT];

    struct machine_counters counters;
    struct unit_rows *unit_rows;
    bool *slot_of_cpus; /* by slot: a CPU's row has it */
    struct cpu_state *cpus;
    int online_file, stat_file;
    struct text content, online;
    ARRAY(struct tap) taps;
    int64_t levels_read, cpuinfo_read;
    struct meters meters;
    double *last_joules;
    struct gpu_watch *gpus;
    bool ticked;
};

static inline struct count *counts_of(const struct monitor *monitor, enum scope scope, size_t row)
{
    return &monitor->ledgers[scope].counts[row * monitor->width];
}

/* An input that nothing has written is unavailable, yet the first of a sum replaces it. */
#define COUNT_UNWRITTEN ((struct count){.weight = -1})

static inline void count_put(struct count *total, struct count part)
{
    if (total->weight < 0)
        *total = part;
    else if (total->coverage == 1 && part.coverage == 1)
        *total = (struct count){total->value + part.value, 1, total->weight + part.weight};
    else
        *total = count_add(*total, part);
}

/* NaN is unavailable. */
static inline struct count count_of_reading(double value)
{
    return __builtin_isnan(value) ? (struct count){0} : count_exact(value);
}

/* gather.c: fills the ledgers for the interval that ends now. When `probing`, whatever can be read
 * counts 1, so that evaluating shows which columns can be had. */
void gather(struct monitor *monitor, int64_t now, bool probing);
void gather_gpus(struct monitor *monitor, bool probing);

/* taps.c */
int kernel_file_open(const char *path);
/* Reads an open file from its start again. */
bool kernel_file_reread(int descriptor, struct text *content);
/* False if the file does not give a number. */
bool tap_add(struct monitor *monitor, struct tap tap, const char *format, ...) PRINTF_LIKE(3);
void taps_read(struct monitor *monitor, bool levels_due);
/* Closes those of the inputs that are not wanted. */
void taps_prune(struct monitor *monitor);

/* find_taps.c */
void taps_find(struct monitor *monitor);

/* cpu_states.c */
void cpus_update_online(struct monitor *monitor, bool reread);
void cpus_read_times(struct monitor *monitor);
void cpus_read_clocks(struct monitor *monitor, int64_t now);

/* choose.c: after a probing gather, gives a scope the columns that can be had. */
void choose_columns(struct monitor *monitor, enum scope scope);
void explain_left_out(struct monitor *monitor);
