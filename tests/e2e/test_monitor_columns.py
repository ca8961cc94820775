"""Every column on simulated machines, against pcm's formulas worked out here."""

import json
from pathlib import Path

import pytest

import machines
from harness import BUILD, FLOPSIGHT, Report, call, open_mpi_rank, record, start
from machines import FP_ARITH, TSC
from monitoring import cells_of, rows_of, shared, simulate


class Expected:
    """Fills in the CSV's cells for a machine."""

    def __init__(self, machine, seconds, width):
        self.machine, self.seconds, self.width, self.cells = machine, seconds, width, {}
        self.has = {name for name, _ in machine.counts}
        self.tsc = TSC if "T" in self.has else 3100e6 * seconds
        self.amd = any(pmu.startswith("amd") for pmu in machine.types)
        self.add_rows()

    def put(self, group, values):
        self.cells.update({(group, name): value for name, value in values.items()})

    def caches(self, n, by_core):
        l2miss = n("l3ref") if "l2rq" in self.has else n("l2miss")
        l2hit = (1 - n("l2rq_miss") / n("l2rq") if "l2rq" in self.has else 1 -
                 l2miss / n("l2ref") if "l2ref" in self.has else n("l2hit") / (n("l2hit") + l2miss))
        values = {"L2MISS": l2miss / 1e6, "L2HIT": l2hit, "L2MPI": l2miss / n("I")}
        if not (by_core and self.amd):
            values.update({
                "L3MISS": n("l3miss") / 1e6, "L3MPI": n("l3miss") / n("I"), "L3HIT":
                1 - n("l3miss") / (n("l3ref") or n("l3hit") + n("l3miss"))})
        if "occupancy" in self.has:
            values.update(L3OCC=n("occupancy") / 1024, LMB=n("local") / 2**20,
                          RMB=n("remote") / 2**20)
        return values

    def flops(self, n, cpus):
        if "flops" in self.has:
            return {"FLOP/s": n("flops") / self.seconds}
        if "d1" not in self.has:
            return {}
        if any(("d1", cpu) not in self.machine.counts for cpu in cpus):
            return dict.fromkeys(["FLOP/s", "FP64/s", "FP32/s"]) if len(cpus) == 1 else {}
        double, single = (
            sum(n(name) * weight
                for name, (_, weight) in FP_ARITH.items() if name[0] == kind) / self.seconds
            for kind in "ds")
        return {"FLOP/s": double + single, "FP64/s": double, "FP32/s": single}

    def times(self, n):
        parts = {
            "USER%": n("user") + n("nice"), "SYS%": n("system") + n("irq") + n("softirq"),
            "IOWAIT%": n("iowait"), "STEAL%": n("steal")}
        whole = sum(parts.values()) + n("idle")
        parts["UTIL%"] = parts["USER%"] + parts["SYS%"]
        return {name: 100 * part / whole for name, part in parts.items()} if whole else {}

    def add_cpus(self, group, states_group, cpus):

        def n(name):
            return self.machine.total(name, cpus)

        ticks = self.tsc * len(cpus)
        self.put(
            group, {
                "EXEC": n("I") / ticks, "IPC": n("I") / n("C"), "FREQ": n("C") / ticks, "INST":
                n("I") / 1e6, "ACYC": n("C") / 1e6, **self.times(n), **self.caches(
                    n,
                    len(cpus) == 1), **self.flops(n, cpus)})
        if "R" not in self.has:
            self.put(group, {"GHz": 3})
            return
        self.put(group,
                 {"AFREQ": n("C") / n("R"), "CFREQ": n("C") / n("R") * TSC / self.seconds / 1e9})
        first_thread = {cpu: threads[0] for _, threads in self.machine.cores for cpu in threads}
        states = {
            f"C{state}res%":
            100 * self.machine.total(f"core{state}", [first_thread[cpu] for cpu in cpus]) / ticks
            for state in (3, 6, 7) if f"core{state}" in self.has}
        states["C0res%"] = 100 * n("R") / ticks
        self.put(states_group,
                 {**states, **({"C1res%": 100 - sum(states.values())} if len(states) > 1 else {})})

    def add_uncore(self, group, states_group, cpus, sockets):

        def n(name):
            return self.machine.total(name, cpus)

        threads = len(self.machine.cores[0][1])
        ipc, nominal = threads * n("I") / n("C"), threads * n("I") / (self.tsc * len(cpus))
        self.put(
            group, {
                "PhysIPC": ipc, "PhysIPC%": 100 * ipc / self.width, "INSTnom": nominal, "INSTnom%":
                100 * nominal / self.width})
        sizes = (32, 1) if "nvidia_scf_pmu_0" in self.machine.types else (64, 64)
        traffic = {
            "READ": sizes[0] * n("reads"), "WRITE": sizes[1] * n("writes"), "IO": 64 * n("io"),
            "READ+WRITE": 64 * n("lines")}
        self.put(group, {name: size / 1e9 for name, size in traffic.items() if size})
        states = {
            f"C{state}res%": 100 * n(f"pkg{state}") / sockets / TSC for state in range(11)
            if f"pkg{state}" in self.has}
        self.put(states_group, states)
        if states:
            self.put(group, {"PkgC0%": 100 - sum(states.values())})

    def add_links(self):
        machine = self.machine
        name, size_in, size_out, size_clock = (("UPI", 64 / 9, 21.5 / 3, 21.5 * 5 /
                                                6) if "uncore_upi_0" in machine.types else
                                               ("QPI", 8, 8, 8))
        totals = {"in": 0, "out": 0}
        for socket, first in enumerate(machine.firsts):
            for link in range(2):
                for way, title, size in (("in", "dataIn", size_in), ("out", "trafficOut",
                                                                     size_out)):
                    moved = size * machine.counts[f"{way}{link}", first]
                    totals[way] += moved
                    self.put(f"SKT{socket}{title}", {f"{name}{link}": moved / 1e6})
                    self.put(
                        f"SKT{socket}{title} (percent)", {
                            f"{name}{link}":
                            100 * moved / (size_clock * machine.counts[f"clock{link}", first])})
        memory = 64 * (machine.total("reads", machine.cpus) + machine.total("writes", machine.cpus))
        self.put(
            "System", {
                f"Total{name}in": totals["in"] / 1e6, f"Total{name}out": totals["out"] / 1e6,
                f"{name}toMC": totals["in"] / memory})

    def add_rows(self):
        machine = self.machine
        self.add_cpus("System", "System Core C-States", machine.cpus)
        self.add_uncore("System", "System Pack C-States", machine.cpus, len(machine.sockets))
        self.put("System", {"TIME(ticks)": self.tsc / 1e6})
        for socket, cpus in machine.sockets.items():
            self.add_cpus(f"Socket {socket}", f"SKT{socket} Core C-State", cpus)
            self.add_uncore(f"Socket {socket}", f"SKT{socket} Package C-State", cpus, 1)
            if "headroom" in self.has:
                self.put(f"Socket {socket}", {"TEMP": machine.total("package_headroom", cpus)})
        for cpu, socket in machine.socket_of.items():
            group = f"Core{cpu} (Socket {socket})"
            self.add_cpus(group, group, [cpu])
            if "headroom" in self.has:
                self.put(group, {"TEMP": machine.counts["headroom", cpu]})
        for kind, title in (("package", "Proc Energy (Joules)"), ("dram", "DRAM Energy (Joules)")):
            if kind in self.has:
                self.put("System Pack C-States", {title: machine.total(kind, machine.cpus)})
                self.put(
                    title, {
                        f"SKT{socket}": machine.total(kind, cpus)
                        for socket, cpus in machine.sockets.items()})
        if "in0" in self.has:
            self.add_links()


