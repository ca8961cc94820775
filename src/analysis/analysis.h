/* Turns a run folder into a report. */
#pragma once

#include "base/error.h"
#include "metric/request.h"
#include "table/report.h"

/* Some tables are large, so they are built only when they will be drawn. */
struct analysis_request {
    struct metric_request metrics; /* to compute besides those that the run was asked for */
    const char *table;             /* one that is wanted by name; may be NULL */
    bool every_table; /* all but `stacks`, whose text grows with the square of the depth */
};

/* A run that is cut short, damaged or still going gives a report that says so. Free the report
 * whatever the result. */
int analyze_run(const char *folder, const struct analysis_request *request, struct report *report,
                struct error *error);

/* The tables that are built only on request. Ends with NULL. */
extern const char *const large_tables[];
