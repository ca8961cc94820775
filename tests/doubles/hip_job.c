/* Stands for a HIP program and its runtime. It loads the SDK as rocprofiler-register does, then
 * takes each argument as a step:
 *
 *   gpu=N          later work goes to that GPU, as the kernel numbers it
 *   COUNTER=N      a kernel that causes N such events
 *   COUNTER/N      from now on, one every N nanoseconds
 *   sleep=MS       touch=FILE     await=FILE     meet=N (until N processes have)
 *   fork           a child that calls exit()
 *   clock          prints the time
 *   kill */
#include "amd_machine.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>

static void pause_for(long milliseconds)
{
    /* No signal of a profiler's may interrupt it. */
    if (nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL) < 0)
        abort();
}

static void start_runtime(void)
{
    const char *tools = getenv("ROCP_TOOL_LIBRARIES");
    if (!tools || !*tools)
        return;
    void *sdk = dlopen("librocprofiler-sdk.so", RTLD_GLOBAL | RTLD_LAZY);
    if (!sdk)
        abort();
    ((void (*)(void))dlsym(sdk, "double_load_tools"))();
    /* As a launcher that loads HIP and never uses it. */
    if (getenv("AMD_DOUBLE_NO_HSA"))
        return;
    pause_for(strtol(getenv("AMD_DOUBLE_HSA_DELAY") ?: "0", NULL, 10));
    ((void (*)(void))dlsym(sdk, "double_start_hsa"))();
}

static void add_work(long gpu, const char *name, bool steady, long number)
{
    for (size_t i = 0; i < known_count; i++) {
        struct simulated_counter *counter = &machine->gpus[gpu][i];
        if (strcmp(known[i].name, name) != 0)
            continue;
        if (steady) {
            counter->steady_since = machine_time();
            counter->pace = number;
        } else {
            counter->events += number;
        }
    }
}

static void fork_and_exit(void)
{
    if (fork() == 0)
        exit(0);
    wait(NULL);
}

int main(int argc, char **argv)
{
    open_machine();
    start_runtime();
    long gpu = 0;
    for (int i = 1; i < argc; i++) {
        char *step = argv[i], *value = step + strcspn(step, "=/");
        bool steady = *value == '/';
        if (*value)
            *value++ = '\0';
        long number = strtol(value, NULL, 10);
        if (strcmp(step, "gpu") == 0)
            gpu = number;
        else if (strcmp(step, "sleep") == 0)
            pause_for(number);
        else if (strcmp(step, "touch") == 0)
            close(creat(value, 0666));
        else if (strcmp(step, "await") == 0)
            while (access(value, F_OK) < 0)
                pause_for(2);
        else if (strcmp(step, "meet") == 0)
            for (machine->arrivals++; machine->arrivals < number;)
                pause_for(2);
        else if (strcmp(step, "clock") == 0)
            printf("%ld\n", (long)machine_time());
        else if (strcmp(step, "fork") == 0)
            fork_and_exit();
        else if (strcmp(step, "kill") == 0)
            raise(SIGKILL);
        else
            add_work(gpu, step, steady, number);
    }
    return 0;
}
