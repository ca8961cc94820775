#include "source/code/code.h"

#include "base/hash.h"
#include "base/pool.h"
#include "isa/classify.h"
#include "symbol/unwind_table.h"

#define CACHED_LOCATION_LIMIT 150000
#define LOCATIONS_BETWEEN_TRIMS 8
/* Code that has neither a symbol nor an unwind table is grouped in blocks of this size. */
#define NAMELESS_BLOCK 256
/* A system library's compressed debug file takes longer to open than a short job takes to run. */
#define SAMPLES_WORTH_A_DEBUG_FILE 20
/* Under exact counting, start-up code is this much slower, and no more interesting. */
#define COUNTED_SAMPLE_FACTOR 5

struct line_lists {
    struct code *code;
    struct pool strings;
    ARRAY(uint32_t) locations, depths, symbols, files, lines;
};

static uint32_t module_number(struct code *code, struct module *module)
{
    if (!module->number) {
        Rec__Module record = REC__MODULE__INIT;
        record.path = module->path;
        record.build_id = (ProtobufCBinaryData){module->build_id.size, module->build_id.bytes};
        record.kind = module->kind;
        record.fortran = module->binary && binary_is_fortran(module->binary);
        record.size = module->file.st_size;
        record.modified_ns = modified_ns(&module->file);
        module->number = record_write(code->writer, &record.base);
    }
    return module->number;
}

static uint32_t function_number(struct code *code, struct module *module, uint64_t start,
                                const char *symbol)
{
    uint64_t key = start << 1 | (symbol != NULL);
    if (!map_get(&module->functions, key)) {
        Rec__Function record = REC__FUNCTION__INIT;
        record.module = module_number(code, module);
        record.address = start;
        record.symbol = (char *)(symbol ?: "");
        map_put(&module->functions, key, record_write(code->writer, &record.base));
    }
    return (uint32_t)map_get(&module->functions, key);
}

/* Few rules are distinct, so locations share them. */
static uint32_t rule_index(struct code *code, const struct unwind_rule *rule)
{
    uint64_t key = hash_bytes(0, rule, sizeof *rule);
    if (!map_get(&code->rule_numbers, key)) {
        ARRAY_PUSH(code->rules, *rule);
        map_put(&code->rule_numbers, key, code->rules.count);
    }
    return (uint32_t)map_get(&code->rule_numbers, key) - 1;
}

static instruction_class class_before(const struct binary *binary, uint64_t function,
                                      uint64_t address)
{
    size_t wanted = MIN(address - function, CLASSIFY_LOOK_BACK), size = 0;
    const uint8_t *bytes = binary_bytes_at(binary, address - wanted, &size);
    return bytes && size >= wanted ? classify_last_instruction(bytes, wanted) : INSTRUCTION_UNKNOWN;
}

struct place {
    bool in_binary;
    uint64_t address, function_start;
    uint32_t function;
};

static struct place find_place(struct code *code, struct module *module, uint64_t offset)
{
    struct place place = {.address = offset};
    const char *symbol = NULL;
    uint64_t end;
    place.in_binary = module_prepare(module, code->round) &&
                      binary_address_of(module->binary, offset, &place.address);
    if (place.in_binary)
        symbol = symbols_find(module->symbols, place.address, &place.function_start);
    if (!symbol && !(place.in_binary && unwind_table_function(module->binary, place.address,
                                                              &place.function_start, &end)))
        place.function_start = place.address / NAMELESS_BLOCK * NAMELESS_BLOCK;
    place.function = function_number(code, module, place.function_start, symbol);
    return place;
}

static uint32_t add_location(struct code *code, struct module *module, const struct place *place,
                             instruction_class class)
{
    if (place->in_binary)
        ARRAY_PUSH(module->unresolved, {place->address, code->location_count + 1});
    ARRAY_PUSH(code->functions, place->function);
    ARRAY_PUSH(code->offsets, place->address - place->function_start);
    ARRAY_PUSH(code->classes, class);
    return ++code->location_count;
}

/* Gives the rule's index and the location's number as a pair. */
static uint64_t describe(struct code *code, struct module *module, uint64_t offset)
{
    struct place place = find_place(code, module, offset);
    struct unwind_rule rule;
    bool has_rule =
        place.in_binary && unwind_table_rule(module->unwind_table, place.address, &rule);
    instruction_class class =
        place.in_binary ? class_before(module->binary, place.function_start, place.address)
                        : INSTRUCTION_UNKNOWN;
    if (++code->cached % LOCATIONS_BETWEEN_TRIMS == 0)
        modules_trim(&code->modules);
    return map_pair(rule_index(code, has_rule ? &rule : &unwind_frame_pointer_rule),
                    add_location(code, module, &place, class));
}

static bool is_file(const struct module *module)
{
    return module->kind == REC__MODULE__KIND__LIBRARY || module->kind == REC__MODULE__KIND__PROGRAM;
}

struct code *code_new(struct record_writer *writer)
{
    struct code *code = NEW(struct code);
    code->writer = writer;
    return code;
}

struct location code_locate(struct code *code, struct module *module, uint64_t file_offset)
{
    if (!is_file(module))
        file_offset = 0;
    uint64_t known = map_get(&module->locations, file_offset);
    if (!known)
        map_put(&module->locations, file_offset, known = describe(code, module, file_offset));
    return (struct location){(uint32_t)known, &code->rules.items[known >> 32]};
}

