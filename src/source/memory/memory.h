/* The job's memory with shared pages counted once and by NUMA node, and what the node offers. */
#pragma once

#include "source/source.h"

extern const struct source_ops memory_source;

/* From machine.c. */
void write_machine(struct record_writer *writer, const struct cpu_mask *job_cpus);
