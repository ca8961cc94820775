/* Everything that the analysis hands to a renderer. */
#pragma once

#include "base/status.h"
#include "table/table.h"

struct job_metric {
    const char *name, *unit;
    enum status status;
    double value;
    const char *source;
    /* For an estimate, how it was made. For an unavailable value, why. */
    const char *explanation;
    const char *fix;
};

enum {
    METRIC_NAME,
    METRIC_VALUE,
    METRIC_UNIT,
    METRIC_STATUS,
    METRIC_SOURCE,
    METRIC_METHOD,
    METRIC_REASON,
    METRIC_FIX
};

struct summary_line {
    const char *label, *text;
};

/* Something that the job could do better. */
struct observation {
    const char *name;
    double seconds; /* the wall time at stake */
    const char *evidence, *advice;
};

typedef ARRAY(const char *) string_list;

struct report {
    string_list command;
    ARRAY(struct summary_line) summary;
    string_list warnings; /* what a reader must know before trusting the numbers */
    struct table *job;    /* one row */
    bool complete;
    struct table *metrics;
    ARRAY(struct table *) tables;
    ARRAY(struct observation) observations; /* the most at stake first */
    string_list next_commands;
    struct pool strings;
};

void report_init(struct report *report);
void report_free(struct report *report);

/* Text that lives as long as the report, made valid UTF-8. */
const char *report_string(struct report *report, const char *format, ...) PRINTF_LIKE(2);
#define report_summarize(report, label, ...)                                                       \
    ARRAY_PUSH((report)->summary, {label, report_string(report, __VA_ARGS__)})
#define report_warn(report, ...) ARRAY_PUSH((report)->warnings, report_string(report, __VA_ARGS__))

/* The strings must live as long as the report. */
void report_observe(struct report *report, struct observation observation);
/* Of two with one name the first is kept, unless it is unavailable. */
void report_add_metric(struct report *report, const struct job_metric *metric);
/* Its row, indexed by METRIC_VALUE and the like, or NULL. */
const struct cell *report_find_metric(const struct report *report, const char *name);
bool report_has_metric(const struct report *report, const char *name);
struct table *report_add_table(struct report *report, const char *name, const char *title,
                               const struct column *columns, size_t column_count);
/* "job" and "metrics" are found too. */
const struct table *report_find_table(const struct report *report, const char *name);