@pytest.mark.parametrize("build, width", [
    (machines.cascade_lake, 4),
    (lambda: machines.cascade_lake(share=25), 4),
    (lambda: machines.haswell(2, (3, 6), (2, 3, 6)), 4),
    (lambda: machines.haswell(1, (6, ), (2, ), 0x3c), 4),
    (machines.alder_lake, 6),
    (machines.zen3, 6),
    (machines.zen4, 6),
    (machines.grace, 8), ], ids=[
        "cascade lake", "taking turns", "haswell-ep", "haswell", "alder lake", "zen 3", "zen 4",
        "grace"])
def test_every_column(build, width):
    machine = build()
    result = simulate(machine, "-csv", "--json=lines")
    seconds = rows_of(Path("lines").read_text())[0]["seconds"]
    cells, wanted = cells_of(result.stdout), Expected(machine, seconds, width).cells
    assert not cells.keys() ^ wanted.keys(), result.stderr
    for key, value in wanted.items():
        assert cells[key] == pytest.approx(value, rel=3e-5), key


def test_core_states_counted_on_a_second_thread():
    machine = machines.x86("GenuineIntel", 6, 0x55, 1, 1)
    machine.add_msr()
    machine.pmu("cstate_core", events={"c6-residency": 2}, cpumask=[1])
    machine.count("c6", "cstate_core", 2, [1], 10**8)
    shares = [row["machine.core_state.c6"] for row in rows_of(simulate(machine, "--json").stdout)]
    assert shares == pytest.approx([100 * machine.counts["c6", 1] / TSC] * 4, rel=1e-5)


