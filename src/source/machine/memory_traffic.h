/* The bytes that pass each socket's memory controllers, whoever causes them. */
#pragma once

#include "source/source.h"

extern const struct source_ops memory_traffic_source;
