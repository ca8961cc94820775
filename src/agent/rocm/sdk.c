#include "agent/rocm/sdk.h"

#include <dlfcn.h>

const char *sdk_load(struct sdk *sdk, const void *address)
{
    Dl_info caller;
    void *library =
        dladdr(address, &caller) ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    *(void **)&sdk->create_counter_config = dlsym(library, "rocprofiler_create_profile_config");
    const char *missing = NULL;
#define LOAD(name, ...)                                                                            \
    *(void **)&sdk->name = dlsym(library, "rocprofiler_" #name) ?: (void *)sdk->name;              \
    missing = sdk->name ? missing : "rocprofiler_" #name;
    SDK_FUNCTIONS(LOAD)
    /* The job must not find our failed look-up. */
    dlerror();
    return missing;
}
