/* Which kind of code a function is. */
#pragma once

#include "analysis/node.h"

#define GROUP_MPI "MPI"
#define GROUP_SYSTEM "SYSTEM"
#define GROUP_UNKNOWN "UNKNOWN"

/* USER, MPI, OpenMP, BLAS, MATH, or else the library's own name. */
const char *group_of(const struct node_module *module, const char *symbol);

/* For an entry point of MPI in any of its spellings, the name in the standard; otherwise NULL. The
 * caller frees it. */
char *mpi_call_name(const char *symbol);
