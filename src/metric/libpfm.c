/* libpfm4's event names. Its tables are megabytes, so it is loaded only for a name that nothing
 * else knows. */
#include "metric/event_code.h"

#include <dlfcn.h>
#include <linux/perf_event.h>
#include <pthread.h>

/* From perfmon/pfmlib_perf_event.h, which the build thus does not need. */
struct pfm_encoding {
    struct perf_event_attr *attr;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};
enum { PFM_KERNEL_AND_USER = 0x1 | 0x8, PFM_OS_PERF_EVENT = 1 };

static int (*get_encoding)(const char *name, int modes, int system, struct pfm_encoding *encoding);

static void load(void)
{
    void *library = dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);
    int (*initialize)(void) = library ? dlsym(library, "pfm_initialize") : NULL;
    if (initialize && initialize() == 0)
        get_encoding = dlsym(library, "pfm_get_os_event_encoding");
}

bool libpfm_encode(const char *name, struct event_code *code)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    struct perf_event_attr attr = {.size = sizeof attr};
    struct pfm_encoding encoding = {.attr = &attr, .size = sizeof encoding};
    if (!get_encoding || get_encoding(name, PFM_KERNEL_AND_USER, PFM_OS_PERF_EVENT, &encoding) != 0)
        return false;
    *code = (struct event_code){
        .type = attr.type,
        .config = {attr.config, attr.config1, attr.config2},
        .exclude_user = attr.exclude_user,
        .exclude_kernel = attr.exclude_kernel,
    };
    return true;
}
