#include "symbol/symbols.h"

#include "base/array.h"
#include "base/text.h"
#include "symbol/debug_file.h"

#include <string.h>

#define SYMBOLS_BETWEEN_TRIMS 65536

/* Small, because a large library has half a million. The rest stays in the mapped table. */
struct entry {
    uint32_t offset; /* from the lowest address */
    uint32_t index;
};

struct symbols {
    const struct binary *binary;
    struct binary *debug;
    Elf *elf;
    Elf_Data *table;
    size_t names;
    bool complete; /* local functions are listed too */
    uint64_t lowest;
    ARRAY(struct entry) entries;
};

static bool use_table(struct symbols *symbols, const struct binary *binary, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = binary ? binary_find_section(binary, name, &header) : NULL;
    if (!section)
        return false;
    symbols->elf = binary->elf;
    symbols->table = elf_getdata(section, NULL);
    symbols->names = header.sh_link;
    return symbols->table;
}

static const char *name_of(const struct symbols *symbols, const GElf_Sym *symbol)
{
    return elf_strptr(symbols->elf, symbols->names, symbol->st_name) ?: "";
}

static bool is_code(const struct symbols *symbols, const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_name ||
        symbol->st_value - symbols->lowest > UINT32_MAX)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    /* Assembly often leaves its entry points untyped. */
    GElf_Shdr section;
    return type == STT_NOTYPE && GELF_ST_BIND(symbol->st_info) != STB_LOCAL &&
           gelf_getshdr(elf_getscn(symbols->elf, symbol->st_shndx), &section) &&
           section.sh_flags & SHF_EXECINSTR;
}

/* A radix sort: samples pile up in their buffers while this runs. */
static void sort_entries(struct entry *entries, size_t count)
{
    AUTO_FREE struct entry *spare = xreallocarray(NULL, count, sizeof *spare);
    for (int shift = 0; shift < 32; shift += 8) {
        const struct entry *from = shift % 16 ? spare : entries;
        struct entry *to = shift % 16 ? entries : spare;
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(from[i].offset >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < count; i++)
            to[starts[from[i].offset >> shift & 255]++] = from[i];
    }
}

struct symbols *symbols_load(const struct binary *binary)
{
    struct symbols *symbols = NEW(struct symbols);
    symbols->binary = binary;
    /* The debug file first: a partial strip leaves a table that lacks the local functions. */
    symbols->debug = debug_file_open(binary);
    symbols->complete =
        use_table(symbols, symbols->debug, ".symtab") || use_table(symbols, binary, ".symtab");
    if (!symbols->complete && !use_table(symbols, binary, ".dynsym"))
        return symbols;

    GElf_Phdr first;
    if (binary_find_segment(binary, PT_LOAD, &first))
        symbols->lowest = first.p_vaddr;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols->table, i, &symbol); i++) {
        if (is_code(symbols, &symbol))
            ARRAY_PUSH(symbols->entries, {(uint32_t)(symbol.st_value - symbols->lowest), i});
        if (i % SYMBOLS_BETWEEN_TRIMS == SYMBOLS_BETWEEN_TRIMS - 1)
            symbols_trim(symbols);
    }
    sort_entries(symbols->entries.items, symbols->entries.count);
    symbols_trim(symbols);
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    binary_close(symbols->debug);
    ARRAY_FREE(symbols->entries);
    free(symbols);
}

void symbols_trim(const struct symbols *symbols)
{
    binary_trim(symbols->debug ?: symbols->binary);
}

bool symbols_have_debug_file(const struct symbols *symbols)
{
    return symbols->debug;
}

/* Among aliases, the name that a programmer would have written. Lower is better. */
static size_t obscurity(const GElf_Sym *symbol, const char *name)
{
    bool local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    return (size_t)local << 24 | MIN(strspn(name, "_"), 255) << 16 | MIN(strcspn(name, "@"), 65535);
}

static bool section_holds(Elf_Scn *section, uint64_t address, uint64_t *start)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || address - header.sh_addr >= header.sh_size)
        return false;
    *start = header.sh_addr;
    return true;
}

/* A symbol with no size reaches to the next one, but only a complete table has the next one. */
static bool covers(const struct symbols *symbols, const GElf_Sym *symbol, uint64_t address)
{
    uint64_t start;
    if (symbol->st_size)
        return address - symbol->st_value < symbol->st_size;
    return symbols->complete &&
           section_holds(elf_getscn(symbols->elf, symbol->st_shndx), address, &start);
}

static const char *find_linkage_stub(const struct binary *binary, uint64_t address, uint64_t *start)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got"};
    GElf_Shdr header;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (section_holds(binary_find_section(binary, sections[i], &header), address, start))
            return "[plt]";
    return NULL;
}

const char *symbols_find(const struct symbols *symbols, uint64_t address, uint64_t *start)
{
    const struct entry *entries = symbols->entries.items;
    size_t low = COUNT_LEADING(middle, symbols->entries.count,
                               symbols->lowest + entries[middle].offset <= address);

    const char *best = NULL;
    size_t least = SIZE_MAX;
    GElf_Sym symbol;
    for (size_t i = low; i-- > 0 && entries[i].offset == entries[low - 1].offset;) {
        if (!gelf_getsym(symbols->table, (int)entries[i].index, &symbol) ||
            !covers(symbols, &symbol, address))
            continue;
        const char *name = name_of(symbols, &symbol);
        if (obscurity(&symbol, name) <= least) {
            least = obscurity(&symbol, name);
            best = name;
            *start = symbol.st_value;
        }
    }
    return best ?: find_linkage_stub(symbols->binary, address, start);
}
