/* The CSV files of AMD's fp64_monitor, which we both write and read. */
#pragma once

#include "base/error.h"
#include "table/report.h"

struct fp64_monitor_column {
    const char *key, *metric;
};

/* In MiB, from a column of one of our series. */
struct fp64_monitor_memory {
    const char *key, *heading, *layout, *column;
};

/* In the file's order, after its first four columns. Both end with a zeroed entry. */
extern const struct fp64_monitor_column fp64_monitor_columns[];
extern const struct fp64_monitor_memory fp64_monitor_memories[];

/* Only our own files have this column. */
#define FP64_MONITOR_COVERAGE "coverage_percent"

/* A file, or a folder that has CSV files and no run of ours. */
bool fp64_monitor_is_input(const char *path);
/* Free the report whatever the result. */
int fp64_monitor_analyze(char *const *paths, size_t count, struct report *report,
                         struct error *error);
