/* The time profile of the whole run, as profile.c gathers it and profile_tables.c shows it. */
#pragma once

#include "analysis/breakdown.h"
#include "analysis/run.h"
#include "isa/classify.h"

/* What CPU time was spent on. */
enum activity { ACTIVITY_COMPUTING, ACTIVITY_MPI, ACTIVITY_OPENMP, ACTIVITY_GPU, ACTIVITY_COUNT };

struct profile_function {
    const char *name, *symbol, *module;
    uint32_t group;
    bool is_mpi_call, waits_for_gpu;
    enum activity activity; /* of time in the function itself */
    double scalar_seconds, vector_seconds;
};

struct profile_line {
    uint32_t function;
    const char *inlined, *file;
    uint32_t line;
};

/* A node of the tree of call paths. */
struct profile_path {
    uint32_t parent;
    const char *name, *file; /* the file is NULL unless lines are told apart */
    uint32_t line;
    double seconds;
};

/* A zeroed one is empty. A parent comes before its children. */
struct path_tree {
    ARRAY(struct profile_path) nodes;
    struct map numbers;
};

struct profile {
    struct pool strings, group_names;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_line) lines;
    struct path_tree paths;
    struct map function_numbers, line_numbers, demangled;
    struct breakdown by_group, by_function, by_line, by_activity;
    struct table *by_actor; /* rank_functions or thread_functions */
    double by_class[INSTRUCTION_CLASS_COUNT];

    double seconds; /* sampled or not */
    double sampled_seconds, truncated_seconds, unwind_failed_seconds, unsampled_seconds;
    double samples, lost_samples;
    double workers, system_seconds; /* threads that the ranks keep at work; time in the kernel */
    size_t selected_ranks;
    double flops;     /* counted exactly */
    unsigned methods; /* a bit for each that was used */
};

/* From names.c. Each gives an index, the same for the same thing on any node. */
uint32_t profile_function_of(struct profile *profile, const struct node_module *module,
                             const struct node_function *function);
uint32_t profile_line_of(struct profile *profile, uint32_t function,
                         const struct node_frame *frame);

const char *profile_demangle(struct profile *profile, const char *symbol, bool fortran);

/* From call_tables.c. A step's strings must be the profile's own. */
uint32_t path_tree_step(struct path_tree *tree, struct profile_path step);
void path_tree_free(struct path_tree *tree);
bool profile_wants_paths(const struct run *run);
void profile_add_call_tables(const struct profile *profile, const struct run *run,
                             struct report *report);

/* From actor_profiles.c, for the node whose times are pending. */
void profile_add_actor_rows(struct profile *profile, const struct run *run, const struct node *node,
                            const struct actor *actors, size_t actor_count);

/* From waiting.c. */
void profile_add_waiting(struct profile *profile, const struct run *run, struct report *report);

/* From profile_advice.c, once the breakdowns are sorted. */
void profile_observe(const struct profile *profile, const struct run *run, struct report *report);

/* From profile_tables.c. */
double percent_of(double part, double whole);
void profile_report(void *state, struct run *run, struct report *report);
