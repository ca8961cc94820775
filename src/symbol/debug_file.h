#pragma once

#include "symbol/binary.h"

/* The separate debug file of a stripped binary, found by build id or debug link on this machine,
 * never over the network. NULL if there is none that matches. */
struct binary *debug_file_open(const struct binary *binary);
