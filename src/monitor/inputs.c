#include "monitor/inputs.h"

#include "base/memory.h"

#define NO_STAT "/proc/stat cannot be read"
#define NO_RESCTRL                                                                                 \
    "they need cache monitoring in the CPU and, as root: mount -t resctrl resctrl /sys/fs/resctrl"
#define NO_SENSOR "there is no CPU temperature sensor (modprobe coretemp, on Intel hardware)"
#define NO_PRESSURE "the kernel keeps no pressure figures (boot with psi=1)"
#define NO_MEMINFO "the kernel's meminfo cannot be read"

/* An entry holds for the inputs up to the next one. */
static const struct {
    const char *name, *absence;
} inputs[INPUT_COUNT] = {
    [INPUT_CPUS] = {"os.cpus", ""},
    [INPUT_USER] = {"os.ticks.user", NO_STAT},
    [INPUT_SYSTEM] = {"os.ticks.system", NO_STAT},
    [INPUT_IOWAIT] = {"os.ticks.iowait", NO_STAT},
    [INPUT_STEAL] = {"os.ticks.steal", NO_STAT},
    [INPUT_ALL_TICKS] = {"os.ticks.all", NO_STAT},
    [INPUT_HERTZ] = {"os.hertz", "the kernel has no cpufreq driver for this machine"},
    [INPUT_NOMINAL_CYCLES] = {"os.nominal_cycles",
                              "neither the msr PMU nor cpufreq gives the nominal frequency"},
    [INPUT_FIRST_IDLE_STATE] = {"os.idle_seconds",
                                "the kernel has no cpuidle driver for this machine"},
    [INPUT_SOCKETS] = {"os.sockets", ""},
    [INPUT_L3_BYTES] = {"os.l3_bytes", NO_RESCTRL},
    [INPUT_MBM_LOCAL] = {"os.mbm_local_bytes", NO_RESCTRL},
    [INPUT_MBM_TOTAL] = {"os.mbm_total_bytes", NO_RESCTRL},
    [INPUT_PACKAGE_JOULES] = {"os.joules.package", ""},
    [INPUT_DRAM_JOULES] = {"os.joules.dram", ""},
    [INPUT_SECONDS] = {"duration_time", ""},
    [INPUT_CELSIUS] = {"os.celsius", NO_SENSOR},
    [INPUT_CRITICAL_CELSIUS] = {"os.critical_celsius", NO_SENSOR},
    [INPUT_CPU_STALL] = {"os.stalled_seconds.cpu", NO_PRESSURE},
    [INPUT_MEMORY_STALL] = {"os.stalled_seconds.memory", NO_PRESSURE},
    [INPUT_IO_STALL] = {"os.stalled_seconds.io", NO_PRESSURE},
    [INPUT_INSTALLED] = {"os.memory.installed", NO_MEMINFO},
    [INPUT_FREE] = {"os.memory.free", NO_MEMINFO},
    [INPUT_CACHED] = {"os.memory.cached", NO_MEMINFO},
    [INPUT_FIRST_GPU] = {"driver", "the GPU's driver does not report it"},
};

static enum input entry_of(enum input input)
{
    while (!inputs[input].name)
        input--;
    return input;
}

char *input_name(enum input input)
{
    enum input entry = entry_of(input);
    if (entry == INPUT_FIRST_GPU)
        return xasprintf("%s.%s", inputs[entry].name, gpu_columns[input - entry].name);
    if (entry == INPUT_FIRST_IDLE_STATE)
        return xasprintf("%s.%d", inputs[entry].name, (int)(input - entry));
    return xstrdup(inputs[entry].name);
}

const char *input_absence(enum input input)
{
    return inputs[entry_of(input)].absence;
}
