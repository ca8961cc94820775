/* Runs code that it has generated, and writes perf's map for it only at the end, as a JVM does. */
#include "spin.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
static const unsigned char code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3}; /* dec, jnz, ret */
#else
static const unsigned code[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0}; /* subs, b.ne, ret */
#endif

int main(void)
{
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
                      -1, 0),
         path[64];
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    for (double end = thread_seconds() + 0.3; thread_seconds() < end;)
        ((void (*)(long))page)(1000000);

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    if (map)
        fprintf(map, "%p 40 jit: replaced\n%p %zx jit: count down\n", page, page, sizeof code);
    printf("%d\n", getpid());
    return !map;
}
