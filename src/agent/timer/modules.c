/* Tells the recorder which files are mapped where. It reads /proc for a library that has just been
 * loaded, but cannot do so once the library or the process has gone. */
#include "agent/preload/preload.h"
#include "agent/timer/agent.h"
#include "base/raw_syscall.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#define LONGEST_RECORD (sizeof(struct message_module) + 2UL * PATH_MAX + 8)

struct listing {
    int64_t time;
    enum message_kind kind;
    struct message *message;
    int slot;
};

static _Atomic int64_t last_unload;
static _Atomic unsigned long long changes_listed;
static bool is_forked;

static size_t write_path(const struct dl_phdr_info *module, char *path)
{
    const char *name = module->dlpi_name;
    long length = 0;
    if (module->dlpi_addr && module->dlpi_addr == getauxval(AT_SYSINFO_EHDR)) {
        name = "[vdso]";
    } else if (!name[0]) {
        length = MAX(raw_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX), 0);
    } else if (name[0] != '/') {
        length = MAX(raw_syscall(SYS_getcwd, path, PATH_MAX), 1);
        path[length - 1] = '/';
    }
    size_t name_length = strnlen(name, PATH_MAX);
    memcpy(path + length, name, name_length);
    path[length + name_length] = '\0';
    return length + name_length;
}

static void send_part(struct listing *listing)
{
    if (listing->message)
        channel_send(channel, listing->slot);
    listing->message = NULL;
}

static struct message_module *make_room(struct listing *listing)
{
    if (listing->message && listing->message->size + LONGEST_RECORD > MESSAGE_CAPACITY)
        send_part(listing);
    if (!listing->message && (listing->message = message_begin(listing->kind, &listing->slot))) {
        listing->message->time = listing->time;
        listing->kind = MESSAGE_MORE_MODULES;
    }
    return listing->message ? (void *)(listing->message->bytes + listing->message->size) : NULL;
}

static int list_module(struct dl_phdr_info *module, size_t size UNUSED, void *context)
{
    struct listing *listing = context;
    const ElfW(Phdr) *segments = module->dlpi_phdr, *end = segments + module->dlpi_phnum;
    struct build_id build_id = {0};
    for (const ElfW(Phdr) *segment = segments; segment < end && !build_id.size; segment++)
        if (segment->p_type == PT_NOTE)
            build_id = build_id_in_notes((const uint8_t *)(module->dlpi_addr + segment->p_vaddr),
                                         segment->p_filesz);

    for (const ElfW(Phdr) *segment = segments; segment < end; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        struct message_module *record = make_room(listing);
        if (!record)
            return 1;
        record->start = module->dlpi_addr + segment->p_vaddr;
        record->size = segment->p_memsz;
        record->offset = segment->p_offset;
        record->build_id = build_id;
        record->record_size =
            (uint16_t)((sizeof *record + write_path(module, record->path) + 8) & ~7UL);
        listing->message->size += record->record_size;
    }
    return 0;
}

static int count_changes(struct dl_phdr_info *module, size_t size UNUSED, void *changes)
{
    *(unsigned long long *)changes = module->dlpi_adds + module->dlpi_subs;
    return 1;
}

/* Gives whether anything had changed. */
static bool list_if_changed(int64_t valid_from)
{
    unsigned long long changes = 0;
    if (channel)
        dl_iterate_phdr(count_changes, &changes);
    if (atomic_exchange(&changes_listed, changes) == changes)
        return false;
    struct listing listing = {.time = valid_from, .kind = MESSAGE_MODULES};
    dl_iterate_phdr(list_module, &listing);
    send_part(&listing);
    return true;
}

void modules_start(void)
{
    last_unload = agent_now();
    list_if_changed(last_unload);
}

void modules_forked(void)
{
    last_unload = agent_now();
    is_forked = true;
}

/* Since the last unloading the list has only grown, so it holds for all of that time. */
static void list_additions(void)
{
    list_if_changed(++last_unload);
}

EXPORT int dlclose(void *handle)
{
    static __typeof__(&dlclose) next;
    preload_start();
    next = next ?: NEXT(dlclose);
    list_additions();
    int result = next(handle);
    int64_t now = agent_now();
    if (list_if_changed(now))
        last_unload = now;
    return result;
}

__attribute__((destructor)) static void list_at_exit(void)
{
    /* In a forked child, the loader's lock may belong to a thread that was left behind. */
    if (!is_forked)
        list_additions();
}
