/* Command-line options from one table, which also gives the help text. */
#pragma once

#include "metric/request.h"

#include <stdbool.h>

struct option_spec {
    const char *name;
    char letter;          /* 0: none */
    const char *argument; /* its name in the help; NULL for a flag; in [] if optional */
    const char *help;
};

struct command_spec {
    const char *usage;
    const struct option_spec *options;
    size_t option_count;
    /* The first operand ends the options, and each option has a FLOPSIGHT_ variable. */
    bool wraps_program;
    int failure_status;
};

/* What was given for one option. The last value counts unless the option is a list. */
struct option_values {
    const char *last; /* NULL if absent; "" for a flag */
    metric_words all;
    char origin[48]; /* the option or variable, for messages */
};

/* Fills one entry for each option, and gives the index of the first operand. Exits for --help and
 * for a mistake. */
int options_parse(const struct command_spec *spec, int argc, char **argv,
                  struct option_values *values);
void options_free(const struct command_spec *spec, struct option_values *values);

/* These say what is wrong and give false. An absent option leaves the result alone. */
bool option_number(const struct option_values *option, double least, double most, double *result);
/* `choices` ends with NULL. Letter case does not matter. */
bool option_choice(const struct option_values *option, const char *const *choices, int *result);

/* The options that name metrics, as three entries in a row of any command's table. */
#define METRIC_OPTIONS(first)                                                                      \
    [first] = {"counters", 0, "LIST", "counter sets, metrics or events; see flopsight list"},      \
    {"metric", 0, "NAME=EXPR", "a metric of your own"},                                            \
    {                                                                                              \
        "metrics", 0, "FILE", "a file of them, or perf's JSON"                                     \
    }
#define METRIC_OPTION_COUNT 3

/* It borrows from the values. */
static inline struct metric_request option_metrics(const struct option_values *first)
{
    return (struct metric_request){first[0].all, first[1].all, first[2].all, NULL};
}
