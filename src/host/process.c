#include "host/process.h"

#include "base/clock.h"
#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As proc(5) numbers them. */
enum {
    FIELD_PARENT = 4,
    FIELD_MINOR_FAULTS = 10,
    FIELD_REAPED_MINOR_FAULTS,
    FIELD_MAJOR_FAULTS,
    FIELD_REAPED_MAJOR_FAULTS,
    FIELD_USER,
    FIELD_SYSTEM,
    FIELD_REAPED_USER,
    FIELD_REAPED_SYSTEM,
    FIELD_THREADS = 20,
    FIELD_VIRTUAL = 23,
    FIELD_RESIDENT,
    FIELD_END
};

bool process_stat_read(pid_t pid, struct process_stat *stat)
{
    AUTO_TEXT struct text content = {0};
    if (!process_read(&content, "/proc/%d/stat", pid))
        return false;
    /* The name can hold anything, parentheses too. */
    char *name = strchr(content.bytes, '('), *at = strrchr(content.bytes, ')');
    if (!name || !at || strlen(at) < 3)
        return false;
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(at - name - 1), name + 1);
    stat->state = at[2];
    at += 3;
    int64_t fields[FIELD_END], tick = SECOND / sysconf(_SC_CLK_TCK);
    for (int i = FIELD_PARENT; i < FIELD_END; i++)
        fields[i] = strtoll(at, &at, 10);

    stat->parent = (pid_t)fields[FIELD_PARENT];
    stat->threads = fields[FIELD_THREADS];
    stat->virtual_bytes = fields[FIELD_VIRTUAL];
    stat->resident_bytes = fields[FIELD_RESIDENT] * sysconf(_SC_PAGESIZE);
    stat->user_ns = fields[FIELD_USER] * tick;
    stat->system_ns = fields[FIELD_SYSTEM] * tick;
    stat->minor_faults = fields[FIELD_MINOR_FAULTS];
    stat->major_faults = fields[FIELD_MAJOR_FAULTS];
    stat->reaped_user_ns = fields[FIELD_REAPED_USER] * tick;
    stat->reaped_system_ns = fields[FIELD_REAPED_SYSTEM] * tick;
    stat->reaped_minor_faults = fields[FIELD_REAPED_MINOR_FAULTS];
    stat->reaped_major_faults = fields[FIELD_REAPED_MAJOR_FAULTS];
    return true;
}

pid_t process_parent(pid_t pid)
{
    struct process_stat stat;
    return process_stat_read(pid, &stat) ? stat.parent : 0;
}
