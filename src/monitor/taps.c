/* Reads numbers from files that stay open, since opening one costs more than reading it. */
#include "monitor/state.h"

#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int kernel_file_open(const char *path)
{
    AUTO_FREE char *rooted = machine_path(path);
    return open(rooted, O_RDONLY | O_CLOEXEC);
}

bool kernel_file_reread(int descriptor, struct text *content)
{
    for (size_t room = MAX(content->capacity, 4 * KIB) - 1;; room = 2 * room + 1) {
        text_truncate(content, 0);
        ssize_t got = pread(descriptor, text_extend(content, room), room, 0);
        text_truncate(content, MAX(got, 0));
        if (got < (ssize_t)room)
            return got > 0;
    }
}

/* `loaded` is the path of the file that the content is from: neighbours often share one. */
static double read_tap(const struct tap *tap, struct text *content, const char **loaded)
{
    if (*loaded != tap->path) {
        AUTO_CLOSE int brief = tap->descriptor < 0 ? kernel_file_open(tap->path) : -1;
        kernel_file_reread(MAX(brief, tap->descriptor), content);
        *loaded = tap->path;
    }
    const char *at = tap->key ? strstr(text_string(content), tap->key) : text_string(content);
    if (!at)
        return NAN;
    char *end;
    at += tap->key ? strlen(tap->key) : 0;
    long long number = strtoll(at, &end, 10);
    return end > at ? (double)number : NAN;
}

bool tap_add(struct monitor *monitor, struct tap tap, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    tap.descriptor = kernel_file_open(path);
    if (tap.descriptor < 0)
        return false;
    tap.path = pool_keep(&monitor->strings, path);
    tap.last = read_tap(&tap, &monitor->content, &(const char *){NULL});
    if (tap.kind >= TAP_CONSTANT || descriptors_are_short(0))
        close_indirect(&tap.descriptor);
    ARRAY_PUSH(monitor->taps, tap);
    return !isnan(tap.last);
}

void taps_read(struct monitor *monitor, bool levels_due)
{
    const char *loaded = NULL;
    ARRAY_FOR_EACH(tap, monitor->taps) {
        double before = tap->last;
        if (tap->kind == TAP_COUNTER || (tap->kind == TAP_LEVEL && levels_due))
            tap->last = read_tap(tap, &monitor->content, &loaded);
        /* A CPU's files are made anew when it comes back online. */
        if (isnan(tap->last))
            close_indirect(&tap->descriptor);
        double value = tap->last;
        if (tap->kind == TAP_COUNTER)
            value = value >= before ? value - before : NAN;
        if (tap->kind == TAP_RATE)
            value *= monitor->snapshot.seconds;
        count_put(&counts_of(monitor, tap->scope, tap->row)[tap->input],
                  count_of_reading(value * tap->scale));
    }
}

void taps_prune(struct monitor *monitor)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(tap, monitor->taps) {
        if (monitor->input_wanted[tap->input])
            monitor->taps.items[kept++] = *tap;
        else
            close_indirect(&tap->descriptor);
    }
    monitor->taps.count = kept;
}
