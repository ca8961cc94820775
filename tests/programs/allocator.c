/* A job's own allocator, to be preloaded. It never frees, and aborts if a signal re-enters it. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define HEADER 16

static _Alignas(HEADER) char arena[256 << 20];
static _Atomic size_t used;
static __thread __attribute__((tls_model("initial-exec"))) volatile int inside;

static void *allocate(size_t size)
{
    if (inside++)
        abort();
    size_t rounded = (size + 2UL * HEADER - 1) / HEADER * HEADER,
           end = atomic_fetch_add(&used, rounded) + rounded;
    if (end > sizeof arena)
        abort();
    memcpy(arena + end - rounded, &size, sizeof size);
    inside--;
    return arena + end - rounded + HEADER;
}

void *malloc(size_t size)
{
    return allocate(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return allocate(nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
    size_t old = 0;
    void *moved = allocate(size);
    if (ptr) {
        memcpy(&old, (char *)ptr - HEADER, sizeof old);
        memcpy(moved, ptr, old < size ? old : size);
    }
    return moved;
}

void free(void *ptr)
{
    (void)ptr;
}
