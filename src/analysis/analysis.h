/* Turns a run folder into a report. */
#pragma once

#include "base/error.h"
#include "metric/request.h"
#include "table/report.h"

/* Which samples the profile's tables cover, and how. A zeroed one takes all. */
struct profile_filter {
    const char *ranks;    /* a list such as "0,4-7" */
    const char *function; /* only stacks through a function that has this in its name */
    double from, to;      /* seconds since the start; 0: open */
    double threshold;     /* rows with a smaller percentage are left out */
    bool lines;           /* call trees tell a function's lines apart */
};

static inline bool profile_is_filtered(const struct profile_filter *filter)
{
    return filter->ranks || filter->function || filter->from > 0 || filter->to > 0;
}

/* Exact counts have neither stacks nor times to be filtered by. */
static inline bool profile_filter_keeps_work(const struct profile_filter *filter)
{
    return !filter->function && filter->from == 0 && filter->to == 0;
}

/* Whether a list such as "0,4-7" has the rank. With -1, whether the list is well formed. */
bool rank_list_has(const char *list, int32_t rank);

/* Some tables are large, so they are built only when they will be drawn. */
struct analysis_request {
    struct profile_filter filter;
    struct metric_request metrics; /* to compute besides those that the run was asked for */
    const char *table;             /* one that is wanted by name; may be NULL */
    bool every_table;              /* all but those that grow with the product of two others */
};

/* A run that is cut short, damaged or still going gives a report that says so. Free the report
 * whatever the result. */
int analyze_run(const char *folder, const struct analysis_request *request, struct report *report,
                struct error *error);

/* The tables that are built only on request. Ends with NULL. */
extern const char *const large_tables[];