uint32_t code_function_at(struct code *code, struct module *module, uint64_t file_offset,
                          uint64_t *same_until)
{
    uint64_t address, start, end, unused;
    *same_until = is_file(module) ? file_offset + 1 : UINT64_MAX;
    if (!module_prepare(module, code->round) ||
        !binary_address_of(module->binary, file_offset, &address) ||
        !unwind_table_function(module->binary, address, &start, &end))
        return find_place(code, module, is_file(module) ? file_offset : 0).function;

    /* An entry of the unwind table is one function, unless assembly has several symbols in it. */
    uint32_t function = (uint32_t)map_get(&module->functions_by_entry, start);
    if (!function) {
        function = find_place(code, module, file_offset).function;
        if (symbols_find(module->symbols, start, &unused) !=
            symbols_find(module->symbols, end - 1, &unused))
            return function;
        map_put(&module->functions_by_entry, start, function);
    }
    *same_until = file_offset + (end - address);
    return function;
}

uint32_t code_line_location(struct code *code, struct module *module, uint64_t file_offset)
{
    if (!map_get(&module->line_locations, file_offset)) {
        struct place place = find_place(code, module, file_offset);
        map_put(&module->line_locations, file_offset,
                add_location(code, module, &place, INSTRUCTION_UNKNOWN));
    }
    return (uint32_t)map_get(&module->line_locations, file_offset);
}

uint32_t code_add_location(struct code *code, struct module *module)
{
    struct place place = find_place(code, module, 0);
    return add_location(code, module, &place, INSTRUCTION_UNKNOWN);
}

uint32_t code_generated_function(struct code *code, const char *name)
{
    /* Addresses differ between processes, so the name's hash stands in for one. */
    struct module *module =
        modules_special(&code->modules, GENERATED_CODE, REC__MODULE__KIND__ANONYMOUS);
    return function_number(code, module, hash_string(0, name) >> 16, name);
}

void code_write_locations(struct code *code)
{
    if (!code->functions.count)
        return;
    Rec__Locations record = REC__LOCATIONS__INIT;
    RECORD_LIST(record, functions, code->functions);
    RECORD_LIST(record, offsets, code->offsets);
    RECORD_LIST(record, instruction_classes, code->classes);
    record_write(code->writer, &record.base);
    code->functions.count = code->offsets.count = code->classes.count = 0;
}

static uint32_t string_number(struct line_lists *lists, const char *string)
{
    return string ? lists->code->string_count + pool_add(&lists->strings, string) + 1 : 0;
}

static void add_frames(void *context, uint32_t location, const struct source_frame *frames,
                       size_t count)
{
    struct line_lists *lists = context;
    ARRAY_PUSH(lists->locations, location);
    ARRAY_PUSH(lists->depths, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        ARRAY_PUSH(lists->symbols, string_number(lists, frames[i].symbol));
        ARRAY_PUSH(lists->files, string_number(lists, frames[i].file));
        ARRAY_PUSH(lists->lines, frames[i].line);
    }
}

static void write_source_lines(struct code *code, struct module *module)
{
    struct line_lists lists = {.code = code};
    bool worth_debug_file =
        module->kind == REC__MODULE__KIND__PROGRAM || module->has_counted_work ||
        module->leaf_samples >=
            SAMPLES_WORTH_A_DEBUG_FILE * (code->is_counting ? COUNTED_SAMPLE_FACTOR : 1);
    if (module->unresolved.count && module_prepare(module, ++code->round))
        source_lines_resolve(module->binary, worth_debug_file, module->unresolved.items,
                             module->unresolved.count, add_frames, &lists);
    ARRAY_FREE(module->unresolved);
    if (lists.locations.count) {
        code_write_locations(code);
        Rec__SourceLines record = REC__SOURCE_LINES__INIT;
        RECORD_LIST(record, strings, lists.strings.strings);
        RECORD_LIST(record, locations, lists.locations);
        RECORD_LIST(record, depths, lists.depths);
        RECORD_LIST(record, symbols, lists.symbols);
        RECORD_LIST(record, files, lists.files);
        RECORD_LIST(record, lines, lists.lines);
        record_write(code->writer, &record.base);
        code->string_count += (uint32_t)lists.strings.strings.count;
    }
    pool_free(&lists.strings);
    ARRAY_FREE(lists.locations);
    ARRAY_FREE(lists.depths);
    ARRAY_FREE(lists.symbols);
    ARRAY_FREE(lists.files);
    ARRAY_FREE(lists.lines);
}

static void empty_cache(struct code *code, struct module *module)
{
    write_source_lines(code, module);
    code->cached -= module->locations.count;
    map_free(&module->locations);
    /* libdw keeps every unwind entry that it has parsed. */
    if (module->symbols && module_still_at_path(module))
        module_let_go(module);
}

void code_sweep(struct code *code)
{
    bool cache_full = code->cached > CACHED_LOCATION_LIMIT;
    for (size_t i = code->modules.all.count; i-- > 0;) {
        struct module *module = code->modules.all.items[i];
        if (cache_full)
            empty_cache(code, module);
        bool idle = !module->in_use && module->path[0] == '/';
        module->in_use = false;
        /* Lines wait for the end of the job, unless the file will not be there then. */
        if (idle && module->number && (!module->binary || module_still_at_path(module))) {
            module_let_go(module);
        } else if (idle) {
            empty_cache(code, module);
            modules_remove(&code->modules, i);
        }
    }
}

void code_finish(struct code *code)
{
    ARRAY_FOR_EACH(module, code->modules.all) {
        write_source_lines(code, *module);
        module_let_go(*module);
    }
    modules_free(&code->modules);
    ARRAY_FREE(code->rules);
    map_free(&code->rule_numbers);
    ARRAY_FREE(code->functions);
    ARRAY_FREE(code->classes);
    ARRAY_FREE(code->offsets);
    ARRAY_FREE(code->caches.all);
    free(code);
}
