#pragma once

#include "channel/exact.h"

/* Says what went uncounted, and why. The caller frees the text. */
char *gap_describe(const struct exact_gap *gap);
