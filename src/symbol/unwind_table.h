/* Turns a binary's .eh_frame into rules that can be kept and applied without it. */
#pragma once

#include "symbol/binary.h"
#include "symbol/unwind.h"

#include <elfutils/libdw.h>

/* False if the table has no rule that we can follow for the address. */
bool unwind_table_rule(Dwarf_CFI *table, uint64_t address, struct unwind_rule *rule);

/* The bounds of the function that the table lists around the address. Stripping keeps this list. */
bool unwind_table_function(const struct binary *binary, uint64_t address, uint64_t *start,
                           uint64_t *end);
