/* What the node is, and how much of it the job may use. */
#include "source/memory/memory.h"

#include "base/file.h"
#include "host/cpu.h"

#include <string.h>

#define CPU_FOLDER "/sys/devices/system/cpu"

static uint32_t megahertz(const char *path, int64_t per_megahertz)
{
    int64_t value = 0;
    machine_read_integer(&value, "%s", path);
    return (uint32_t)CLAMP(value / per_megahertz, 0, 100000);
}

static void read_clocks(const struct cpu_identity *cpu, Rec__Machine *machine)
{
    machine->nominal_mhz = megahertz(CPU_FOLDER "/cpu0/cpufreq/base_frequency", 1000) ?: megahertz(CPU_FOLDER "/cpu0/acpi_cppc/nominal_freq", 1)
                               ?: (uint32_t)(cpu_tsc_frequency(cpu) / 1e6 + 0.5);
    machine->boost_mhz = megahertz(CPU_FOLDER "/cpu0/cpufreq/cpuinfo_max_freq", 1000);
    int64_t setting;
    if (machine_read_integer(&setting, CPU_FOLDER "/cpufreq/boost"))
        machine->boost = setting ? REC__MACHINE__BOOST__ON : REC__MACHINE__BOOST__OFF;
    else if (machine_read_integer(&setting, CPU_FOLDER "/intel_pstate/no_turbo"))
        machine->boost = setting ? REC__MACHINE__BOOST__OFF : REC__MACHINE__BOOST__ON;
}

/* The tightest limit of our control group and those above it, in either version's layout. */
static void read_memory_limit(Rec__Machine *machine)
{
    AUTO_TEXT struct text content = {0};
    if (machine_read(&content, "/proc/meminfo"))
        machine->memory_limit_bytes =
            find_integer_field(content.bytes, "MemTotal", 0) * (int64_t)KIB;
    if (!process_read(&content, "/proc/self/cgroup"))
        return;
    char *first_version = strstr(content.bytes, ":memory:"),
         *unified = strstr(content.bytes, "0::");
    char *group = first_version ? first_version + strlen(":memory:")
                  : unified     ? unified + strlen("0::")
                                : NULL;
    for (char *end = group ? strchrnul(group, '\n') : NULL; end; end = strrchr(group, '/')) {
        int64_t limit;
        *end = '\0';
        if (machine_read_integer(&limit,
                                 first_version ? "/sys/fs/cgroup/memory%s/memory.limit_in_bytes"
                                               : "/sys/fs/cgroup%s/memory.max",
                                 group) &&
            (limit < machine->memory_limit_bytes || !machine->memory_limit_bytes)) {
            machine->memory_limit_bytes = limit;
            machine->limit_is_cgroup = true;
        }
    }
}

static int cpus_in(const char *list_name)
{
    AUTO_TEXT struct text list = {0};
    return machine_read(&list, CPU_FOLDER "/cpu0/topology/%s", list_name)
               ? cpu_list_count(list.bytes)
               : 0;
}

void write_machine(struct record_writer *writer, const struct cpu_mask *job_cpus)
{
    struct cpu_identity cpu;
    cpu_identify(&cpu);
    Rec__Machine machine = REC__MACHINE__INIT;
    machine.cpu_family = cpu.family;
    machine.cpu_model = cpu.model;
    machine.cpu_stepping = cpu.stepping;
    int threads_per_core = cpus_in("thread_siblings_list") ?: 1;
    machine.cores_per_socket = cpus_in("core_siblings_list") / threads_per_core;
    machine.job_cores = CPU_COUNT_S(sizeof *job_cpus, job_cpus->sets) / threads_per_core;
    machine.scheduled = getenv("SLURM_JOB_ID") || getenv("PBS_JOBID") || getenv("LSB_JOBID") ||
                        getenv("FLUX_JOB_ID");
    read_clocks(&cpu, &machine);
    read_memory_limit(&machine);
    record_write(writer, &machine.base);
}