def test_both_subchannels_of_granite_rapids():
    machine = machines.x86("GenuineIntel", 6, 0xad, 1, 1)
    codes = {"cas_count_read_sch0": 0xcf05, "cas_count_read_sch1": 0xcf06}
    machine.pmu("uncore_imc_0", events=codes, cpumask=[0])
    for code in codes.values():
        machine.count("reads", "uncore_imc_0", code, [0], 10**7)
    system = rows_of(simulate(machine, "--json").stdout)[0]
    assert system["machine.memory.read_bytes"] == 64 * machine.counts["reads", 0]


def test_broadwells_caches():
    machine = machines.x86("GenuineIntel", 6, 0x4f, 1, 1, threads=1)
    codes = {"miss": 0x412e, "plain": 0x08d2, "snooped": 0x07d2, "l2hit": 0x02d1}
    machine.add_core_pmu("cpu", [0], codes)
    miss, plain, snooped, l2hit = (machine.counts[name, 0] for name in codes)
    cells, l2miss = cells_of(simulate(machine, "-csv").stdout), miss + plain + snooped
    assert [cells["System", name] for name in ("L2MISS", "L2HIT", "L3HIT")] == pytest.approx(
        [l2miss / 1e6, l2hit / (l2hit + l2miss), 1 - miss / l2miss], rel=1e-5)


@pytest.mark.parametrize("family, model, width", [
    (6, 0x2d, 4), (6, 0x6a, 5), (6, 0x8f, 6), (6, 0xaa, 6), (6, 0xaf, None), (23, 0x01, 6),
    (23, 0x31, 6), (26, 0x02, 8)])
def test_the_other_models_files_hold_together(family, model, width):
    machine = machines.x86("GenuineIntel" if family == 6 else "AuthenticAMD", family, model, 2, 1)
    machine.add_core_pmu("cpu", machine.cpus, {})
    result = simulate(machine, "--json")
    assert "is named" not in result.stderr and "catalog/" not in result.stderr
    system = rows_of(result.stdout)[0]
    assert system.get("machine.physical_ipc.utilisation") == (
        width and pytest.approx(200 * system["cpu.ipc"] / width, rel=1e-4))


def test_estimates_are_marked():
    result = simulate(machines.cascade_lake(share=25), "--plain", "--json=lines")
    system = rows_of(Path("lines").read_text(), "system")[0]
    assert system["estimated"]["cpu.ipc"] == 0.25 and "machine.memory.read_bytes" not in system[
        "estimated"]
    assert f" {system['cpu.ipc']:.2f}~" in result.stdout


def test_too_few_descriptors_are_named_and_give_no_zeros():
    machine = machines.cascade_lake(cores=8)
    result = call("prlimit", "--nofile=200", FLOPSIGHT, "monitor", "0.01", "-i=1", "--json",
                  "--prometheus=a.prom", env=machine.environment(BUILD))
    assert result.returncode == 0 and "ulimit -n" in result.stderr, result.stderr
    cpus = rows_of(result.stdout, "cpu")
    assert cpus[0]["cpu.instructions"] == machine.counts["I", 0]
    assert cpus[-1]["cpu.instructions"] is None and cpus[-1]["machine.thermal_headroom"]
    assert "cpu.instructions" not in rows_of(result.stdout, "system")[0]


def test_a_gap_has_its_reason():
    cpus = rows_of(simulate(machines.alder_lake(), "--json").stdout, "cpu")
    assert cpus[4]["cpu.flops.fp64.per_second"] is None and "unavailable" not in cpus[0]
    assert "cpu_atom" in cpus[4]["unavailable"]["cpu.flops.fp64.per_second"]


