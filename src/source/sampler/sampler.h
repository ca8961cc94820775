/* Stack samples of every thread: from perf events, or else from the timer agent. */
#pragma once

#include "source/source.h"

extern const struct source_ops sampler_source;
