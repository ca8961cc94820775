/* The time profile of the whole run, as profile.c gathers it and profile_tables.c shows it. */
#pragma once

#include "analysis/breakdown.h"
#include "analysis/run.h"
#include "isa/classify.h"

struct profile_function {
    const char *name, *symbol, *module;
    uint32_t group;
    bool is_mpi_call;
};

struct profile_line {
    uint32_t function;
    const char *inlined, *file;
    uint32_t line;
};

/* A node of the tree of call paths. */
struct profile_path {
    uint32_t parent;
    const char *name;
    double seconds;
};

struct profile {
    struct pool strings, group_names;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_line) lines;
    ARRAY(struct profile_path) paths;
    struct map function_numbers, line_numbers, path_numbers, demangled;
    struct breakdown by_group, by_function, by_line;
    double by_class[INSTRUCTION_CLASS_COUNT];

    double seconds; /* sampled or not */
    double sampled_seconds, truncated_seconds, unwind_failed_seconds, unsampled_seconds;
    double samples, lost_samples;
    unsigned methods; /* a bit for each that was used */
};

/* From names.c. Each gives an index, the same for the same thing on any node. */
uint32_t profile_function_of(struct profile *profile, const struct node_module *module,
                             const struct node_function *function);
uint32_t profile_line_of(struct profile *profile, uint32_t function,
                         const struct node_frame *frame);
uint32_t profile_path_of(struct profile *profile, uint32_t parent, const char *name);
const char *profile_demangle(struct profile *profile, const char *symbol, bool fortran);

/* From profile_tables.c. */
void profile_report(void *state, struct run *run, struct report *report);
