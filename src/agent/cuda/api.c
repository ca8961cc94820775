#include "agent/cuda/api.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

struct cuda_api api;

struct search {
    const char *prefix;
    char path[PATH_MAX];
};

static int match_library(struct dl_phdr_info *library, size_t size UNUSED, void *context)
{
    struct search *search = context;
    const char *name = strrchr(library->dlpi_name, '/');
    if (!name || strncmp(name + 1, search->prefix, strlen(search->prefix)) != 0)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

static void *open_in(const char *folder, int major)
{
    static const char *const places[] = {"", "lib64/", "../extras/CUPTI/lib64/",
                                         "extras/CUPTI/lib64/", "../../cuda_cupti/lib/"};
    void *library = NULL;
    for (size_t i = 0; folder && !library && i < COUNT_OF(places); i++) {
        AUTO_FREE char *path = xasprintf("%s/%slibcupti.so.%d", folder, places[i], major);
        library = dlopen(path, RTLD_LAZY);
    }
    return library;
}

static void *open_cupti(void)
{
    struct search loaded = {.prefix = "libcupti.so"}, runtime = {.prefix = "libcudart.so"};
    if (dl_iterate_phdr(match_library, &loaded))
        return dlopen(loaded.path, RTLD_LAZY | RTLD_NOLOAD);
    bool has_runtime = dl_iterate_phdr(match_library, &runtime);
    if (has_runtime)
        *strrchr(runtime.path, '/') = '\0';
    void *library = NULL;
    /* The structures that we use are the same in these releases. */
    for (int major = CUDA_VERSION / 1000; !library && major >= 12; major--) {
        AUTO_FREE char *name = xasprintf("libcupti.so.%d", major);
        library = open_in(has_runtime ? runtime.path : NULL, major) ?: dlopen(name, RTLD_LAZY);
        library = library ?: open_in(getenv("CUDA_HOME"), major) ?: open_in(CUDA_FOLDER, major);
    }
    return library;
}

static int not_implemented(void)
{
    return CUPTI_ERROR_API_NOT_IMPLEMENTED;
}

int api_load(struct error *error)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    api.cupti = driver ? open_cupti() : NULL;
    if (api.cupti) {
#define FIND(library, name) api.name = dlsym(library, #name) ?: (void *)not_implemented;
#define FIND_IN_DRIVER(name) FIND(driver, name)
#define FIND_IN_CUPTI(name) FIND(api.cupti, name)
        DRIVER_FUNCTIONS(FIND_IN_DRIVER)
        CUPTI_FUNCTIONS(FIND_IN_CUPTI)
    }
    /* The job must not find our failures there. */
    dlerror();
    return api.cupti ? 0 : error_set(error, ENOENT, "libcupti.so.%d", CUDA_VERSION / 1000);
}

const char *api_result_text(CUptiResult result)
{
    const char *text = NULL;
    api.cuptiGetResultString(result, &text);
    return text ?: "an unknown error";
}
