/* File I/O: what the agent counted, the kernel's totals to check it by, and Lustre layouts. */
#pragma once

#include "source/source.h"

extern const struct source_ops files_source;

/* From attach.c: the half in `flopsight run`. It hands over the table's memory, or else a reason.
 */
void files_attach(void **state, struct job_view *job, struct handover *offer,
                  struct handover *attachment);
void files_detach(void *state);
