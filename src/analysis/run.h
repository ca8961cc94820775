/* What the analysis knows of the whole run, and the topics that fill it in.
 *
 * A topic is one part of the report. It folds each node into a state of its own, and at the end
 * adds its summary lines, metrics and tables. A new measurement is a new topic in all_topics. */
#pragma once

#include "analysis/analysis.h"
#include "analysis/node.h"

struct run_note {
    const char *topic, *reason, *fix;
};

struct run {
    const char *folder;
    const struct analysis_request *request;
    struct report *report;
    struct pool strings;

    string_list command, cpu_models;
    bool command_is_nested;
    const char *job, *launcher;
    int64_t start_time_ns;
    ARRAY(struct run_note) notes;
    size_t unreadable_files;
    struct error mistake; /* in the request; it fails the analysis */
    ARRAY(struct table *) timelines;

    /* Set by the job topic, which reports first. */
    size_t rank_count;
    bool has_ranks;
    double wall_seconds;
    size_t host_count;
    bool counted_exactly; /* set by the exact topic, which is next */
    /* Added up by the file topic as nodes come in: time in I/O calls on all threads, or NaN. */
    double io_seconds;
};

struct topic {
    size_t state_size; /* it starts zeroed */
    void (*add_node)(void *state, struct run *run, struct node *node);
    void (*report)(void *state, struct run *run, struct report *report);
    void (*free)(void *state);
};

extern const struct topic job_topic, machine_topic, exact_topic, counter_topic, gpu_topic,
    gpu_work_topic, amd_topic, profile_topic, file_topic, rank_topic, memory_traffic_topic,
    energy_topic, timeline_topic;

void run_free(struct run *run);
void run_add_header(struct run *run, const Rec__Header *header);
void run_add_note(struct run *run, const Rec__Note *record);
/* The first note on a topic, or NULL. */
const struct run_note *run_find_note(const struct run *run, const char *topic);
/* Whether this much wall time is that share of the run, and more than sampling noise. */
bool run_is_worth_advice(const struct run *run, double seconds, double share);
bool run_wants_table(const struct run *run, const char *name);

/* Adds a pooled string unless it is there. */
void add_distinct(string_list *list, const char *pooled);
/* "a, b, c and 5 more". */
const char *join_briefly(struct report *report, const string_list *list, size_t most);
