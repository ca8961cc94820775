"""Simulated machines: a sysfs tree, and known counts for tests/doubles/machine_pmu.c."""

import json
import random
import sys
from pathlib import Path

CPU = "sys/devices/system/cpu"
PMUS = "sys/bus/event_source/devices"
INTEL = {"event": "config:0-7", "umask": "config:8-15"}
AMD = {"event": "config:0-7,32-35", "umask": "config:8-15"}
CYCLES, INSTRUCTIONS, REF_CYCLES = 0, 1, 9  # Linux's generic events
TSC = 2_400_000_000
# By name: the raw code, and FLOPs for each count.
FP_ARITH = {
    "d1": (0x01c7, 1), "d2": (0x04c7, 2), "d4": (0x10c7, 4), "d8": (0x40c7, 8), "s1": (0x02c7, 1),
    "s4": (0x08c7, 4), "s8": (0x20c7, 8), "s16": (0x80c7, 16)}
LOADS = {"l2hit": 0x02d1, "l2miss": 0x10d1, "l3hit": 0x04d1, "l3miss": 0x20d1}


class Machine:
    """`cores` has a socket and its CPUs for each core."""

    def __init__(self, cpuinfo, cores, root="machine"):
        self.root, self.cores = Path(root).resolve(), cores
        self.socket_of = {cpu: socket for socket, cpus in cores for cpu in cpus}
        self.cpus = sorted(self.socket_of)
        self.sockets = {
            socket: [cpu for cpu in self.cpus if self.socket_of[cpu] == socket]
            for socket, _ in cores}
        self.firsts = [cpus[0] for cpus in self.sockets.values()]
        self.events, self.counts, self.later, self.types = [], {}, {}, {}
        self.random = random.Random(1)
        self.write({
            "proc/cpuinfo": cpuinfo, f"{CPU}/online": listed(self.cpus), f"{CPU}/smt/active":
            int(len(cores[0][1]) > 1), "sys/devices/system/node/online": listed(self.sockets)})
        for core, (socket, cpus) in enumerate(cores):
            for cpu in cpus:
                self.write(
                    {
                        "physical_package_id": socket, "core_id": 2 * core, "thread_siblings_list":
                        listed(cpus), "core_siblings_list": listed(self.sockets[socket])},
                    f"{CPU}/cpu{cpu}/topology")
        for socket, cpus in self.sockets.items():
            self.write({f"sys/devices/system/node/node{socket}/cpulist": listed(cpus)})

    def write(self, files, folder=""):
        for name, content in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    def grows(self, path, before, after):
        """A file that changes while `advance` runs."""
        self.write({path: before})
        self.later[path] = after

    def advance(self):
        script = "".join(f"echo '{text}' >'{self.root / path}'\n"
                         for path, text in self.later.items())
        return ["sh", "-c", script]

    def pmu(self, name, formats=INTEL, events=(), **files):
        self.types[name] = 4 if name in ("cpu", "cpu_core") else 10 + len(self.types)
        content = {key: listed(cpus) for key, cpus in files.items()}
        content.update({f"format/{term}": bits for term, bits in formats.items()})
        for event, code in dict(events).items():
            umask = f",umask={code >> 8:#x}" if code >> 8 else ""
            content[f"events/{event}"] = f"event={code & 0xff:#x}{umask}"
        self.write({"type": self.types[name], **content}, f"{PMUS}/{name}")

    def count(self, name, pmu, config, cpus, low, high=None, share=100):
        """Gives the event a count on each CPU. A `pmu` of None is the generic one."""
        for cpu in cpus:
            step = self.random.randrange(low, high or 2 * low) // 100 * 100
            self.events.append((self.types.get(pmu, 0), config, cpu, step, share))
            self.counts[name, cpu] = self.counts.get((name, cpu), 0) + step

    def total(self, name, cpus):
        return sum(self.counts.get((name, cpu), 0) for cpu in cpus)

    def environment(self, build):
        table = self.root / "counts"
        table.write_text("".join(" ".join(map(str, event)) + "\n" for event in self.events))
        return {
            "FLOPSIGHT_SYSROOT": str(self.root), "PMU_DOUBLE_COUNTS": str(table), "LD_PRELOAD":
            f"{build}/tests/doubles/libmachine_pmu_double.so"}

    def add_core_pmu(self, name, cpus, raw, formats=INTEL, hybrid=False, share=100):
        self.pmu(name, formats, **({} if name == "cpu" else {"cpus": cpus}))
        kind = self.types[name] << 32 if hybrid else 0
        self.count("I", None, kind | INSTRUCTIONS, cpus, 10**9, share=share)
        self.count("C", None, kind | CYCLES, cpus, 6 * 10**8, share=share)
        if formats is INTEL:
            self.count("R", None, kind | REF_CYCLES, cpus, 5 * 10**8, share=share)
        for event, code in raw.items():
            self.count(event, name, code, cpus, 10**7 if event == "l3ref" else 10**6, share=share)

    def add_msr(self, **more):
        self.pmu("msr", {"event": "config:0-63"}, {"tsc": 0, **more})
        self.count("T", "msr", 0, self.cpus, TSC, TSC + 1)

    def add_c_states(self, core_states, package_states):
        for pmu, states, cpus in (("core", core_states, [cpus[0] for _, cpus in self.cores]),
                                  ("pkg", package_states, self.firsts)):
            self.pmu(f"cstate_{pmu}", {"event": "config:0-63"},
                     {f"c{n}-residency": n for n in states}, cpumask=cpus)
            for n in states:
                self.count(f"{pmu}{n}", f"cstate_{pmu}", n, cpus, 10**8)

    def add_controllers(self, pmu, number, read, write, formats=INTEL, events=(), cpus=None):
        for index in range(number):
            name, where = f"{pmu}_{index}", [cpus[index]] if cpus else self.firsts
            self.pmu(name, formats, events, cpumask=where)
            self.count("reads", name, read, where, 10**7)
            self.count("writes", name, write, where, 10**6)

    def add_energy(self, kinds):
        """The package's meter wraps."""
        for socket, first in enumerate(self.firsts):
            for kind in kinds:
                zone = f"sys/class/powercap/intel-rapl:{socket}" + (":0" if kind == "dram" else "")
                joules = self.counts[kind, first] = self.random.randrange(5, 200)
                self.write(
                    {
                        "name": "dram" if kind == "dram" else f"package-{socket}",
                        "max_energy_range_uj": 262 * 10**9}, zone)
                before = 0 if kind == "dram" else 262 * 10**9 - 10**6
                self.grows(f"{zone}/energy_uj", before, (before + joules * 10**6) % (262 * 10**9))

    def add_coretemp(self):
        for socket, cpus in self.sockets.items():
            sensors = [(f"Package id {socket}", "package_headroom", cpus[:1])] + [
                (f"Core {2 * core}", "headroom", threads)
                for core, (owner, threads) in enumerate(self.cores) if owner == socket]
            # The devices are not numbered in the sockets' order.
            folder = f"sys/class/hwmon/hwmon{9 - socket}"
            for n, (label, name, threads) in enumerate(sensors, 1):
                headroom = self.random.randrange(20, 70)
                self.counts.update({(name, cpu): headroom for cpu in threads})
                self.write(
                    {
                        "name": "coretemp", f"temp{n}_label": label, f"temp{n}_crit": 100000,
                        f"temp{n}_input": 100000 - 1000 * headroom}, folder)

    def add_resctrl(self):
        """With a monitoring group for each CPU. The root group includes them."""
        for cpu in self.cpus:
            self.write({
                f"{CPU}/cpu{cpu}/cache/index3/id": self.socket_of[cpu],
                f"sys/fs/resctrl/mon_groups/cpu{cpu}/cpus_list": cpu})
            for name in ("occupancy", "local", "remote"):
                self.counts[name, cpu] = self.random.randrange(10**6, 10**8)
        groups = [(f"mon_groups/cpu{cpu}", [cpu]) for cpu in self.cpus]
        for group, cpus in groups + [("", cpus) for cpus in self.sockets.values()]:
            folder = f"sys/fs/resctrl/{group}/mon_data/mon_L3_{self.socket_of[cpus[0]]:02}"
            local, remote = self.total("local", cpus), self.total("remote", cpus)
            self.grows(f"{folder}/llc_occupancy", *[self.total("occupancy", cpus)] * 2)
            self.grows(f"{folder}/mbm_local_bytes", 7, 7 + local)
            self.grows(f"{folder}/mbm_total_bytes", 9, 9 + local + remote)

    def add_times(self):
        names = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
        before, after = ["cpu  0"], ["cpu  0"]
        for cpu in self.cpus:
            self.counts.update({(name, cpu): self.random.randrange(1, 50) for name in names})
            before.append(f"cpu{cpu}" + " 1000" * 10)
            after.append(f"cpu{cpu} " +
                         " ".join(str(1000 + self.counts[name, cpu])
                                  for name in names) + " 1005 1000")
        self.grows("proc/stat", "\n".join(before), "\n".join(after))


