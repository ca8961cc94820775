/* Numbers each address that a sample or a count reaches, and writes its module, function and source
 * line. Names are taken at first sight, so they hold whatever becomes of the file. */
#pragma once

#include "record/writer.h"
#include "source/code/code_cache.h"
#include "source/code/module.h"
#include "symbol/unwind.h"

struct code {
    struct record_writer *writer;
    struct modules modules;
    struct code_caches caches;
    bool is_counting;
    uint64_t round;
    ARRAY(struct unwind_rule) rules;
    struct map rule_numbers;
    uint32_t location_count, string_count;
    size_t cached;
    /* Locations not yet written. */
    ARRAY(uint32_t) functions, classes;
    ARRAY(uint64_t) offsets;
};

struct location {
    uint32_t number;
    const struct unwind_rule *rule; /* valid until the next call */
};

struct code *code_new(struct record_writer *writer);

struct location code_locate(struct code *code, struct module *module, uint64_t file_offset);
/* Counts reach far more addresses than samples do, so these two find out less about each. The
 * first also gives an offset up to which the function stays the same. */
uint32_t code_function_at(struct code *code, struct module *module, uint64_t file_offset,
                          uint64_t *same_until);
uint32_t code_line_location(struct code *code, struct module *module, uint64_t file_offset);
/* For generated code: a location that is like no other, and a function for a name. */
uint32_t code_add_location(struct code *code, struct module *module);
uint32_t code_generated_function(struct code *code, const char *name);
void code_write_locations(struct code *code);
/* Lets go of the modules that were not marked in use since the last call, and clears the marks. */
void code_sweep(struct code *code);
/* Writes the source lines, then frees. */
void code_finish(struct code *code);
