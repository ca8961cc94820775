/* The kernel's PMUs for a simulated machine, to be preloaded.
 *
 * PMU_DOUBLE_COUNTS names a file with a line "TYPE CONFIG CPU STEP SHARE" for each event that
 * exists. Every read adds STEP, for which the event had a counter SHARE percent of the time.
 * PMU_DOUBLE_READS, if set, is the last read that adds anything. PMU_DOUBLE_ONLINE, if set, names a
 * list of CPUs with a space around each; the events of any other CPU stop for good, as Linux's do.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LIMIT 16384
#define NANOSECONDS_A_READ 1000000

static struct event {
    uint64_t type, config, cpu, step, share;
    uint64_t reads;
    int next; /* in its group, or 0 */
    bool open, stopped;
} known[LIMIT], opened[LIMIT];
static size_t known_count;
static const char *online_path;
static uint64_t last_read = UINT64_MAX;

static void load(void)
{
    FILE *file = fopen(getenv("PMU_DOUBLE_COUNTS") ?: "", "re");
    for (char line[256], *at;
         file && known_count < LIMIT && (at = fgets(line, sizeof line, file));) {
        struct event *event = &known[known_count++];
        uint64_t *fields[] = {&event->type, &event->config, &event->cpu, &event->step,
                              &event->share};
        for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
            *fields[i] = strtoull(at, &at, 0);
    }
    if (file)
        fclose(file);
    online_path = getenv("PMU_DOUBLE_ONLINE");
    if (getenv("PMU_DOUBLE_READS"))
        last_read = strtoull(getenv("PMU_DOUBLE_READS") ?: "", NULL, 10);
}

static long open_event(const struct perf_event_attr *attr, int cpu, int leader)
{
    if (!known_count)
        load();
    for (const struct event *event = known; event < known + known_count; event++) {
        if (event->cpu != (uint64_t)cpu || event->type != attr->type ||
            event->config != attr->config)
            continue;
        int descriptor = eventfd(0, EFD_CLOEXEC);
        if (descriptor < 0 || descriptor >= LIMIT)
            return -1;
        opened[descriptor] = *event;
        opened[descriptor].open = true;
        while (leader > 0 && opened[leader].next)
            leader = opened[leader].next;
        if (leader > 0)
            opened[leader].next = descriptor;
        return descriptor;
    }
    errno = ENOENT;
    return -1;
}

long syscall(long sysno, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    va_list arguments;
    va_start(arguments, sysno);
    long a = va_arg(arguments, long), b = va_arg(arguments, long), c = va_arg(arguments, long),
         d = va_arg(arguments, long), e = va_arg(arguments, long), f = va_arg(arguments, long);
    va_end(arguments);
    if (sysno == SYS_perf_event_open && ((struct perf_event_attr *)a)->type != PERF_TYPE_SOFTWARE)
        return open_event((struct perf_event_attr *)a, (int)c, (int)d);
    return real(sysno, a, b, c, d, e, f);
}

static bool is_online(uint64_t cpu)
{
    char list[4096] = "", word[32];
    FILE *file = online_path ? fopen(online_path, "re") : NULL;
    if (!file)
        return true;
    bool empty = !fgets(list, sizeof list, file);
    fclose(file);
    snprintf(word, sizeof word, " %d ", (int)cpu);
    return empty || strstr(list, word);
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
    static ssize_t (*real)(int, void *, size_t);
    if (!real)
        real = dlsym(RTLD_NEXT, "read");
    if (fd < 0 || fd >= LIMIT || !opened[fd].open)
        return real(fd, buf, nbytes);
    struct event *leader = &opened[fd];
    leader->stopped |= !is_online(leader->cpu);
    leader->reads += !leader->stopped;
    uint64_t *words = buf, size = 0, steps = leader->reads < last_read ? leader->reads : last_read;
    for (; fd; fd = opened[fd].next)
        words[3 + size++] = steps * opened[fd].step * leader->share / 100;
    words[0] = size;
    words[1] = leader->reads * NANOSECONDS_A_READ;
    words[2] = words[1] * leader->share / 100;
    return (ssize_t)((3 + size) * sizeof *words);
}

int close(int fd)
{
    int (*real)(int) = dlsym(RTLD_NEXT, "close");
    if (fd >= 0 && fd < LIMIT)
        opened[fd].open = false;
    return real(fd);
}
