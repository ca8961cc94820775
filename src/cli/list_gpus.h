#pragma once

#include "table/table.h"

/* The machine's GPUs, and whether a job started here would see each. */
struct table *list_gpus(void);