@pytest.mark.parametrize("year, core_states, package_states",
                         [(2016, (3, 6), (3, 6, 7)), (2017, (3, 6, 7), (2, 3, 6, 7, 8, 9, 10))])
def test_header_is_pcms(year, core_states, package_states):
    wanted = shared(f"machines/pcm/pcm-{year}-1socket.csv").read_text().splitlines()
    machine = machines.haswell(1, core_states, package_states, 0x45)
    if year == 2017:
        machine.add_energy(["package"])
        machine.add_coretemp()
    lines = simulate(machine, "-nc", "/csv", "--semicolons", "--pcm-columns").stdout.splitlines()
    assert lines[:2] == wanted[:2]
    assert [cell == "N/A"
            for cell in lines[2].split(";")] == [cell == "N/A" for cell in wanted[2].split(";")]
    longer = simulate(machine, "-nc", "--semicolons").stdout.splitlines()
    assert longer[0].startswith(wanted[0]) and longer[1].startswith(wanted[1])


def perf_codes(model, unit):
    files = shared(f"metrics/perf/x86/{model}").glob("*.json")
    return {
        event["EventName"].upper():
        int(event["EventCode"], 16) >> 8 << 32 | int(event["EventCode"], 16) & 0xff
        | int(event.get("UMask", event.get("RdWrMask", "0")), 16) << 8 for file in files
        if "metric" not in file.name for event in json.loads(file.read_text())
        if event.get("Unit") == unit and "EventCode" in event}


@pytest.mark.parametrize("build, pmu, model, unit, names", [
    (machines.cascade_lake, "uncore_imc_0", "skylakex", "iMC", [
        "UNC_M_CAS_COUNT.RD", "UNC_M_CAS_COUNT.WR"]),
    *[(machines.cascade_lake, "uncore_upi_0", model, "UPI", [
        "UNC_UPI_CLOCKTICKS", "UNC_UPI_RXL_FLITS.ALL_DATA",
        "UNC_UPI_TXL_FLITS.ALL_DATA UNC_UPI_TXL_FLITS.NON_DATA"])
      for model in ("skylakex", "sapphirerapids")],
    (machines.alder_lake, "uncore_imc_free_running_0", "alderlake", "imc_free_running_0", [
        "UNC_MC0_RDCAS_COUNT_FREERUN", "UNC_MC0_WRCAS_COUNT_FREERUN"]),
    (machines.zen3, "amd_df", "amdzen3", "DFPMC", [
        f"DRAM_CHANNEL_DATA_CONTROLLER_{n}" for n in range(8)]),
    *[(machines.zen4, "amd_umc_0", model, "UMCPMC", ["UMC_CAS_CMD.RD", "UMC_CAS_CMD.WR"])
      for model in ("amdzen4", "amdzen5")],
    *[(machines.zen4, "amd_l3", model, "L3PMC", [
        "L3_LOOKUP_STATE.L3_MISS", "L3_LOOKUP_STATE.ALL_COHERENT_ACCESSES_TO_L3"])
      for model in ("amdzen4", "amdzen5")], ])
def test_uncore_encodings_are_perfs(build, pmu, model, unit, names):
    """The double refuses all but its machine's codes, so test_every_column opened these."""
    codes, machine = perf_codes(model, unit), build()
    wanted = {codes[name.split()[0]] | codes[name.split()[-1]] for name in names}
    assert {config for kind, config, *_ in machine.events if kind == machine.types[pmu]} == wanted


def test_idle_states_memory_and_pressure_without_a_pmu():
    machine = machines.x86("GenuineIntel", 6, 0x55, 1, 2, threads=1)
    for cpu in machine.cpus:
        for state, name in enumerate(["POLL", '=C1,"\033']):
            folder = f"{machines.CPU}/cpu{cpu}/cpuidle/state{state}"
            machine.write({"name": name}, folder)
            machine.grows(f"{folder}/time", 50, 50 + (cpu + 1) * (state + 1) * 20)
    machine.grows("proc/pressure/io", "some avg10=0.00 total=5\nfull total=0",
                  "some avg10=0.00 total=35\nfull total=1")
    machine.write({
        "sys/devices/system/node/node0/meminfo":
        "Node 0 MemTotal: 1000 kB\nNode 0 MemFree: 300 kB\nNode 0 FilePages: 200 kB",
        "sys/class/hwmon/hwmon0/name": "k10temp", "sys/class/hwmon/hwmon0/temp1_label": "Tctl",
        "sys/class/hwmon/hwmon0/temp1_input": 61250})
    result = simulate(machine, "--json")
    system, socket, _, cpu, node = rows_of(result.stdout)
    percent = 100e-6 / system["seconds"]
    assert cpu["machine.idle_state._C1___"] == pytest.approx(80 * percent, rel=1e-4)
    assert system["machine.idle_state.POLL"] == pytest.approx(30 * percent, rel=1e-4)
    assert system["machine.pressure.io"] == pytest.approx(30 * percent, rel=1e-4)
    assert node["machine.memory.used_bytes"] == 500 * 1024
    assert socket["machine.temperature"] == 61.25
    assert "cpu.ipc" not in cpu and len(result.stderr.splitlines()) == 1
    assert "EXEC IPC" in result.stderr and "no PMU" in result.stderr


