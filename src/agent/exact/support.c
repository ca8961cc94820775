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

typedef uint64_t __attribute__((may_alias, aligned(1))) word;
/* From here the processor's own string instructions are faster than a loop. */
#define LONG_STRING 256

void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
    char *to = dest;
    const char *from = src;
    if (n >= LONG_STRING)
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory");
    for (; n >= sizeof(word); n -= sizeof(word), to += sizeof(word), from += sizeof(word))
        *(word *)to = *(const word *)from;
    while (n--)
        *to++ = *from++;
    return dest;
}

void *memmove(void *dest, const void *src, size_t n)
{
    char *to = dest;
    const char *from = src;
    for (size_t i = 0; i < n; i++) {
        size_t at = to < from ? i : n - 1 - i;
        to[at] = from[at];
    }
    return dest;
}

void *memset(void *s, int c, size_t n)
{
    char *to = s;
    if (n >= 4 * LONG_STRING)
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(n) : "a"(c) : "memory");
    for (; n >= sizeof(word); n -= sizeof(word), to += sizeof(word))
        *(word *)to = (uint8_t)c * UINT64_C(0x0101010101010101);
    while (n--)
        *to++ = (char)c;
    return s;
}

size_t strlen(const char *s)
{
    size_t length = 0;
    while (s[length])
        length++;
    return length;
}

int strncmp(const char *s1, const char *s2, size_t n)
{
    for (; n && *s1 && *s1 == *s2; n--, s1++)
        s2++;
    return n ? (uint8_t)*s1 - (uint8_t)*s2 : 0;
}
