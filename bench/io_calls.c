/* io_calls KIND COUNT [THREADS]: prints the nanoseconds that one call of that kind takes. */
#include "base/clock.h"
#include "base/macros.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_THREADS 64
#define BATCHES 20

static long count;
static int descriptor;
static FILE *stream;

static bool call_read(long index UNUSED)
{
    char byte;
    return read(descriptor, &byte, 1) == 1;
}

static bool call_write(long index UNUSED)
{
    return write(descriptor, "x", 1) == 1;
}

static bool call_fputc(long index UNUSED)
{
    return fputc('x', stream) == 'x';
}

static bool call_fwrite(long index)
{
    return fwrite(&index, sizeof index, 1, stream) == 1;
}

static bool call_open(long index UNUSED)
{
    return close(open("/etc/passwd", O_RDONLY | O_CLOEXEC)) == 0;
}

static bool call_stat(long index UNUSED)
{
    static int folder;
    struct stat file;
    folder = folder ?: open("/etc", O_RDONLY | O_CLOEXEC);
    return fstatat(folder, "passwd", &file, 0) == 0;
}

/* A file with a name of its own that leaves nothing behind. */
static bool call_create(long index)
{
    char path[64];
    snprintf(path, sizeof path, "file-%ld", index);
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return write(file, "x", 1) == 1 && close(file) == 0 && unlink(path) == 0;
}

static const struct {
    const char *name;
    bool (*call)(long index);
} kinds[] = {{"read", call_read},     {"write", call_write}, {"fputc", call_fputc},
             {"fwrite", call_fwrite}, {"open", call_open},   {"stat", call_stat},
             {"create", call_create}};

struct worker {
    pthread_t thread;
    bool (*call)(long index);
    int64_t fastest;
};

/* The fastest batch is the one that nothing else disturbed. */
static void *work(void *argument)
{
    struct worker *worker = argument;
    worker->fastest = INT64_MAX;
    for (long index = 0; index < count;) {
        int64_t start = clock_now();
        for (long end = index + count / BATCHES; index < end; index++)
            if (!worker->call(index))
                abort();
        worker->fastest = MIN(worker->fastest, clock_now() - start);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct worker workers[MOST_THREADS] = {0};
    size_t kind = 0;
    while (argc > 2 && kind < COUNT_OF(kinds) && strcmp(argv[1], kinds[kind].name) != 0)
        kind++;
    long threads = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    /* The cheapest calls that the kernel has, so that ours stand out. */
    descriptor = open("/dev/zero", O_RDWR | O_CLOEXEC);
    stream = fopen("/dev/null", "we");
    if (kind == COUNT_OF(kinds) || count < BATCHES || threads < 1 || threads > MOST_THREADS ||
        descriptor < 0 || !stream)
        return 2;

    for (long i = 0; i < threads; i++)
        workers[i].call = kinds[kind].call;
    for (long i = 1; i < threads; i++)
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    work(&workers[0]);
    for (long i = 1; i < threads; i++)
        pthread_join(workers[i].thread, NULL);
    printf("%.2f\n", (double)workers[0].fastest * BATCHES / (double)count);
    return 0;
}
