/* Each command takes main()'s arguments from its own name on, and gives the exit status. */
#pragma once

#include "base/macros.h"

/* As env(1) and timeout(1) have it, so that it is not taken for the job's own status. */
#define EXIT_RUN_FAILED 125
#define EXIT_USAGE 2

int command_run(int argc, char **argv);
int command_report(int argc, char **argv);
int command_monitor(int argc, char **argv);
int command_list(int argc, char **argv);
int command_doctor(int argc, char **argv);

/* One line on standard error. */
void say(const char *format, ...) PRINTF_LIKE(1);
