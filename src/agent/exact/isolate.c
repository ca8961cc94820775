#include "agent/exact/isolate.h"

#include "agent/exact/support.h"
#include "agent/exact/thread.h"

#include <Zydis/Zydis.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

static uintptr_t replacement_for(const char *name)
{
    return strncmp(name, "memcpy", sizeof "memcpy") == 0   ? (uintptr_t)memcpy
           : strncmp(name, "memset", sizeof "memset") == 0 ? (uintptr_t)memset
                                                           : 0;
}

static uint64_t dynamic_entry(const struct link_map *library, int64_t tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static void redirect(const struct link_map *library, int64_t table_tag, int64_t size_tag)
{
    /* The loader has made these addresses absolute. */
    const ElfW(Rela) *table = (const void *)dynamic_entry(library, table_tag);
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(library, DT_SYMTAB);
    const char *names = (const void *)dynamic_entry(library, DT_STRTAB);
    size_t count = dynamic_entry(library, size_tag) / sizeof *table;
    for (size_t i = 0; table && symbols && names && i < count; i++) {
        uint64_t symbol = ELF64_R_SYM(table[i].r_info);
        uintptr_t own = symbol ? replacement_for(names + symbols[symbol].st_name) : 0;
        uintptr_t slot = library->l_addr + table[i].r_offset;
        if (own && raw_syscall(SYS_mprotect, slot / PAGE * PAGE, PAGE, PROT_READ | PROT_WRITE) == 0)
            *(uintptr_t *)slot = own;
    }
}

void isolate_decoder(void)
{
    Dl_info unused;
    struct link_map *library = NULL;
    /* A program that has Zydis built in keeps its own bindings. */
    if (!dladdr1((void *)ZydisDecoderInit, &unused, (void **)&library, RTLD_DL_LINKMAP) ||
        !library->l_name[0])
        return;
    redirect(library, DT_JMPREL, DT_PLTRELSZ);
    redirect(library, DT_RELA, DT_RELASZ);
}
