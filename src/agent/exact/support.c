#include "agent/exact/support.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define IN_SMALL_PAGES (256 * KIB)

enum { UNLOCKED, LOCKED, CONTENDED };
static _Atomic int lock;

void engine_lock(void)
{
    int expected = UNLOCKED;
    if (atomic_compare_exchange_strong(&lock, &expected, LOCKED))
        return;
    while (atomic_exchange(&lock, CONTENDED) != UNLOCKED)
        raw_syscall(SYS_futex, &lock, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
}

void engine_unlock(void)
{
    if (atomic_exchange(&lock, UNLOCKED) == CONTENDED)
        raw_syscall(SYS_futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

void *reserve(size_t size)
{
    long memory = raw_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (call_failed(memory))
        return NULL;
    raw_syscall(SYS_madvise, memory, size, MADV_DONTDUMP);
    return (void *)memory;
}

static struct table {
    void *start;
    size_t size;
} tables[8];
static size_t table_count;

void *reserve_table(size_t size)
{
    void *start = reserve(size);
    if (start && table_count < COUNT_OF(tables))
        tables[table_count++] = (struct table){start, size};
    return start;
}

void release_tables(void)
{
    for (; table_count > 0; table_count--)
        raw_syscall(SYS_munmap, tables[table_count - 1].start, tables[table_count - 1].size);
}

void *begin_before_huge_pages(void *memory, size_t size)
{
    char *huge = (char *)memory + IN_SMALL_PAGES;
    huge += -(uintptr_t)huge % HUGE_PAGE_SLACK;
    raw_syscall(SYS_madvise, huge, (char *)memory + size - huge, MADV_HUGEPAGE);
    return huge - IN_SMALL_PAGES;
}

void populate(void *start, size_t size)
{
    /* Kernels before 5.14 refuse it, at no harm. */
    enum { POPULATE_WRITE = 23 };
    size_t into_page = (uintptr_t)start % (4 * KIB);
    raw_syscall(SYS_madvise, (char *)start - into_page, size + into_page, POPULATE_WRITE);
}

bool is_readable(uint64_t address, size_t size)
{
    /* The kernel reads the set before it refuses the request. */
    return address && raw_syscall(SYS_rt_sigprocmask, -1, address, NULL, 8) != -EFAULT &&
           raw_syscall(SYS_rt_sigprocmask, -1, address + size - 8, NULL, 8) != -EFAULT;
}
