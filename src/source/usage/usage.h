/* CPU use, memory, faults and context switches from /proc, by process and for the node. */
#pragma once

#include "source/source.h"

extern const struct source_ops usage_source;
