#include "source/code/module.h"

#include "base/file.h"
#include "base/hash.h"

#include <string.h>
#include <unistd.h>

#define FILE_MEMORY_LIMIT (5 * MIB)
#define VDSO "[vdso]"
#define DELETED_MARK " (deleted)"

static uint64_t key_of_content(const struct stat *file)
{
    int64_t parts[] = {(int64_t)file->st_dev, (int64_t)file->st_ino, file->st_size,
                       modified_ns(file)};
    return hash_bytes(0, parts, sizeof parts);
}

static struct module *add(struct modules *modules, const char *path, Rec__Module__Kind kind,
                          struct binary *binary)
{
    struct module *module = *ARRAY_PUSH(modules->all, NEW(struct module));
    module->path = xstrdup(path);
    module->kind = binary && binary_is_program(binary) ? REC__MODULE__KIND__PROGRAM : kind;
    module->binary = binary;
    if (binary) {
        module->build_id = binary->build_id;
        module->file = binary->file;
    }
    return module;
}

struct module *modules_special(struct modules *modules, const char *name, Rec__Module__Kind kind)
{
    uint64_t key = hash_string(1, name);
    struct module *module = map_get_pointer(&modules->by_key, key);
    if (!module) {
        module = add(modules, name, kind, equals(name, VDSO) ? binary_open_vdso() : NULL);
        map_put_pointer(&modules->by_key, key, module);
    }
    return module;
}

static struct binary *open_matching(const char *path, const struct mapped_file *file)
{
    struct binary *binary = binary_open(path);
    if (binary && (file->build_id.size ? build_id_equal(&file->build_id, &binary->build_id)
                                       : !file->inode || file->inode == binary->file.st_ino))
        return binary;
    binary_close(binary);
    return NULL;
}

/* The process may be in a container, or its file may have been replaced since it was mapped. */
static struct binary *open_mapped(pid_t pid, const char *path, const struct mapped_file *file)
{
    AUTO_FREE char *in_root = xasprintf("/proc/%d/root%s", pid, path);
    AUTO_FREE char *program = xasprintf("/proc/%d/exe", pid);
    struct binary *binary = open_matching(path, file) ?: open_matching(in_root, file);
    return binary ?: file->build_id.size || file->inode ? open_matching(program, file) : NULL;
}

static struct module *open_module(struct modules *modules, pid_t pid,
                                  const struct mapped_file *file)
{
    size_t mark = ends_with(file->path, DELETED_MARK) ? strlen(DELETED_MARK) : 0;
    AUTO_FREE char *path = xstrndup(file->path, strlen(file->path) - mark);
    struct binary *binary = open_mapped(pid, path, file);
    if (!binary) {
        struct module *unreadable = add(modules, path, REC__MODULE__KIND__LIBRARY, NULL);
        unreadable->build_id = file->build_id;
        return unreadable;
    }
    struct module *module = map_get_pointer(&modules->by_key, key_of_content(&binary->file));
    if (module) {
        binary_close(binary);
        return module;
    }
    /* The kernel reports real paths, and the agent those that the loader was given. */
    AUTO_FREE char *real = file->inode ? NULL : realpath(path, NULL);
    module = add(modules, real ?: path, REC__MODULE__KIND__LIBRARY, binary);
    map_put_pointer(&modules->by_key, key_of_content(&binary->file), module);
    return module;
}

struct module *modules_find(struct modules *modules, pid_t pid, const struct mapped_file *file)
{
    if (equals(file->path, VDSO))
        return modules_special(modules, VDSO, REC__MODULE__KIND__LIBRARY);
    if (file->path[0] != '/' || starts_with(file->path, "//") ||
        starts_with(file->path, "/memfd:") || starts_with(file->path, "/dev/zero"))
        return modules_special(modules, GENERATED_CODE, REC__MODULE__KIND__ANONYMOUS);

