/* Every wrapper takes six words and passes on six, which on both of our architectures stands for
 * any list of integers and pointers. So one macro serves all spellings of a call. */
#include "agent/io/io.h"
#include "agent/preload/preload.h"
#include "base/raw_syscall.h"

#include <aio.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#ifdef SYS_dup2
#define SYS_DUP2 SYS_dup2
#else
#define SYS_DUP2 SYS_dup3
#endif

typedef long any_function(long, ...);

struct wrapped {
    any_function *next;
    const char *name;
};

extern struct wrapped __start_wrapped[], __stop_wrapped[];

static long missing(long unused UNUSED, ...)
{
    errno = ENOSYS;
    return -1;
}

/* The old __xstat functions now exist only under their old versions. */
static any_function *look_up(struct wrapped *wrapped)
{
    static const char *const versions[] = {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17"};
    int saved = errno;
    void *found = dlsym(RTLD_NEXT, wrapped->name);
    for (size_t i = 0; !found && i < COUNT_OF(versions); i++)
        found = dlvsym(RTLD_NEXT, wrapped->name, versions[i]);
    if (!found)
        dlerror();
    errno = saved;
    return wrapped->next = found ? (any_function *)found : missing;
}

/* Now, since dlsym() takes the loader's lock and clears the job's dlerror(). */
void wrappers_start(void)
{
    for (struct wrapped *wrapped = __start_wrapped; wrapped < __stop_wrapped; wrapped++)
        look_up(wrapped);
}

#define WRAPPER(name)                                                                              \
    static struct wrapped next_##name                                                              \
        __attribute__((section("wrapped"), used, aligned(8))) = {NULL, #name};                     \
    EXPORT long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name);        \
    long wrap_##name(long a, long b, long c, long d, long e, long f)
#define CALL_NEXT(name) (next_##name.next ?: look_up(&next_##name))(a, b, c, d, e, f)

/* Runs `count` after the call, with its `result` and `ticks`. */
#define TIMED(name, count)                                                                         \
    WRAPPER(name)                                                                                  \
    {                                                                                              \
        uint64_t start = ticks_now();                                                              \
        long result = CALL_NEXT(name);                                                             \
        uint64_t ticks = ticks_since(start);                                                       \
        count;                                                                                     \
        return result;                                                                             \
    }

#define READER(name) TIMED(name, count_transfer((int)a, COUNT_READ_BYTES, result, ticks))
#define WRITER(name) TIMED(name, count_transfer((int)a, COUNT_WRITE_BYTES, result, ticks))
#define COPIER(name, from, to)                                                                     \
    TIMED(name, (count_transfer((int)(from), COUNT_READ_BYTES, result, ticks / 2),                 \
                 count_transfer((int)(to), COUNT_WRITE_BYTES, result, ticks / 2)))
#define OPENER(name, flags)                                                                        \
    TIMED(name, count_operation(file_opened((int)result, (int)(flags)), COUNT_OPENS, ticks))
#define STREAM_OPENER(name, mode) TIMED(name, count_stream_open((FILE *)result, mode, ticks))
#define ON_DESCRIPTOR(name, kind)                                                                  \
    TIMED(name, count_operation(result == -1 || ((kind) != COUNT_SEEKS && (int)result < 0)         \
                                    ? 0                                                            \
                                    : file_of((int)a, false),                                      \
                                kind, ticks))
#define STATTER(name, folder, path)                                                                \
    TIMED(name,                                                                                    \
          count_operation((int)result < 0 ? 0 : file_at((int)(folder), (const char *)(path)),      \
                          COUNT_STATS, ticks))
#define CLOSER(name, first, last)                                                                  \
    WRAPPER(name)                                                                                  \
    {                                                                                              \
        forget_descriptors((unsigned)(first), (unsigned)(last));                                   \
        return CALL_NEXT(name);                                                                    \
    }
#define REPLACER(name) TIMED(name, ((void)ticks, forget_descriptors((unsigned)b, (unsigned)b)))

static void count_stream_open(const FILE *stream, const char *mode, uint64_t ticks)
{
    if (stream)
        count_operation(
            file_opened(stream->_fileno, mode[0] == 'r' && mode[1] != '+' ? O_RDONLY : O_RDWR),
            COUNT_OPENS, ticks);
}

/* clang-format off */
READER(read) READER(__read_chk) READER(readv)
READER(pread) READER(pread64) READER(__pread_chk) READER(__pread64_chk)
READER(preadv) READER(preadv64) READER(preadv2) READER(preadv64v2)
WRITER(write) WRITER(writev) WRITER(pwrite) WRITER(pwrite64)
WRITER(pwritev) WRITER(pwritev64) WRITER(pwritev2) WRITER(pwritev64v2)
COPIER(sendfile, b, a) COPIER(sendfile64, b, a) COPIER(copy_file_range, a, c) COPIER(splice, a, c)

OPENER(open, b) OPENER(open64, b) OPENER(__open_2, b) OPENER(__open64_2, b)
OPENER(openat, c) OPENER(openat64, c) OPENER(__openat_2, c) OPENER(__openat64_2, c)
OPENER(creat, O_WRONLY) OPENER(creat64, O_WRONLY)
OPENER(mkstemp, O_RDWR) OPENER(mkstemp64, O_RDWR) OPENER(mkostemp, O_RDWR) OPENER(mkostemp64, O_RDWR)
STREAM_OPENER(fopen, (char *)b) STREAM_OPENER(fopen64, (char *)b)
STREAM_OPENER(freopen, (char *)b) STREAM_OPENER(freopen64, (char *)b)
STREAM_OPENER(tmpfile, "w") STREAM_OPENER(tmpfile64, "w")

ON_DESCRIPTOR(lseek, COUNT_SEEKS) ON_DESCRIPTOR(lseek64, COUNT_SEEKS)
ON_DESCRIPTOR(fsync, COUNT_SYNCS) ON_DESCRIPTOR(fdatasync, COUNT_SYNCS)
ON_DESCRIPTOR(sync_file_range, COUNT_SYNCS)

STATTER(stat, AT_FDCWD, a) STATTER(stat64, AT_FDCWD, a)
STATTER(lstat, AT_FDCWD, a) STATTER(lstat64, AT_FDCWD, a)
STATTER(fstat, a, 0) STATTER(fstat64, a, 0)
STATTER(fstatat, a, b) STATTER(fstatat64, a, b) STATTER(statx, a, b)
STATTER(__xstat, AT_FDCWD, b) STATTER(__xstat64, AT_FDCWD, b)
STATTER(__lxstat, AT_FDCWD, b) STATTER(__lxstat64, AT_FDCWD, b)
STATTER(__fxstat, b, 0) STATTER(__fxstat64, b, 0) STATTER(__fxstatat, b, c) STATTER(__fxstatat64, b, c)

CLOSER(close, a, a) CLOSER(close_range, a, b) CLOSER(closefrom, a, ~0U)
CLOSER(closedir, a ? dirfd((DIR *)a) : -1, a ? dirfd((DIR *)a) : -1)
CLOSER(fclose, ((FILE *)a)->_fileno, ((FILE *)a)->_fileno)
CLOSER(pclose, ((FILE *)a)->_fileno, ((FILE *)a)->_fileno)
REPLACER(dup2) REPLACER(dup3)
    /* clang-format on */

    /* The C library's own threads did the transfer, out of our sight. */
    static void count_finished_request(const struct aiocb *request, long bytes)
{
    if (request->aio_lio_opcode % 128 == LIO_READ || request->aio_lio_opcode % 128 == LIO_WRITE)
        count_transfer(request->aio_fildes,
                       request->aio_lio_opcode % 128 == LIO_READ ? COUNT_READ_BYTES
                                                                 : COUNT_WRITE_BYTES,
                       bytes, 0);
}

TIMED(aio_return, ((void)ticks, count_finished_request((struct aiocb *)a, result)))
TIMED(aio_return64, ((void)ticks, count_finished_request((struct aiocb *)a, result)))

static long mapped(long result, long size, long flags, long descriptor)
{
    uint32_t file = result == -1 || flags & MAP_ANONYMOUS ? 0 : file_of((int)descriptor, false);
    if (file)
        add_count(&counts_of(file)[COUNT_MAPPED_BYTES], size);
    return result;
}

static long with_errno(long result)
{
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

/* An allocator calls these while it starts, when dlsym() might call it back. */
#define MAPPER(name)                                                                               \
    WRAPPER(name)                                                                                  \
    {                                                                                              \
        return mapped(next_##name.next                                                             \
                          ? CALL_NEXT(name)                                                        \
                          : with_errno(raw_syscall(SYS_mmap, a, b, (int)c, (int)d, (int)e, f)),    \
                      b, d, e);                                                                    \
    }

MAPPER(mmap)
MAPPER(mmap64)

/* Under a filter of the job's own, a system call of ours could kill it. */
static void stop_if_restricted(long number, long option)
{
    if (number == SYS_seccomp ||
        (number == SYS_prctl && ((int)option == PR_SET_SECCOMP || (int)option == PR_SET_TSC))) {
        table = NULL;
        preload_stop_following();
    }
}

/* The kernel compares the whole address space with the limit, our table included. */
WRAPPER(mlockall)
{
    int saved = errno;
    long result = CALL_NEXT(mlockall);
    if ((int)result == 0 || errno != ENOMEM || !table_release())
        return result;
    errno = saved;
    return CALL_NEXT(mlockall);
}

WRAPPER(prctl)
{
    stop_if_restricted(SYS_prctl, a);
    return CALL_NEXT(prctl);
}

static struct wrapped next_syscall
    __attribute__((section("wrapped"), used, aligned(8))) = {NULL, "syscall"};
EXPORT long wrap_syscall(long number, long a, long b, long c, long d, long e,
                         long f) __asm__("syscall");

long wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    stop_if_restricted(number, a);
    if (number == SYS_close || number == SYS_close_range)
        forget_descriptors((unsigned)a, (unsigned)(number == SYS_close ? a : b));
    if (number == SYS_dup3 || number == SYS_DUP2)
        forget_descriptors((unsigned)b, (unsigned)b);
    if (table && (number == SYS_io_uring_setup || number == SYS_io_setup))
        table->saw_async_io = true;
    return next_syscall.next ? next_syscall.next(number, a, b, c, d, e, f)
                             : with_errno(raw_syscall(number, a, b, c, d, e, f));
}
