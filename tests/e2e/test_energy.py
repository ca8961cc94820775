"""Energy meters and the machine's description, from captured and made-up /sys trees."""

import os
import tarfile
import time
from pathlib import Path

import pytest

from harness import FLOPSIGHT, Report, call, open_mpi_rank, record, start, write_run

RAPL = "sys/class/powercap/intel-rapl:"
ROOT = {"FLOPSIGHT_SYSROOT": "tree"}


def put(files):
    for name, content in files.items():
        path = Path("tree", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Path("draft").write_text(f"{content}\n")
        os.replace("draft", path)


def captured(name):
    if "FLOPSIGHT_TEST_DATA" not in os.environ:
        pytest.skip("FLOPSIGHT_TEST_DATA does not name the captured machines")
    with tarfile.open(Path(os.environ["FLOPSIGHT_TEST_DATA"], "machines/sysfs", name)) as archive:
        archive.extractall("tree")


def run_through(*steps, ranks=1, options=()):
    """The meters take each step's values while the job runs."""
    jobs = [start(FLOPSIGHT, "run", "-o", "run", "--interval", "10", *options, "sh", "-c",
                  "echo; read line", env={**ROOT, **open_mpi_rank(rank, ranks)})
            for rank in range(ranks)]
    for job in jobs:
        job.stdout.readline()
    for step in steps:
        time.sleep(0.25)
        put(step)
    for job in jobs:
        job.communicate("\n")
    return Report()


def test_counter_that_wraps_three_times_gives_the_exact_total():
    put({f"{RAPL}0/name": "package-0", f"{RAPL}0/max_energy_range_uj": 1000000,
         f"{RAPL}0/energy_uj": 900000})
    readings = [(900000 + 700000 * step) % 1000000 for step in range(1, 5)]
    report = run_through(*({f"{RAPL}0/energy_uj": reading} for reading in readings))
    assert report.value("energy.cpu") == pytest.approx(2.8)
    assert "no memory energy meter" in report.metrics["energy.memory"]["reason"]


def test_cray_node_shared_by_four_ranks_is_counted_once():
    captured("ceems-cray-powercap.tar.gz")
    used = {"energy": 900, "cpu_energy": 80, "memory_energy": 70, **{
        f"accel{n}_energy": 100 + n for n in range(4)}}
    folder = "sys/cray/pm_counters"
    report = run_through({
        f"{folder}/{name}": f"{int(Path('tree', folder, name).read_text().split()[0]) + joules} J"
        for name, joules in used.items()}, ranks=4)
    assert [report.value(f"energy.{part}") for part in ("node", "cpu", "memory", "gpu")] == [
        900, 80, 70, 406]
    assert "node-wide" in report.metrics["energy.node"]["source"]
    assert report.row("energy", part="accelerator", index=3)["joules"] == 103


def test_rapl_adds_packages_and_leaves_out_the_cores_inside_them():
    captured("procfs-powercap-amdgpu.tar.gz")
    report = run_through({f"{RAPL}{zone}/energy_uj":
                          int(Path(f"tree/{RAPL}{zone}/energy_uj").read_text())
                          + joules * 10**6 for zone, joules in [("0", 5), ("a", 7), ("0:0", 3)]},
                         options=["--metric", "cpu.flops.total=600"])
    assert report.value("energy.cpu") == 12 and report.value("energy.cpu.flops_per_joule") == 50


def test_hwmon_power_is_integrated():
    put({"sys/class/hwmon/hwmon3/name": "power_meter",
         "sys/class/hwmon/hwmon3/device/power1_average": 250000000})
    report = run_through({}, {})
    assert report.row("energy", part="node")["watts"] == pytest.approx(250, rel=0.02)
    assert report.metrics["energy.node"]["status"] == "estimated"


def test_meter_that_never_moves_is_unavailable():
    captured("node_exporter-coretemp-powercap.tar.gz")
    cpu = run_through({}).metrics["energy.cpu"]
    assert cpu["value"] is None and "never moved" in cpu["reason"]


def test_clock_and_boost():
    cpu = "sys/devices/system/cpu"
    put({"proc/cpuinfo": "vendor_id\t: AuthenticAMD\ncpu family\t: 25\n"
                         "model\t\t: 48\nstepping\t: 1",
         f"{cpu}/cpu0/acpi_cppc/nominal_freq": 2028, f"{cpu}/cpufreq/boost": 1,
         f"{cpu}/cpu0/topology/core_siblings_list": "0-63,128-191",
         f"{cpu}/cpu0/topology/thread_siblings_list": "0,128"})
    text = " ".join(record("true", env=ROOT).stderr.split())
    assert "(family 25, model 48, stepping 1)" in text
    assert "64 cores per socket; 2.028 GHz nominal, boost on" in text


def metered_node(host, rank, size, joules, seconds, *more):
    meters = [record for number, (kind, index, used) in enumerate(joules, 1) for record in (
        f'meter {{ kind: "{kind}" index: {index} interface: "Cray PM" }}',
        f"series {{ layout: 1 owner: {number} }}", f"point {{ series: {number} values: 0 }}",
        f"point {{ series: {number} time_us: {round(seconds * 1e6)} values: {used} }}")]
    write_run(host, f'header {{ host: "{host}" command: "app" }}',
              f"launch {{ rank: {rank} world_size: {size} }}",
              'layout { name: "energy" scope: METER '
              'columns { name: "joules" kind: COUNTER scale: 1 } }',
              *meters, *more, "end {}")


def test_nodes_with_the_least_and_the_most():
    for rank, joules in enumerate([200, 100, 600]):
        metered_node(f"n{rank}", rank, 3, [("node", -1, joules)], 2)
    row = Report().row("energy", part="node")
    assert [row[key] for key in ("joules", "watts", "mean_node_joules", "least_host", "most_host")
            ] == [900, 450, 300, "n1", "n2"]


def test_figures_of_hpe_s_sample_craypat_report():
    """Its inputs are each rank's samples, energies and writes, worked back from its tables."""
    samples = {"sort": (195, 195), "calcChecksum": (167, 186), "DAXPY": (58, 57),
               "rest": (519, 502)}
    wall = 9474561000
    profile = ['launch { rank: 1 world_size: 2 }', 'module { path: "/app" kind: PROGRAM }']
    for rank in (1, 2):
        profile += [f"process {{ id: {rank} launch: {rank} pid: {rank} }}",
                    f"thread {{ id: {rank} process: {rank} tid: {rank} }}",
                    f"launch_end {{ launch: {rank} time: {wall} wall_ns: {wall} }}"]
    for number, (name, counts) in enumerate(samples.items(), 1):
        profile += [f'function {{ module: 1 address: {number} symbol: "{name}" }}',
                    f"locations {{ functions: {number} offsets: 0 instruction_classes: 0 }}",
                    f"stacks {{ parent_distances: {number} locations: {number} }}",
                    f"samples {{ threads: [1, 2] stacks: [{number}, {number}] "
                    f"weights_us: {[count * 10000 for count in counts]} }}"]
    profile += ['file_counts { launch: 1 paths: ["/timing.csv", "/fom.csv"] files: [1, 2] '
                'processes: [1, 1] counts: [0,0,0, 217,4,196041, 0,0,0,0,0,0, '
                '0,0,0, 1008,9,163590, 0,0,0,0,0,0] }']
    metered_node("pinoak", 0, 2, [("node", -1, 5434), ("cpu", -1, 408), ("memory", -1, 653),
                                  ("accelerator", 0, 861)], wall / 1e9, *profile)

    report = Report()
    for name, expected in {"sort": (20.8, 1.95, 0, 0), "calcChecksum": (18.8, 1.765, 0.095, 10.2),
                           "DAXPY": (6.1, 0.575, 0.005, 1.7)}.items():
        row = report.row("functions", function=name)
        assert (round(row["percent"], 1), round(row["seconds"], 3),
                round(row["imbalance_seconds"], 3),
                round(row["imbalance_percent"], 1)) == expected
    assert [round(row["watts"]) for row in report.tables["energy"]] == [574, 43, 69, 91]
    writes = [(row["bytes_per_write"], round(row["write_bytes_per_second"] / 2**20, 3),
               row["writer_ranks"]) for row in report.tables["files"]]
    assert writes == [(112, 5.876, 1), (54.25, 1.056, 1)]
    assert "9.47 s wall" in call(FLOPSIGHT, "report", "run").stdout