def test_a_cpu_goes_offline_and_comes_back():
    machine = machines.cascade_lake()
    online = Path("online").resolve()
    process = start(FLOPSIGHT, "monitor", "0.02", "--json",
                    env={**machine.environment(BUILD), "PMU_DOUBLE_ONLINE": str(online)})

    def settle(cpus):
        machine.write({f"{machines.CPU}/online": machines.listed(cpus)})
        online.write_text(f" {' '.join(map(str, cpus))} \n")
        rows = {}
        for line in process.stdout:
            row = json.loads(line)
            rows[row["scope"], row.get("cpu")] = row
            if row.get("cpu") == 7 and rows["system", None]["cpu.instructions"] == machine.total(
                    "I", cpus):
                return rows["cpu", 5]
        raise AssertionError(process.stderr.read())

    try:
        assert settle(machine.cpus)["cpu.instructions"] == machine.counts["I", 5]
        gone = settle([cpu for cpu in machine.cpus if cpu != 5])
        assert gone["cpu.instructions"] is None and gone["unavailable"]["cpu.ipc"] == "offline"
        assert settle(machine.cpus)["cpu.instructions"] == machine.counts["I", 5]
    finally:
        process.terminate()
        process.communicate()
    assert process.returncode == 0


def test_run_reports_memory_traffic_once_for_the_node():
    machine = machines.cascade_lake()
    machine.write({"online": "0-2", "node2/cpulist": "3,7"}, "sys/devices/system/node")
    env = {**machine.environment(BUILD), "PMU_DOUBLE_READS": "1"}
    ranks = [
        start(FLOPSIGHT, "run", "-o", "run", "--sampler", "off", "--", "sh", "-c", "echo; read x",
              env={**env, **open_mpi_rank(rank, 2)}) for rank in range(2)]
    assert all(rank.stdout.readline() for rank in ranks)
    printed = "".join(rank.communicate("\n")[1] for rank in ranks)
    report = Report()
    for socket, cpus in machine.sockets.items():
        row = report.row("memory_traffic", socket=socket, numa_node=socket, numa_nodes=socket + 1)
        assert row["read_bytes"] == 64 * machine.total("reads", cpus)
        assert row["written_bytes"] == 64 * machine.total("writes", cpus)
        assert row["bytes_per_second"] == pytest.approx(row["bytes"] / row["seconds"], rel=1e-3)
    assert report.value("memory.traffic.bytes") == sum(row["bytes"]
                                                       for row in report.tables["memory_traffic"])
    assert "Memory traffic by NUMA node" in printed


def test_run_estimates_memory_traffic_that_takes_turns():
    machine = machines.zen3()
    report = record("true", options=["--sampler", "off"],
                    env={**machine.environment(BUILD), "PMU_DOUBLE_READS": "1"})
    assert report.value("memory.traffic.bytes") == 64 * machine.total("lines", machine.cpus)
    assert report.metrics["memory.traffic.bytes"]["status"] == "estimated"
    assert report.row("memory_traffic", socket=1)["read_bytes"] is None


def test_run_says_why_there_is_no_memory_traffic():
    machine = machines.x86("GenuineIntel", 6, 0x55, 1, 2)
    call(FLOPSIGHT, "run", "-o", "run", "true", env={"FLOPSIGHT_SYSROOT": str(machine.root)})
    report = Report()
    assert report.tables["memory_traffic"] == []
    assert "no counters for the memory controllers" in report.metrics["memory.traffic.bytes"][
        "reason"]
