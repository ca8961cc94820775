/* Inline, so that code loaded into a job can use it without linking anything. */
#pragma once

#include "base/raw_syscall.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

/* Maps memory that `flopsight run` holds, and keeps no descriptor. NULL if it cannot. */
static inline void *attach_memory(const char *path)
{
    long file = raw_syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    long size = raw_syscall(SYS_lseek, file, 0, SEEK_END);
    long memory = raw_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    raw_syscall(SYS_close, file);
    if (memory < 0)
        return NULL;
    /* Other processes' data passes through it, so it stays out of core files. */
    raw_syscall(SYS_madvise, memory, size, MADV_DONTDUMP);
    return (void *)memory;
}