def listed(numbers):
    return ",".join(map(str, numbers))


def x86(vendor, family, model, sockets, cores, threads=2):
    """Numbered as Linux does: each core's first thread, then each core's second."""
    count = sockets * cores
    return Machine(x86_cpuinfo(vendor, family, model),
                   [(core // cores, [core + count * thread for thread in range(threads)])
                    for core in range(count)])


def x86_cpuinfo(vendor, family, model):
    return (f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n"
            "model name\t: Simulated\nstepping\t: 7\nflags\t\t: avx512f")


def flop_codes(*without):
    return {name: code for name, (code, _) in FP_ARITH.items() if name not in without}


def cascade_lake(cores=2, share=100, resctrl=True):
    machine = x86("GenuineIntel", 6, 0x55, 2, cores)
    machine.add_core_pmu("cpu", machine.cpus, {**LOADS, **flop_codes()}, share=share)
    machine.add_msr()
    machine.add_c_states((3, 6), (2, 6))
    machine.add_controllers("uncore_imc", 3, 0x0304, 0x0c04,
                            events={"cas_count_read": 0x0304, "cas_count_write": 0x0c04})
    machine.pmu("uncore_imc_free_running_0", events={"read": 0x20ff}, cpumask=machine.firsts)
    for link in range(2):
        machine.pmu(f"uncore_upi_{link}", cpumask=machine.firsts)
        for name, code, low in (("in", 0x0f03, 10**8), ("out", 0x9f02, 10**8), ("clock", 1, 10**9)):
            machine.count(f"{name}{link}", f"uncore_upi_{link}", code, machine.firsts, low)
    machine.add_energy(["package", "dram"])
    machine.add_coretemp()
    machine.add_times()
    if resctrl:
        machine.add_resctrl()
    return machine


def haswell(sockets, core_states, package_states, model=0x3f):
    machine = x86("GenuineIntel", 6, model, sockets, 2)
    machine.add_core_pmu("cpu", machine.cpus,
                         {"l3ref": 0x4f2e, "l3miss": 0x412e, "l2rq_miss": 0x3f24})
    machine.count("l2rq", "cpu", 0xff24, machine.cpus, 10**7)
    machine.add_msr()
    machine.add_c_states(core_states, package_states)
    if sockets == 1:
        codes = {"data_reads": 1, "data_writes": 2, "io_requests": 5}
        machine.pmu("uncore_imc", events=codes, cpumask=[0])
        for name, code in zip(("reads", "writes", "io"), codes.values()):
            machine.count(name, "uncore_imc", code, [0], 10**7)
        return machine
    machine.add_controllers("uncore_imc", 2, 0x0304, 0x0c04,
                            events={"cas_count_read": 0x0304, "cas_count_write": 0x0c04})
    for link in range(2):
        machine.pmu(f"uncore_qpi_{link}", {**INTEL, "event": "config:0-7,21"},
                    cpumask=machine.firsts)
        for name, code, low in (("in", 0x200802, 10**8), ("in", 0x200403, 10**7),
                                ("out", 0x0600, 10**8), ("clock", 0x14, 10**9)):
            machine.count(f"{name}{link}", f"uncore_qpi_{link}", code, machine.firsts, low)
    return machine


def alder_lake():
    machine = Machine(
        x86_cpuinfo("GenuineIntel", 6, 0x97).replace("avx512f", "avx2"), [(0, [0, 1]), (0, [2, 3]),
                                                                          (0, [4]), (0, [5])])
    caches = {"l2hit": 0x02d1, "l2miss": 0x10d1, "l3ref": 0x4f2e, "l3miss": 0x412e}
    machine.add_core_pmu("cpu_core", range(4), {**caches, **flop_codes("d8", "s16")}, hybrid=True)
    machine.add_core_pmu("cpu_atom", (4, 5), {**caches, "l2miss": 0x04d1}, hybrid=True)
    machine.count("l2miss", "cpu_atom", 0x80d1, (4, 5), 10**5)
    machine.add_msr()
    machine.add_c_states((6, 7), (2, 3, 6, 8, 10))
    machine.pmu("uncore_imc_0", cpumask=[0])
    machine.add_controllers("uncore_imc_free_running", 2, 0x20ff, 0x30ff,
                            events={"data_read": 0x20ff, "data_write": 0x30ff})
    machine.add_energy(["package"])
    machine.add_coretemp()
    machine.add_times()
    return machine


def zen(model):
    machine = x86("AuthenticAMD", 25, model, 2, 4)
    machine.add_core_pmu(
        "cpu", machine.cpus,
        {"l2hit": 0xf664, "l2miss": 0x0964, "flops": 0x1f03 if model == 0x11 else 0xff03}, AMD)
    machine.add_msr(aperf=1, mperf=2)
    machine.count("R", "msr", 2, machine.cpus, 5 * 10**8)
    machine.pmu("amd_l3", cpumask=(0, 2, 4, 6))
    machine.count("l3ref", "amd_l3", 0xff04, (0, 2, 4, 6), 10**7)
    machine.count("l3miss", "amd_l3", 0x0104, (0, 2, 4, 6), 10**6)
    machine.add_energy(["package"])
    machine.add_times()
    return machine


def zen4():
    machine = zen(0x11)
    machine.add_controllers("amd_umc", 4, 0x10a, 0x20a,
                            {"event": "config:0-7", "rdwrmask": "config:8-9"}, cpus=(0, 0, 4, 4))
    return machine


def zen3():
    machine = zen(0x01)
    machine.pmu("amd_df", AMD, cpumask=machine.firsts)
    for event in range(0x07, 0x200, 0x40):
        machine.count("lines", "amd_df", event >> 8 << 32 | 0x3800 | event & 0xff, machine.firsts,
                      10**7, share=50)
    return machine


def grace():
    machine = Machine(
        "Features\t: sve\nCPU implementer\t: 0x41\nCPU variant\t: 0x0\nCPU part\t: 0xd4f\n"
        "CPU revision\t: 0", [(cpu // 2, [cpu]) for cpu in range(4)])
    machine.write({
        "proc/sys/abi/sve_default_vector_length": 16,
        **{f"{CPU}/cpu{cpu}/acpi_cppc/nominal_freq": 3100 for cpu in machine.cpus},
        **{f"{CPU}/cpu{cpu}/cpufreq/scaling_cur_freq": 3000000 for cpu in machine.cpus}})
    machine.add_core_pmu("armv8_pmuv3_0", machine.cpus,
                         {"l2miss": 0x17, "l3ref": 0x36, "l3miss": 0x37, "flops": 0x80c0},
                         {"event": "config:0-15"})
    machine.count("flops", "armv8_pmuv3_0", 0x80c1, machine.cpus, 10**6)
    machine.count("l2ref", "armv8_pmuv3_0", 0x16, machine.cpus, 10**7)
    machine.add_controllers("nvidia_scf_pmu", 2, 0xa5, 0xdb,
                            events={"cmem_rd_data": 0xa5, "cmem_wr_total_bytes": 0xdb}, cpus=(0, 2))
    machine.add_times()
    return machine


if __name__ == "__main__":
    # For bench/monitor.py, which gives a build folder, a kind of machine and a number of CPUs.
    build_folder, kind, cpu_count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    if kind == "server":
        made = cascade_lake(cores=cpu_count // 4)
    else:
        made = x86("GenuineIntel", 6, 0x55, 1, cpu_count, threads=1)
        made.pmu("cpu")
        made.add_msr()
    print(json.dumps(made.environment(build_folder)))
