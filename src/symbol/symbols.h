/* Finds the function that holds an address. */
#pragma once

#include "symbol/binary.h"

struct symbols;

/* Reads the fullest symbol table there is. The binary must outlive the result. */
struct symbols *symbols_load(const struct binary *binary);
void symbols_free(struct symbols *symbols);
void symbols_trim(const struct symbols *symbols);
bool symbols_have_debug_file(const struct symbols *symbols);

/* Gives the name and start of the symbol that covers the address, or NULL: never a symbol that
 * merely comes before it. */
const char *symbols_find(const struct symbols *symbols, uint64_t address, uint64_t *start);
