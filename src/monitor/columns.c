#include "monitor/columns.h"

#include "base/macros.h"

enum {
    SYSTEM = 1 << SCOPE_SYSTEM,
    SOCKET = 1 << SCOPE_SOCKET,
    CPU = 1 << SCOPE_CPU,
    LINK = 1 << SCOPE_LINK,
    NUMA = 1 << SCOPE_NUMA,
    GPU = 1 << SCOPE_GPU,
    UNCORE = SYSTEM | SOCKET,
    CORES = UNCORE | CPU,
};

/* clang-format off */
#define COLUMN(heading, metric, scopes, group, unit, ...) \
    {heading, metric, scopes, group, unit, .decimals = __VA_ARGS__}
#define PERCENT(heading, metric, scopes, group, ...) \
    COLUMN(heading, metric, scopes, group, 1, 1, __VA_ARGS__)
#define CORE_STATE(n, ...) \
    PERCENT("C" #n "res%", "machine.core_state.c" #n, CORES, PCM_CORE_STATES, __VA_ARGS__)
#define PACKAGE_STATE(n) \
    PERCENT("PkgC" #n "%", "machine.package_state.c" #n, UNCORE, PCM_PACKAGE_STATES, \
            .rare = true, .csv_heading = "C" #n "res%")
#define IDLE_STATE(n) \
    PERCENT("idle:@%", "machine.idle_state." #n, CORES, BEYOND_PCM, .rare = (n) > 0, \
            .unless = "machine.core_state.c1")
#define FLOPS(heading, precision, ...) \
    COLUMN(heading, "cpu.flops." precision ".per_second", CORES, BEYOND_PCM, 1, SCALED, __VA_ARGS__)
#define BYTES(heading, metric, scopes) COLUMN(heading, metric, scopes, BEYOND_PCM, 1, SCALED)

const struct column_spec column_specs[] = {
    PERCENT("UTIL%", "machine.time.busy", CORES, BEYOND_PCM),
    COLUMN("EXEC", "machine.exec", CORES, PCM_BASIC, 1, 2),
    COLUMN("IPC", "cpu.ipc", CORES, PCM_BASIC, 1, 2),
    COLUMN("FREQ", "machine.relative_frequency", CORES, PCM_BASIC, 1, 2),
    COLUMN("AFREQ", "machine.active_relative_frequency", CORES, PCM_BASIC, 1, 2),
    COLUMN("L3MISS", "cpu.cache.l3.misses", CORES, PCM_BASIC, 1e6, SCALED),
    COLUMN("L2MISS", "cpu.cache.l2.misses", CORES, PCM_BASIC, 1e6, SCALED),
    COLUMN("L3HIT", "cpu.cache.l3.hit_ratio", CORES, PCM_BASIC, 100, 2),
    COLUMN("L2HIT", "cpu.cache.l2.hit_ratio", CORES, PCM_BASIC, 100, 2),
    COLUMN("L3MPI", "machine.l3.misses_per_instruction", CORES, PCM_BASIC, 1, 4),
    COLUMN("L2MPI", "machine.l2.misses_per_instruction", CORES, PCM_BASIC, 1, 4),
    COLUMN("L3OCC", "machine.l3.occupied_bytes", CORES, PCM_CACHE_USE, KIB, 0),
    COLUMN("LMB", "machine.memory.local_bytes", CORES, PCM_CACHE_USE, MIB, 0),
    COLUMN("RMB", "machine.memory.remote_bytes", CORES, PCM_CACHE_USE, MIB, 0),
    COLUMN("TEMP", "machine.thermal_headroom", SOCKET | CPU, PCM_HEADROOM, 1, 0),
    COLUMN("Celsius", "machine.temperature", SOCKET, BEYOND_PCM, 1, 0, .rare = true,
           .unless = "machine.thermal_headroom"),
    FLOPS("FLOP/s", "total"),
    FLOPS("FP64/s", "fp64"),
    FLOPS("FP32/s", "fp32"),
    FLOPS("FP16/s", "fp16", .rare = true),
    COLUMN("CFREQ", "machine.active_frequency", CORES, BEYOND_PCM, 1e9, 2, .rare = true),
    COLUMN("GHz", "machine.frequency", CORES, BEYOND_PCM, 1e9, 2,
           .unless = "machine.active_frequency"),
    PERCENT("USER%", "machine.time.user", CORES, BEYOND_PCM),
    PERCENT("SYS%", "machine.time.system", CORES, BEYOND_PCM),
    PERCENT("IOWAIT%", "machine.time.iowait", CORES, BEYOND_PCM),
    PERCENT("STEAL%", "machine.time.steal", CORES, BEYOND_PCM),
    CORE_STATE(0), CORE_STATE(1),
    CORE_STATE(3, .rare = true), CORE_STATE(6, .rare = true), CORE_STATE(7, .rare = true),
    IDLE_STATE(0), IDLE_STATE(1), IDLE_STATE(2), IDLE_STATE(3), IDLE_STATE(4),
    IDLE_STATE(5), IDLE_STATE(6), IDLE_STATE(7), IDLE_STATE(8), IDLE_STATE(9),

    COLUMN("READ", "machine.memory.read_bytes", UNCORE, PCM_MEMORY, 1e9, 2),
    COLUMN("WRITE", "machine.memory.written_bytes", UNCORE, PCM_MEMORY, 1e9, 2),
    COLUMN("READ+WRITE", "machine.memory.bytes", UNCORE, BEYOND_PCM, 1e9, 2, .rare = true,
           .unless = "machine.memory.read_bytes"),
    COLUMN("IO", "machine.memory.io_bytes", UNCORE, BEYOND_PCM, 1e9, 2, .rare = true),
    COLUMN("INST", "cpu.instructions", CORES, PCM_TOTALS, 1e6, SCALED),
    COLUMN("ACYC", "machine.cycles", CORES, PCM_TOTALS, 1e6, SCALED),
    COLUMN("TIME(ticks)", "machine.ticks", SYSTEM, PCM_TOTALS, 1e6, SCALED),
    COLUMN("PhysIPC", "machine.physical_ipc", UNCORE, PCM_TOTALS, 1, 2),
    PERCENT("PhysIPC%", "machine.physical_ipc.utilisation", UNCORE, PCM_TOTALS),
    COLUMN("INSTnom", "machine.physical_exec", UNCORE, PCM_TOTALS, 1, 2),
    PERCENT("INSTnom%", "machine.physical_exec.utilisation", UNCORE, PCM_TOTALS),
    COLUMN("Total@in", "machine.link.incoming_bytes", SYSTEM, PCM_LINK_TOTALS, 1e6, SCALED),
    COLUMN("@toMC", "machine.link.to_memory_ratio", SYSTEM, PCM_LINK_TOTALS, 1, 2),
    COLUMN("Total@out", "machine.link.outgoing_bytes", SYSTEM, PCM_LINK_TOTALS, 1e6, SCALED),
    PERCENT("PkgC0%", "machine.package_state.c0", UNCORE, BEYOND_PCM),
    PACKAGE_STATE(2), PACKAGE_STATE(3), PACKAGE_STATE(6), PACKAGE_STATE(7),
    PACKAGE_STATE(8), PACKAGE_STATE(9), PACKAGE_STATE(10),
    COLUMN("CPU(J)", "machine.energy.package", UNCORE, PCM_PACKAGE_ENERGY, 1, 2,
           .csv_heading = "Proc Energy (Joules)"),
    COLUMN("DRAM(J)", "machine.energy.dram", UNCORE, PCM_DRAM_ENERGY, 1, 2,
           .csv_heading = "DRAM Energy (Joules)"),
    PERCENT("PSIcpu%", "machine.pressure.cpu", SYSTEM, BEYOND_PCM),
    PERCENT("PSImem%", "machine.pressure.memory", SYSTEM, BEYOND_PCM),
    PERCENT("PSIio%", "machine.pressure.io", SYSTEM, BEYOND_PCM),

    COLUMN("dataIn", "machine.link.incoming_bytes", LINK, PCM_LINK_IN, 1e6, SCALED, .rare = true),
    PERCENT("dataIn%", "machine.link.incoming.utilisation", LINK, PCM_LINK_IN_SHARE, .rare = true),
    COLUMN("trafficOut", "machine.link.outgoing_bytes", LINK, PCM_LINK_OUT, 1e6, SCALED, .rare = true),
    PERCENT("trafficOut%", "machine.link.outgoing.utilisation", LINK, PCM_LINK_OUT_SHARE, .rare = true),

    BYTES("MEMORY", "machine.memory.installed_bytes", NUMA),
    BYTES("USED", "machine.memory.used_bytes", NUMA),
    BYTES("CACHED", "machine.memory.cached_bytes", NUMA),
    BYTES("FREE", "machine.memory.free_bytes", NUMA),

    PERCENT("BUSY%", "gpu.busy", GPU, BEYOND_PCM),
    PERCENT("SM%", "gpu.busy.sm", GPU, BEYOND_PCM),
    PERCENT("OCC%", "gpu.busy.occupancy", GPU, BEYOND_PCM),
    PERCENT("FP64%", "gpu.busy.fp64", GPU, BEYOND_PCM),
    PERCENT("FP32%", "gpu.busy.fp32", GPU, BEYOND_PCM),
    PERCENT("FP16%", "gpu.busy.fp16", GPU, BEYOND_PCM),
    PERCENT("INT%", "gpu.busy.integer", GPU, BEYOND_PCM),
    PERCENT("TENSOR%", "gpu.busy.tensor", GPU, BEYOND_PCM),
    PERCENT("DRAM%", "gpu.busy.dram", GPU, BEYOND_PCM),
    BYTES("USED", "gpu.memory.used_bytes", GPU),
    COLUMN("WATTS", "gpu.power", GPU, BEYOND_PCM, 1, 1),
    COLUMN("GHz", "gpu.frequency", GPU, BEYOND_PCM, 1e9, 2),
};
/* clang-format on */

const size_t column_spec_count = COUNT_OF(column_specs);

const char *scope_name(enum scope scope)
{
    static const char *const names[SCOPES] = {"system", "socket", "cpu", "link", "numa", "gpu"};
    return names[scope];
}
