/* stdio reaches the kernel through a table of functions, not through read() and write(). Putting
 * ours in that table counts every stream function at once, inlined ones too, to the byte, and adds
 * nothing to a call that only touches the buffer. */
#include "agent/io/io.h"
#include "agent/preload/preload.h"
#include "base/raw_syscall.h"

#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define TABLE_SLOTS 21

static bool recognised;
static ssize_t (*library_read)(FILE *, void *, ssize_t);
static ssize_t (*library_write)(FILE *, const void *, ssize_t);
static off64_t (*library_seek)(FILE *, off64_t, int);
static int (*library_close)(FILE *);

static ssize_t counted_read(FILE *stream, void *bytes, ssize_t size)
{
    uint64_t start = ticks_now();
    ssize_t got = library_read(stream, bytes, size);
    count_transfer(stream->_fileno, COUNT_READ_BYTES, got, ticks_since(start));
    return got;
}

static ssize_t counted_write(FILE *stream, const void *bytes, ssize_t size)
{
    uint64_t start = ticks_now();
    ssize_t wrote = library_write(stream, bytes, size);
    count_transfer(stream->_fileno, COUNT_WRITE_BYTES, wrote ?: -1, ticks_since(start));
    return wrote;
}

static off64_t counted_seek(FILE *stream, off64_t offset, int whence)
{
    uint64_t start = ticks_now();
    off64_t reached = library_seek(stream, offset, whence);
    count_operation(reached < 0 ? 0 : file_of(stream->_fileno, false), COUNT_SEEKS,
                    ticks_since(start));
    return reached;
}

/* The C library opens and closes streams of its own, as in getpwnam(). */
static int noted_close(FILE *stream)
{
    forget_descriptors(stream->_fileno, stream->_fileno);
    return library_close(stream);
}

/* Gives 1 if the address is on a page that the loader made read-only after relocating it. */
static int is_protected(struct dl_phdr_info *module, size_t size UNUSED, void *address)
{
    uintptr_t page = getauxval(AT_PAGESZ);
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && (uintptr_t)address >= start / page * page &&
            (uintptr_t)address < (start + segment->p_memsz) / page * page)
            return 1;
    }
    return 0;
}

/* Slots are known by what they hold. In a library that we do not recognise none changes, and
 * stdio's bytes show in the remainder. */
static void patch(void **slots)
{
    uintptr_t page = getauxval(AT_PAGESZ), start = (uintptr_t)slots / page * page;
    size_t size = (uintptr_t)(slots + TABLE_SLOTS) - start;
    bool protected = dl_iterate_phdr(is_protected, slots);
    if (protected != dl_iterate_phdr(is_protected, slots + TABLE_SLOTS - 1) ||
        raw_syscall(SYS_mprotect, start, size, PROT_READ | PROT_WRITE) != 0)
        return;
    for (int i = 0; i < TABLE_SLOTS; i++) {
        if (slots[i] == (void *)library_read)
            slots[i] = (void *)counted_read;
        else if (slots[i] == (void *)library_write)
            slots[i] = (void *)counted_write;
        else if (slots[i] == (void *)library_seek)
            slots[i] = (void *)counted_seek;
        else if (slots[i] == (void *)library_close)
            slots[i] = (void *)noted_close;
    }
    if (protected)
        raw_syscall(SYS_mprotect, start, size, PROT_READ);
}

void streams_start(void)
{
    void **narrow = dlsym(RTLD_NEXT, "_IO_file_jumps"),
         **wide = dlsym(RTLD_NEXT, "_IO_wfile_jumps");
    *(void **)&library_read = dlsym(RTLD_NEXT, "_IO_file_read");
    *(void **)&library_write = dlsym(RTLD_NEXT, "_IO_file_write");
    *(void **)&library_seek = dlsym(RTLD_NEXT, "_IO_file_seek");
    *(void **)&library_close = dlsym(RTLD_NEXT, "_IO_file_close");
    if (!narrow || !library_close || !wide || !library_read || !library_write || !library_seek) {
        dlerror();
        return;
    }
    patch(narrow);
    patch(wide);
    recognised = true;
}

/* These streams have a table of their own, which only their last word points to. */
void agent_saw_popen(FILE *stream)
{
    static atomic_flag patched;
    if (table && recognised && !atomic_flag_test_and_set(&patched))
        patch(*(void ***)(stream + 1));
}
