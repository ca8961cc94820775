#include "channel/preloadable.h"

#include "base/raw_syscall.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __x86_64__
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif
#define INTERPRETER_DEPTH 4

union file_start {
    Elf64_Ehdr elf;
    char script[256];
};

static bool is_runnable(int folder, const char *path, struct stat *file)
{
    return raw_syscall(SYS_newfstatat, folder, path, file, 0) == 0 && S_ISREG(file->st_mode) &&
           raw_syscall(SYS_faccessat, folder, path, X_OK) == 0;
}

static enum preload_obstacle elf_obstacle(long file, const Elf64_Ehdr *header)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OWN_MACHINE)
        return OBSTACLE_FOREIGN;
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment = {0};
        char loader[256] = "";
        raw_syscall(SYS_pread64, file, &segment, sizeof segment,
                    header->e_phoff + i * sizeof segment);
        if (segment.p_type != PT_INTERP)
            continue;
        raw_syscall(SYS_pread64, file, loader, sizeof loader - 1, segment.p_offset);
        return strstr(loader, "ld-musl") ? OBSTACLE_FOREIGN : OBSTACLE_NONE;
    }
    return OBSTACLE_STATIC;
}

static enum preload_obstacle find_obstacle(int folder, const char *path, int depth)
{
    struct stat status = {0};
    if (depth > INTERPRETER_DEPTH || !is_runnable(folder, path, &status))
        return OBSTACLE_NO_PROGRAM;
    if ((status.st_mode & S_ISUID && status.st_uid != raw_syscall(SYS_getuid)) ||
        (status.st_mode & S_ISGID && status.st_gid != raw_syscall(SYS_getgid)))
        return OBSTACLE_SETUID;
    long file = raw_syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return OBSTACLE_UNREADABLE;

    union file_start start = {.script = ""};
    raw_syscall(SYS_read, file, &start, sizeof start - 1);
    bool is_elf = memcmp(start.elf.e_ident, ELFMAG, SELFMAG) == 0;
    enum preload_obstacle obstacle = is_elf ? elf_obstacle(file, &start.elf) : OBSTACLE_NONE;
    raw_syscall(SYS_close, file);
    if (start.script[0] != '#' || start.script[1] != '!')
        return obstacle;
    char *interpreter = start.script + 2 + strspn(start.script + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return find_obstacle(AT_FDCWD, interpreter, depth + 1);
}

enum preload_obstacle preload_obstacle(int folder, const char *path)
{
    return find_obstacle(folder, path, 0);
}

const char *preload_obstacle_text(enum preload_obstacle obstacle)
{
    static const char *const texts[] = {
        [OBSTACLE_NONE] = "can be entered",
        [OBSTACLE_NO_PROGRAM] = "cannot be run",
        [OBSTACLE_SETUID] = "is setuid or setgid",
        [OBSTACLE_STATIC] = "is statically linked",
        [OBSTACLE_FOREIGN] = "is built for another architecture or C library",
        [OBSTACLE_UNREADABLE] = "cannot be read",
    };
    return texts[obstacle];
}

bool find_program(const char *name, const char *search_path, char found[PATH_MAX])
{
    size_t name_size = strlen(name) + 1;
    const char *folder = strchr(name, '/') ? "" : search_path ?: "/bin:/usr/bin";
    for (;; folder++) {
        struct stat status = {0};
        size_t length = strcspn(folder, ":");
        if (length + 1 + name_size <= PATH_MAX) {
            memcpy(found, folder, length);
            found[length] = '/';
            memcpy(found + length + (length > 0), name, name_size);
            if (is_runnable(AT_FDCWD, found, &status))
                return true;
        }
        folder += length;
        if (!*folder)
            return false;
    }
}
