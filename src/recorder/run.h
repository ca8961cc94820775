/* Runs a job and has it recorded. */
#pragma once

#include "record/reader.h"
#include "record/staging.h"
#include "source/options.h"

struct observed_run {
    const char *folder, *node;
    bool has_other_nodes; /* or may have */
    struct staging *staging;
    struct error *notice; /* what is written here reaches the user */
};

/* Sees each record in the recorder, as it is written. */
struct run_observer {
    void *(*open)(const struct observed_run *run);
    record_visitor *visit;
    void (*close)(void *state);
};

struct run_request {
    char **command;     /* the tail of main()'s argv */
    const char *folder; /* NULL: named after the program and the job */
    struct source_options sources;
    const char *tmpdir;                  /* NULL: write to the folder itself */
    const struct run_observer *observer; /* may be NULL */
    bool observer_prints;                /* so the recorder keeps standard output */
    bool verbose;
    /* Tells the user one thing. */
    void (*notify)(const char *message);
    /* Called in the one recorder that sees the whole run end. Gives text to free. May be NULL. */
    char *(*make_report)(const char *folder);
};

/* Gives the job's wait status, and the report if this process is the one to print it. If the job
 * cannot be recorded it still runs, and this process may become it. */
int run_job(const struct run_request *request, char **report);

/* Ends this process as the job ended. */
_Noreturn void exit_like(int wait_status);
