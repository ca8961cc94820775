/* What the guests share. Each is the first process of its machine. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <unistd.h>

static int failures;

static inline void expect(bool holds, const char *what)
{
    printf("%s: %s\n", holds ? "ok" : "FAILED", what);
    failures += !holds;
}

static inline bool guest_begin(void)
{
    return getpid() == 1 && mount("proc", "/proc", "proc", 0, NULL) == 0 &&
           mount("sysfs", "/sys", "sysfs", 0, NULL) == 0;
}

static inline int guest_end(void)
{
    printf("%d failures\n", failures);
    fflush(stdout);
    return reboot(RB_POWER_OFF);
}
