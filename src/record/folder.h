/* A run's folder: claiming it, naming its files and agreeing on who reports. Nodes share nothing
 * but this folder, and use no locks. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define RUN_REPORT_NAME "report.txt"

struct run_file {
    char *path;
    char *node;
    int64_t sequence;
};
typedef ARRAY(struct run_file) run_files;

/* Finds the folder of the run with this key: `wanted` if it is absent, empty or already this
 * run's, or else the first numbered sibling that is. Gives an absolute path. */
int run_folder_claim(const char *wanted, uint64_t key, char **path, struct error *error);

/* Lists the record files, in order of node and age: one node's, or all if `node` is NULL. */
int run_folder_list(const char *folder, const char *node, run_files *files, struct error *error);
void run_files_free(run_files *files);

/* Creates the node's next record file and gives its descriptor. */
int run_folder_create_file(const char *folder, const char *node, char **path, struct error *error);

/* If the job has deleted the open file, as `git clean` would, puts a copy back at its path. */
int run_folder_restore_file(int file, const char *path, struct error *error);

/* Says that `ranks` ranks have ended on this node, then gives the number on all nodes. */
int64_t run_folder_publish_done(const char *folder, const char *node, int64_t ranks,
                                struct error *error);

/* Creates the report's file and gives its descriptor, or -EEXIST if another node has. */
int run_folder_claim_report(const char *folder, struct error *error);
bool run_folder_has_report(const char *folder);
