/* Each energy meter of the node as a time series. */
#pragma once

#include "source/source.h"

extern const struct source_ops energy_source;
