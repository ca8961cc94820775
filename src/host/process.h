/* What /proc says about a live process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_stat {
    char name[16];
    char state;
    pid_t parent;
    int64_t threads;
    int64_t virtual_bytes, resident_bytes;
    /* The process's own, then those of the children that it has waited for. */
    int64_t user_ns, system_ns, minor_faults, major_faults;
    int64_t reaped_user_ns, reaped_system_ns, reaped_minor_faults, reaped_major_faults;
};

bool process_stat_read(pid_t pid, struct process_stat *stat);
/* 0 if the process is gone. */
pid_t process_parent(pid_t pid);
