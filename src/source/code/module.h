/* The files that the job runs code from. Each is opened once for the node, and let go when no
 * process maps it any more. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "record/format.h"
#include "symbol/source_lines.h"
#include "symbol/symbols.h"

#include <elfutils/libdw.h>

#define GENERATED_CODE "[generated code]"

/* What the kernel or the agent says of a mapped file. Either identity may be missing. */
struct mapped_file {
    const char *path;
    struct build_id build_id;
    uint64_t inode;
};

enum line_source { LINES_UNKNOWN, LINES_NOWHERE, LINES_IN_BINARY, LINES_IN_DEBUG_FILE };

struct module {
    char *path;
    Rec__Module__Kind kind;
    struct build_id build_id;
    struct stat file;
    struct binary *binary; /* NULL while let go, or if unreadable */
    struct symbols *symbols;
    Dwarf_CFI *unwind_table;
    uint64_t checked_round;
    bool in_use, touched;
    enum line_source line_source;

    /* Kept by code.c. */
    uint32_t number;
    uint64_t leaf_samples;
    bool has_counted_work; /* enough to be worth a debug file */
    struct map functions, functions_by_entry, locations, line_locations;
    ARRAY(struct source_query) unresolved;
};

struct modules {
    ARRAY(struct module *) all;
    struct map by_key; /* a module has a key for each way in which it was described */
    int64_t file_pages_after_trim;
};

struct module *modules_find(struct modules *modules, pid_t pid, const struct mapped_file *file);
/* One that stands for no file. */
struct module *modules_special(struct modules *modules, const char *name, Rec__Module__Kind kind);
/* Gives back the pages of binaries that reading has brought in, once they add up. */
void modules_trim(struct modules *modules);
void modules_remove(struct modules *modules, size_t index);
void modules_free(struct modules *modules);

/* Makes the binary, its symbols and its unwind table safe to read, if they can be. The file is
 * looked at once in each round. */
bool module_prepare(struct module *module, uint64_t round);
enum line_source module_line_source(struct module *module, uint64_t round);
bool module_still_at_path(const struct module *module);
void module_let_go(struct module *module);
