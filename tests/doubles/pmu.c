/* A PMU for a machine that has none, to be preloaded. Every hardware event counts nanoseconds of
 * CPU time, so cycles run at 1 GHz and any FLOP counter gives nonsense. */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long sysno, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall"), words[6];
    va_list arguments;
    va_start(arguments, sysno);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);

    struct perf_event_attr attributes;
    if (sysno == SYS_perf_event_open) {
        attributes = *(struct perf_event_attr *)words[0];
        if (attributes.type != PERF_TYPE_SOFTWARE) {
            attributes.type = PERF_TYPE_SOFTWARE;
            attributes.config = PERF_COUNT_SW_CPU_CLOCK;
        }
        words[0] = (long)&attributes;
    }
    return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
