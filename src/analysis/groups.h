/* Which kind of code a function is. */
#pragma once

#include "analysis/node.h"

#define GROUP_MPI "MPI"
#define GROUP_OPENMP "OpenMP"
#define GROUP_SYSTEM "SYSTEM"
#define GROUP_UNKNOWN "UNKNOWN"

/* USER, MPI, OpenMP, BLAS, MATH, or else the library's own name. */
const char *group_of(const struct node_module *module, const char *symbol);

/* For an entry point of MPI in any of its spellings, the name in the standard; otherwise NULL. The
 * caller frees it. */
char *mpi_call_name(const char *symbol);

/* Whether the function blocks until a GPU has done its work. */
bool is_gpu_wait(const char *symbol);
