/* Runs a job and has it recorded. */
#pragma once

#include "source/options.h"

struct run_request {
    char **command;     /* the tail of main()'s argv */
    const char *folder; /* NULL: named after the program and the job */
    struct source_options sources;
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