    /* Without a build id, only the file itself can tell whether it has been rebuilt. */
    struct stat now;
    uint64_t version = file->build_id.size
                           ? hash_bytes(0, file->build_id.bytes, file->build_id.size)
                       : stat(file->path, &now) == 0 ? key_of_content(&now)
                                                     : 0;
    uint64_t key = hash_string(version + file->inode, file->path);
    struct module *module = map_get_pointer(&modules->by_key, key);
    if (!module) {
        module = open_module(modules, pid, file);
        map_put_pointer(&modules->by_key, key, module);
    }
    module->in_use = true;
    return module;
}

void module_let_go(struct module *module)
{
    symbols_free(TAKE(module->symbols));
    if (module->unwind_table)
        dwarf_cfi_end(TAKE(module->unwind_table));
    binary_close(TAKE(module->binary));
    module->checked_round = 0;
}

bool module_still_at_path(const struct module *module)
{
    struct stat now;
    return stat(module->path, &now) == 0 && same_file_content(&now, &module->file);
}

bool module_prepare(struct module *module, uint64_t round)
{
    if (module->checked_round != round) {
        if (module->binary && binary_overwritten(module->binary))
            module_let_go(module);
        if (!module->binary && (module->build_id.size || module_still_at_path(module)))
            module->binary =
                open_matching(module->path, &(struct mapped_file){.build_id = module->build_id});
        module->checked_round = round;
    }
    if (module->binary && !module->symbols) {
        module->file = module->binary->file;
        module->symbols = symbols_load(module->binary);
        module->unwind_table = dwarf_getcfi_elf(module->binary->elf);
    }
    module->touched = true;
    return module->binary;
}

enum line_source module_line_source(struct module *module, uint64_t round)
{
    if (module->line_source == LINES_UNKNOWN)
        module->line_source = !module_prepare(module, round)             ? LINES_NOWHERE
                              : source_lines_in(module->binary)          ? LINES_IN_BINARY
                              : symbols_have_debug_file(module->symbols) ? LINES_IN_DEBUG_FILE
                                                                         : LINES_NOWHERE;
    return module->line_source;
}

static int64_t resident_file_pages(void)
{
    AUTO_TEXT struct text sizes = {0};
    if (!process_read(&sizes, "/proc/self/statm"))
        return 0;
    char *at = sizes.bytes;
    int64_t pages = 0;
    for (int field = 0; field < 3; field++)
        pages = strtoll(at, &at, 10);
    return pages;
}

void modules_trim(struct modules *modules)
{
    if ((resident_file_pages() - modules->file_pages_after_trim) * getpagesize() <
        (int64_t)FILE_MEMORY_LIMIT)
        return;
    ARRAY_FOR_EACH(item, modules->all) {
        struct module *module = *item;
        if (module->touched && module->symbols) {
            binary_trim(module->binary);
            symbols_trim(module->symbols);
        }
        module->touched = false;
    }
    modules->file_pages_after_trim = resident_file_pages();
}

static void module_free(struct module *module)
{
    module_let_go(module);
    map_free(&module->functions);
    map_free(&module->functions_by_entry);
    map_free(&module->locations);
    map_free(&module->line_locations);
    ARRAY_FREE(module->unresolved);
    free(module->path);
    free(module);
}

void modules_remove(struct modules *modules, size_t index)
{
    ARRAY(uint64_t) keys = {0};
    MAP_FOR_EACH(entry, &modules->by_key)
        if (entry->value == (uintptr_t)modules->all.items[index])
            ARRAY_PUSH(keys, entry->key);
    ARRAY_FOR_EACH(key, keys)
        map_put(&modules->by_key, *key, 0);
    ARRAY_FREE(keys);
    module_free(modules->all.items[index]);
    ARRAY_REMOVE_UNORDERED(modules->all, index);
}

void modules_free(struct modules *modules)
{
    ARRAY_FOR_EACH(module, modules->all)
        module_free(*module);
    ARRAY_FREE(modules->all);
    map_free(&modules->by_key);
}
