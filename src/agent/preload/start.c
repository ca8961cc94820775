#include "agent/preload/preload.h"

#include "base/raw_syscall.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct preload_paths preload_paths;

char **environment_find(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (char **)environment;
    return NULL;
}

static void remove_entry(char **entry)
{
    for (; *entry; entry++)
        entry[0] = entry[1];
    /* Some programs look for the auxiliary vector right behind the first environment, which is on
     * the stack. Two freed words there make an entry that they skip. */
    if ((void *)entry > __builtin_frame_address(0) && !entry[1])
        entry[0] = (char *)AT_IGNORE;
}

/* Undoes the appending of ":library", or the creation of the variable. */
static void leave_preload_list(const char *library)
{
    char **entry = environment_find(environ, "LD_PRELOAD");
    char *list = entry ? strchr(*entry, '=') + 1 : NULL;
    char *own = list ? strstr(list, library) : NULL;
    /* Another agent's path may start with ours. */
    while (own && own[strlen(library)] && own[strlen(library)] != ':')
        own = strstr(own + 1, library);
    if (!own)
        return;
    char *rest = own + strlen(library);
    if (own == list && !*rest)
        remove_entry(entry);
    else if (own == list)
        memmove(own, rest + 1, strlen(rest + 1) + 1);
    else
        memmove(own - 1, rest, strlen(rest) + 1);
}

static bool keep_path(char kept[PATH_MAX], const char *path)
{
    return memccpy(kept, path, '\0', PATH_MAX - 1);
}

__attribute__((constructor)) void preload_start(void)
{
    static bool started;
    if (started)
        return;
    started = true;
    exec_wrappers_start();

    Dl_info self;
    char **variable = environment_find(environ, agent_variable);
    if (!variable || !dladdr(&started, &self) ||
        !keep_path(preload_paths.library, self.dli_fname) ||
        !keep_path(preload_paths.memory, strchr(*variable, '=') + 1))
        return;
    remove_entry(variable);
    leave_preload_list(preload_paths.library);
    agent_start(preload_paths.memory);
}

/* Without this, a program built with ASan refuses to start behind a preloaded library. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
