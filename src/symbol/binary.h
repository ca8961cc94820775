/* An ELF file, mapped. It holds no descriptor, and stays readable if the file is deleted. */
#pragma once

#include "base/build_id.h"

#include <gelf.h>
#include <sys/stat.h>

struct binary {
    char *path;
    Elf *elf;
    const uint8_t *image;
    size_t size;
    struct stat file; /* zero for the vDSO */
    struct build_id build_id;
};

/* NULL if there is no readable ELF file at the path. */
struct binary *binary_open(const char *path);
/* The kernel's own shared object, which is the same in every process. */
struct binary *binary_open_vdso(void);
void binary_close(struct binary *binary);

int64_t modified_ns(const struct stat *file);
bool same_file_content(const struct stat *a, const struct stat *b);
/* Whether the file was written over since it was opened. The mapping must then not be touched. */
bool binary_overwritten(const struct binary *binary);
/* Gives back the pages that reading brought in. */
void binary_trim(const struct binary *binary);

bool binary_find_segment(const struct binary *binary, uint32_t type, GElf_Phdr *segment);
Elf_Scn *binary_find_section(const struct binary *binary, const char *name, GElf_Shdr *header);
/* The address in the file's own terms of the code at a file offset. */
bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address);
/* The bytes from an address to the end of its segment, or NULL. */
const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, size_t *size);
bool binary_is_fortran(const struct binary *binary);
/* Whether it is meant to be run, rather than loaded. */
bool binary_is_program(const struct binary *binary);
