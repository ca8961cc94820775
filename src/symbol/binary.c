#include "symbol/binary.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define FOR_EACH_SEGMENT(segment, binary)                                                          \
    for (int index_ = 0; gelf_getphdr((binary)->elf, index_, &(segment)); index_++)

static bool lies_in_file(const struct binary *binary, const GElf_Phdr *segment)
{
    return segment->p_offset <= binary->size &&
           segment->p_filesz <= binary->size - segment->p_offset;
}

static struct binary *adopt(Elf *elf, const char *path)
{
    if (elf_kind(elf) != ELF_K_ELF) {
        elf_end(elf);
        return NULL;
    }
    struct binary *binary = NEW(struct binary);
    binary->path = xstrdup(path);
    binary->elf = elf;
    binary->image = (const uint8_t *)elf_rawfile(elf, &binary->size);
    const void *id = NULL;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
    binary->build_id = build_id_from(id, MAX(id_size, 0));
    return binary;
}

struct binary *binary_open(const char *path)
{
    /* Looked at first, because opening a device can have effects. */
    struct stat file;
    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
        return NULL;
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || fstat(descriptor, &file) < 0)
        return NULL;
    elf_version(EV_CURRENT);
    struct binary *binary = adopt(elf_begin(descriptor, ELF_C_READ_MMAP, NULL), path);
    if (binary) {
        binary->file = file;
        elf_cntl(binary->elf, ELF_C_FDDONE);
    }
    return binary;
}

struct binary *binary_open_vdso(void)
{
    Elf64_Ehdr *header = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return NULL;
    elf_version(EV_CURRENT);
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return adopt(elf_memory((char *)header, size), "[vdso]");
}

void binary_close(struct binary *binary)
{
    if (!binary)
        return;
    elf_end(binary->elf);
    free(binary->path);
    free(binary);
}

int64_t modified_ns(const struct stat *file)
{
    return file->st_mtim.tv_sec * SECOND + file->st_mtim.tv_nsec;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool same_file_content(const struct stat *a, const struct stat *b)
{
    return same_inode(a, b) && a->st_size == b->st_size && modified_ns(a) == modified_ns(b);
}

bool binary_overwritten(const struct binary *binary)
{
    struct stat now;
    return binary->file.st_ino && stat(binary->path, &now) == 0 &&
           same_inode(&now, &binary->file) && !same_file_content(&now, &binary->file);
}

void binary_trim(const struct binary *binary)
{
    /* libelf reads a file into the heap where it cannot map it, and that is not page-aligned. */
    if (binary->file.st_ino && (uintptr_t)binary->image % 4096 == 0)
        madvise((void *)binary->image, binary->size, MADV_DONTNEED);
}

bool binary_find_segment(const struct binary *binary, uint32_t type, GElf_Phdr *segment)
{
    FOR_EACH_SEGMENT(*segment, binary)
        if (segment->p_type == type && lies_in_file(binary, segment))
            return true;
    return false;
}

Elf_Scn *binary_find_section(const struct binary *binary, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(binary->elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
            equals(elf_strptr(binary->elf, names, header->sh_name) ?: "", name))
            return section;
    return NULL;
}

bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address)
{
    GElf_Phdr segment;
    FOR_EACH_SEGMENT(segment, binary) {
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, size_t *size)
{
    GElf_Phdr segment;
    FOR_EACH_SEGMENT(segment, binary) {
        uint64_t into = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && into < segment.p_filesz &&
            lies_in_file(binary, &segment)) {
            *size = segment.p_filesz - into;
            return binary->image + segment.p_offset + into;
        }
    }
    return NULL;
}

static bool any_dynamic_entry(const struct binary *binary,
                              bool (*matches)(const GElf_Dyn *entry, const char *string))
{
    GElf_Shdr header = {0};
    GElf_Dyn entry;
    Elf_Data *data = elf_getdata(binary_find_section(binary, ".dynamic", &header), NULL);
    for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
        if (matches(&entry, elf_strptr(binary->elf, header.sh_link, entry.d_un.d_val) ?: ""))
            return true;
    return false;
}

static bool needs_fortran_runtime(const GElf_Dyn *entry, const char *library)
{
    static const char *const runtimes[] = {"libgfortran", "libifcore", "libflang",  "libnvf.",
                                           "libpgf90",    "libf.so",   "libFortran"};
    for (size_t i = 0; entry->d_tag == DT_NEEDED && i < COUNT_OF(runtimes); i++)
        if (starts_with(library, runtimes[i]))
            return true;
    return false;
}

bool binary_is_fortran(const struct binary *binary)
{
    return any_dynamic_entry(binary, needs_fortran_runtime);
}

static bool marks_program(const GElf_Dyn *entry, const char *string UNUSED)
{
    return entry->d_tag == DT_DEBUG || (entry->d_tag == DT_FLAGS_1 && entry->d_un.d_val & DF_1_PIE);
}

bool binary_is_program(const struct binary *binary)
{
    GElf_Ehdr header;
    return (gelf_getehdr(binary->elf, &header) && header.e_type == ET_EXEC) ||
           any_dynamic_entry(binary, marks_program);
}
