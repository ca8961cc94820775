#include "agent/cuda/tripwire.h"

#include "base/macros.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* None of the functions has more than four arguments, and all are pointers. */
typedef int entry_point(void *, void *, void *, void *);

struct __attribute__((packed)) jump {
    uint8_t code[8];
    entry_point *target;
};

#ifdef __x86_64__
/* jmp *2(%rip); ud2 */
static const struct jump far_jump = {{0xff, 0x25, 2, 0, 0, 0, 0x0f, 0x0b}, NULL};
#else
/* ldr x16, .+8; br x16 */
static const struct jump far_jump = {{0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6}, NULL};
#endif

static entry_point tripped_0, tripped_1, tripped_2;

static struct wire {
    const char *name;
    entry_point *handler, *function;
    struct jump original;
} wires[] = {
    {.name = "cuptiSubscribe", tripped_0},
    {.name = "cuptiSubscribe_v2", tripped_1},
    {.name = "cuptiActivityRegisterCallbacks", tripped_2},
};

static void (*on_trip)(void);
static pthread_once_t once = PTHREAD_ONCE_INIT;

/* The pages stay executable, since other threads may be running in them. */
static bool overwrite(entry_point *function, const struct jump *bytes)
{
    char *start = (char *)function, *end = start + sizeof *bytes;
    char *page = start - (uintptr_t)start % getpagesize();
    if (mprotect(page, end - page, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
        return false;
    memcpy(start, bytes, sizeof *bytes);
    __builtin___clear_cache(start, end);
    mprotect(page, end - page, PROT_READ | PROT_EXEC);
    return true;
}

static void trip(void)
{
    for (size_t i = 0; i < COUNT_OF(wires); i++)
        if (wires[i].function)
            overwrite(wires[i].function, &wires[i].original);
    on_trip();
}

#define HANDLER(index)                                                                             \
    static int tripped_##index(void *a, void *b, void *c, void *d)                                 \
    {                                                                                              \
        pthread_once(&once, trip);                                                                 \
        return wires[index].function(a, b, c, d);                                                  \
    }
HANDLER(0)
HANDLER(1)
HANDLER(2)

static bool has_room_for_jump(void *function)
{
    Dl_info library;
    const ElfW(Sym) *symbol = NULL;
    return function && dladdr1(function, &library, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_size >= sizeof(struct jump);
}

void tripwire_arm(void *cupti, void (*step_back)(void))
{
    on_trip = step_back;
    for (struct wire *wire = wires; wire < wires + COUNT_OF(wires); wire++) {
        void *function = dlsym(cupti, wire->name);
        if (!has_room_for_jump(function))
            continue;
        struct jump jump = far_jump;
        jump.target = wire->handler;
        memcpy(&wire->original, function, sizeof wire->original);
        wire->function = function;
        if (!overwrite(function, &jump))
            wire->function = NULL;
    }
    dlerror();
}
