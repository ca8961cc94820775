#include "symbol/source_lines.h"

#include "base/array.h"
#include "base/pool.h"
#include "symbol/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define NESTING_LIMIT 512
#define UNITS_BETWEEN_TRIMS 32

struct answer {
    bool claimed, in_unit;
    ARRAY(Dwarf_Die) inlined; /* outermost first */
};

struct search {
    const struct source_query *queries;
    struct answer *answers;
    size_t count;
    ARRAY(size_t) matches;
    struct pool paths;
};

static int compare_queries(const void *a, const void *b)
{
    return COMPARE(((const struct source_query *)a)->address,
                   ((const struct source_query *)b)->address);
}

static size_t first_at_or_after(const struct search *search, uint64_t address)
{
    return COUNT_LEADING(middle, search->count, search->queries[middle].address < address);
}

/* Lists in `matches` the queries that lie in the entry's code. */
static void match(struct search *search, Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end;
    search->matches.count = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;) {
        /* The linker moves discarded code to address 0. */
        size_t i = start ? first_at_or_after(search, start) : search->count;
        for (; i < search->count && search->queries[i].address < end; i++)
            ARRAY_PUSH(search->matches, i);
    }
}

/* Gives false if nothing inside the entry can matter. */
static bool note_entry(struct search *search, Dwarf_Die *entry)
{
    if (dwarf_tag(entry) != DW_TAG_inlined_subroutine)
        return dwarf_haschildren(entry) > 0 && dwarf_tag(entry) != DW_TAG_enumeration_type &&
               !(dwarf_tag(entry) == DW_TAG_subprogram && dwarf_hasattr(entry, DW_AT_declaration));
    match(search, entry);
    ARRAY_FOR_EACH(index, search->matches)
        if (search->answers[*index].in_unit)
            ARRAY_PUSH(search->answers[*index].inlined, *entry);
    return search->matches.count;
}

static void find_inlined_calls(struct search *search, Dwarf_Die *parent, int depth)
{
    Dwarf_Die entry;
    if (depth > NESTING_LIMIT || dwarf_child(parent, &entry) != 0)
        return;
    do {
        if (note_entry(search, &entry))
            find_inlined_calls(search, &entry, depth + 1);
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

static const char *string_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) == 0 ? number : 0;
}

static const char *full_path(struct search *search, Dwarf_Die *unit, const char *file)
{
    const char *folder = string_attribute(unit, DW_AT_comp_dir);
    if (!file || file[0] == '/' || !folder || folder[0] != '/')
        return file ?: "";
    while (file[0] == '.' && file[1] == '/')
        file += 2;
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    return pool_keep(&search->paths, path);
}

static void report(struct search *search, Dwarf_Die *unit, size_t index, source_visitor *visit,
                   void *context)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, search->queries[index].address);
    Dwarf_Files *files = NULL;
    int line = 0;
    if (!row || dwarf_lineno(row, &line) != 0 || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return;

    const struct answer *answer = &search->answers[index];
    size_t inlined = answer->inlined.count;
    AUTO_FREE struct source_frame *frames = xcalloc(inlined + 1, sizeof *frames);
    frames[0].file = full_path(search, unit, dwarf_linesrc(row, NULL, NULL));
    frames[0].line = (uint32_t)line;
    for (size_t i = 0; i < inlined; i++) {
        Dwarf_Die *call = &answer->inlined.items[inlined - 1 - i];
        const char *file =
            dwarf_filesrc(files, number_attribute(call, DW_AT_call_file), NULL, NULL);
        frames[i].symbol = string_attribute(call, DW_AT_linkage_name)
                               ?: string_attribute(call, DW_AT_name)
                               ?: "[inlined]";
        frames[i + 1].file = full_path(search, unit, file);
        frames[i + 1].line = (uint32_t)number_attribute(call, DW_AT_call_line);
    }
    visit(context, search->queries[index].tag, frames, inlined + 1);
}

/* Gives whether any query lay in it. */
static bool search_unit(struct search *search, Dwarf_CU *unit, Dwarf_Die *root,
                        source_visitor *visit, void *context)
{
    /* Several units can describe one copy of an inline function. The first one gets it. */
    ARRAY(size_t) own = {0};
    match(search, root);
    ARRAY_FOR_EACH(index, search->matches) {
        struct answer *answer = &search->answers[*index];
        if (!answer->claimed) {
            answer->claimed = answer->in_unit = true;
            ARRAY_PUSH(own, *index);
        }
    }
    Dwarf_Die split = {0};
    uint8_t type = 0;
    if (own.count && dwarf_cu_info(unit, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0)
        find_inlined_calls(search, type == DW_UT_skeleton && split.cu ? &split : root, 0);
    ARRAY_FOR_EACH(index, own) {
        report(search, root, *index, visit, context);
        search->answers[*index].in_unit = false;
        ARRAY_FREE(search->answers[*index].inlined);
    }
    bool searched = own.count;
    ARRAY_FREE(own);
    return searched;
}

bool source_lines_in(const struct binary *binary)
{
    GElf_Shdr header;
    return binary_find_section(binary, ".debug_line", &header) ||
           binary_find_section(binary, ".zdebug_line", &header);
}

void source_lines_resolve(const struct binary *binary, bool use_debug_file,
                          struct source_query *queries, size_t count, source_visitor *visit,
                          void *context)
{
    struct binary *debug = NULL;
    if (count && !source_lines_in(binary))
        binary = debug = use_debug_file ? debug_file_open(binary) : NULL;
    Dwarf *dwarf = count && binary ? dwarf_begin_elf(binary->elf, DWARF_C_READ, NULL) : NULL;
    if (dwarf) {
        qsort(queries, count, sizeof *queries, compare_queries);
        AUTO_FREE struct answer *answers = xcalloc(count, sizeof *answers);
        struct search search = {.queries = queries, .answers = answers, .count = count};
        Dwarf_Die root;
        size_t units = 0;
        for (Dwarf_CU *unit = NULL;
             dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;) {
            /* A unit that was searched has brought many pages in. */
            if (search_unit(&search, unit, &root, visit, context) ||
                ++units % UNITS_BETWEEN_TRIMS == 0)
                binary_trim(binary);
        }
        ARRAY_FREE(search.matches);
        pool_free(&search.paths);
        dwarf_end(dwarf);
    }
    binary_close(debug);
}
