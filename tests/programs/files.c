/* files MODE [COUNT]: I/O in the current folder, by each of the ways that a C program has. */
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2

#include <aio.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

static char block[1 << 20];
static long count;

static long must(long result)
{
    if (result < 0) {
        perror("files");
        exit(1);
    }
    return result;
}

static int create(const char *name)
{
    return (int)must(open(name, O_RDWR | O_CREAT | O_TRUNC, 0666));
}

static FILE *stream(const char *name, const char *mode)
{
    FILE *opened = fopen(name, mode);
    must(opened ? 0 : -1);
    return opened;
}

static void descriptors(void)
{
    int file = create("plain");
    must(write(file, block, 1000));
    must(pwrite(file, block, 200, 5000));
    must(writev(file, (struct iovec[]){{block, 30}, {block, 4}}, 2));
    must(fsync(file));
    close(file);

    /* With flags and a size that the compiler cannot see, these become __open_2 and __read_chk. */
    volatile int flags = O_RDONLY;
    volatile size_t size = 700;
    file = (int)must(open("plain", flags));
    must(read(file, block, size));
    must(lseek(file, 0, SEEK_SET));
    must(mkdir("folder", 0777));
    int copy = (int)must(openat(open("folder", O_DIRECTORY), "copy", O_WRONLY | O_CREAT, 0666));
    must(sendfile(copy, file, NULL, 300));
    must(copy_file_range(file, NULL, copy, NULL, 50, 0));

    int first = create("replaced"), second = create("replacing");
    must(write(first, block, 11));
    must(dup2(second, first));
    must(write(first, block, 2200));
    must(write(dup(second), block, 33));
    must(stat("folder/../plain", &(struct stat){0}));

    struct aiocb request = {.aio_fildes = create("later"), .aio_buf = block, .aio_nbytes = 4321};
    must(aio_write(&request));
    aio_suspend((const struct aiocb *[]){&request}, 1, NULL);
    must(aio_return(&request));
}

static void streams(void)
{
    FILE *text = stream("text", "w"), *wide = stream("wide", "w");
    for (int i = 0; i < 30000; i++) {
        putc_unlocked('x', text);
        fprintf(text, "%d\n", i);
        fwprintf(wide, L"%d", i);
    }
    fwrite(block, 1, 100000, text);
    fclose(text);
    fclose(wide);
    text = stream("text", "r");
    while (fgets(block, 100, text) && block[0]) {
    }
    fclose(text);

    /* The C library reads this through a stream of its own, whose number the pipe then gets. */
    int ends[2];
    getpwnam("root");
    must(pipe(ends));
    must(write(ends[1], block, 77));
    must(read(ends[0], block, 77));
    fputs("left for exit() to flush", stream("unflushed", "w"));
    puts("to standard output");
}

static void workers(void)
{
    int shared = create("shared");
    must(write(shared, block, 1000));
    const int endings[] = {0, SIGTERM, SIGKILL};
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            must(write(shared, block, 100));
            must(write(create((char[]){'w', (char)('0' + i), '\0'}), block, 10 + i));
            raise(endings[i]);
            _exit(0);
        }
        wait(NULL);
    }
}

static void *append_bytes(void *file)
{
    for (long i = 0; i < count; i++)
        must(pwrite(*(int *)file, block, 3, 0));
    return NULL;
}

static void threads(void)
{
    int file = create("shared");
    pthread_t started[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&started[i], NULL, append_bytes, &file);
    for (int i = 0; i < 4; i++)
        pthread_join(started[i], NULL);
}

/* Each has a name of its own, but only one exists at a time. */
static void many(void)
{
    char old_name[64] = "seed", name[64];
    int seed = create(old_name);
    must(write(seed, block, 10));
    close(seed);
    must(mkdir("even", 0777));
    must(mkdir("odd", 0777));
    for (long i = 0; i < count; i++) {
        snprintf(name, sizeof name, "%s/sample-%ld", i < count / 2 ? "even" : "odd", i);
        must(rename(old_name, name));
        int file = (int)must(open(name, O_RDONLY));
        must(read(file, block, 10));
        close(file);
        memcpy(old_name, name, sizeof name);
    }
    must(write(create("result"), block, 5));
}

static void raw(void)
{
    must(syscall(SYS_write, create("raw"), block, sizeof block));
}

static void mapped(void)
{
    int file = create("mapped");
    must(ftruncate(file, 32 << 20));
    memset(mmap(NULL, 32 << 20, PROT_WRITE, MAP_SHARED, file, 0), 1, 32 << 20);
}

static void ring(void)
{
    puts(syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) < 0 ? "refused" : "made");
}

static void pieces(void)
{
    int file = create("pieces");
    for (long done = 0; done < 1 << 20; done += count)
        must(write(file, block, count));
}

/* Any system call that the program does not make itself ends it. */
static void sandbox(void)
{
    int file = create("before");
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_readlinkat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    must(write(file, block, 100));
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
    must(write(create("after"), block, 5000));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"descriptors", descriptors}, {"streams", streams}, {"workers", workers},
        {"threads", threads},         {"many", many},       {"raw", raw},
        {"mapped", mapped},           {"ring", ring},       {"pieces", pieces},
        {"sandbox", sandbox},
    };
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    return 2;
}
