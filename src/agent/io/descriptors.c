/* Which file each descriptor is. The kernel is asked on first use, so it does not matter how the
 * descriptor came about, as long as we hear of its end. */
#include "agent/io/io.h"
#include "agent/preload/preload.h"
#include "base/hash.h"
#include "base/pseudo_device.h"
#include "base/raw_syscall.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

/* Untouched pages of it cost nothing. */
#define DESCRIPTOR_LIMIT (1 << 20)
/* Small, because a thread's stack may be. A longer path is counted under its start. */
#define PATH_ROOM 1024
#define DELETED_MARK " (deleted)"

static uint16_t files[DESCRIPTOR_LIMIT];
static _Atomic unsigned highest;

_Static_assert(FILES_ENTRY_LIMIT <= UINT16_MAX, "a file's number must fit");

/* Gives the length, or a negative number. */
static long path_of(int descriptor, char path[PATH_ROOM])
{
    char link[] = "/proc/thread-self/fd/0000000000";
    write_decimal(strchr(link, '0'), descriptor);
    long length = raw_syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_ROOM - 2);
    long mark = sizeof DELETED_MARK - 1;
    if (length > mark && strncmp(path + length - mark, DELETED_MARK, mark) == 0)
        length -= mark;
    path[MAX(length, 0)] = '\0';
    return length;
}

static uint32_t stream_hash(const char *path)
{
    return (uint32_t)hash_string(0, path) | 1;
}

void descriptors_start(void)
{
    char path[PATH_ROOM];
    for (int stream = 0; stream <= 2; stream++)
        if (!table->streams[stream])
            table->streams[stream] = path_of(stream, path) > 0 ? stream_hash(path) : 2;
}

/* NULL for a file, and for a pipe or terminal of the job's own making. */
static const char *stream_name(int descriptor, const char *path)
{
    static const char *const names[] = {"stdin", "stdout", "stderr"};
    if (descriptor > 2 || (path[0] == '/' && !is_pseudo_device(path)))
        return NULL;
    uint32_t hash = stream_hash(path);
    return table->streams[descriptor] == hash                     ? names[descriptor]
           : descriptor && table->streams[3 - descriptor] == hash ? names[3 - descriptor]
                                                                  : NULL;
}

static uint32_t look_up(int descriptor, bool written)
{
    char path[PATH_ROOM];
    long length = path_of(descriptor, path);
    if (length <= 0)
        return 0;
    const char *stream = stream_name(descriptor, path);
    if (stream)
        length = stpcpy(path, stream) - path;
    else if (strstr(path, "[io_uring]"))
        table->saw_async_io = true;
    else if (path[0] != '/' && strncmp(path, "anon_inode:", 11) != 0)
        length = (long)strcspn(path, ":") + 1; /* all pipes are one, and all sockets */
    return file_named(path, length, written ? USE_WRITE : USE_READ);
}

static uint32_t remember(int descriptor, uint32_t file)
{
    /* The child of a vfork has our memory, but descriptors of its own. */
    if (descriptor >= DESCRIPTOR_LIMIT || !is_own_process())
        return file;
    for (unsigned known = highest; known < (unsigned)descriptor;)
        atomic_compare_exchange_weak(&highest, &known, descriptor);
    files[descriptor] = (uint16_t)file;
    return file;
}

uint32_t file_of(int descriptor, bool written)
{
    if (!table || descriptor < 0)
        return 0;
    uint32_t file = descriptor < DESCRIPTOR_LIMIT ? files[descriptor] : 0;
    return file ?: remember(descriptor, look_up(descriptor, written));
}

uint32_t file_opened(int descriptor, int flags)
{
    return table && descriptor >= 0
               ? remember(descriptor, look_up(descriptor, (flags & O_ACCMODE) != O_RDONLY))
               : 0;
}

/* By the letter, without following links: asking the kernel would cost more than the stat. */
uint32_t file_at(int folder, const char *path)
{
    if (!table || !path || !*path)
        return file_of(folder, false);
    char whole[PATH_ROOM];
    long length = 0;
    if (path[0] != '/' && folder == AT_FDCWD) {
        length = raw_syscall(SYS_getcwd, whole, PATH_ROOM - 2) - 1;
    } else if (path[0] != '/') {
        uint32_t parent = file_of(folder, false);
        length = parent ? stpcpy(whole, file_name(parent)) - whole : 0;
        /* A folder that found no room stands for what is in it too. */
        if (length <= 0 || whole[length - 1] == '*')
            return parent;
    }
    if (length < 0)
        return 0;
    length -= length == 1;
    for (size_t part; (path += strspn(path, "/"), part = strcspn(path, "/")); path += part) {
        if (part == 2 && path[0] == '.' && path[1] == '.') {
            while (length > 0 && whole[--length] != '/') {
            }
        } else if ((part > 1 || path[0] != '.') && length + 1 + part < PATH_ROOM - 2) {
            whole[length++] = '/';
            memcpy(whole + length, path, part);
            length += (long)part;
        }
    }
    if (!length)
        whole[length++] = '/';
    whole[length] = '\0';
    return file_named(whole, length, USE_STAT);
}

void forget_descriptors(unsigned first, unsigned last)
{
    for (unsigned descriptor = first, end = MIN(last, highest); descriptor <= end; descriptor++)
        if (files[descriptor])
            files[descriptor] = 0;
}
