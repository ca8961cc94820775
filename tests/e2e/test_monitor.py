"""`flopsight monitor` on this machine and on captured ones: command line, outputs and programs."""

import os
import re
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

import amd_machine
import machines
from harness import AS_NOBODY, BUILD, FLOPSIGHT, ROOT, call, messages, needs_root, start, wait_until
from monitoring import cells_of, monitor, rows_of, shared, simulate

PROMETHEUS = ROOT / "build-prometheus/usr/bin"
NVML = {"LD_LIBRARY_PATH": str(BUILD / "tests/doubles/nvml")}
# Sockets, cores and CPUs of the whole machine, where a cpuset hides some from hwloc.
WHOLE = {
    "16amd64-8n2c-cpusets": (8, 15, [*range(4), *range(5, 16)]), "32amd64-4s2n4c-cgroup2":
    (4, 32, [*range(32)])}


def hwloc_places(name):
    """Each CPU's socket and core in hwloc's own description."""
    description = next(path for path in shared("machines/hwloc").iterdir()
                       if path.stem == name).read_text()
    places, socket_id, core = {}, None, -1
    for kind, number in re.findall(r'(Package|Core|PU)(?: L#\d+ \(P#|" os_index=")(\d+)',
                                   description):
        if kind == "PU":
            places[int(number)] = (socket_id, core)
        socket_id = int(number) if kind == "Package" else socket_id
        core += kind == "Core"
    return places


def cores_of(places):
    return {frozenset(cpu for cpu in places if places[cpu] == place) for place in places.values()}


@pytest.mark.parametrize("name", [
    "128arm-2pa2n8cluster4co", "16amd64-8n2c-cpusets", "20em64t-hybrid-1p6c2t+2ca4co1t",
    "32amd64-4s2n4c-cgroup2", "32em64t-2n8c+dax+nvme+mic+dimms", "48amd64-4pa2n6c-sparse",
    "64amd64-4s2n4ca2co", "fakememinitiators-1np2c+1npp+gi", "memorysidecaches",
    "offline-cpu0-node0"])
def test_captured_machines(name):
    subprocess.run([
        "tar", "xf",
        shared(f"machines/hwloc/{name}.tar.bz2"), "--strip-components=1", "--exclude=cache",
        "--exclude=pci*", "--exclude=memory[0-9]*"], check=True)
    if not Path("proc/stat").exists():
        Path("proc/stat").write_text("cpu  0\n" + "".join(f"cpu{cpu} 1 1 1 1\n"
                                                          for cpu in range(8)))

    def look(*options):
        text = monitor("0.001", "-i=1", "--json", *options, env={"FLOPSIGHT_SYSROOT": "."}).stdout
        return ({row["cpu"]: (row["socket"], row["core"]) for row in rows_of(text, "cpu")},
                [row["socket"] for row in rows_of(text, "socket")])

    wanted = hwloc_places(name)
    places, sockets = look("--cpuset")
    assert {cpu: place[0]
            for cpu, place in places.items()} == {cpu: place[0] for cpu, place in wanted.items()}
    assert cores_of(places) == cores_of(wanted) and sockets == sorted({
        place[0] for place in wanted.values()})
    whole, all_sockets = look()
    assert (len(all_sockets), len(cores_of(whole)),
            list(whole)) == WHOLE.get(name, (len(sockets), len(cores_of(wanted)), sorted(wanted)))


@pytest.mark.parametrize("user", [[], pytest.param(AS_NOBODY, marks=needs_root)],
                         ids=["own user", "nobody"])
def test_a_pinned_loop_shows_on_its_cpu(user, installed):
    cpu = max(os.sched_getaffinity(0))
    loop = ["taskset", "-c", cpu, "timeout", "0.5", "sh", "-c", "while :; do :; done"]
    result = call(*user, installed / "bin/flopsight", "monitor", "--json", "-yc", cpu, "--", *loop)
    (row, ) = rows_of(result.stdout, "cpu")
    assert result.returncode == 124 and row["cpu"] == cpu
    assert row["machine.time.busy"] + row["machine.time.steal"] > 80
    assert sum(node["machine.memory.installed_bytes"]
               for node in rows_of(result.stdout, "numa")) == pytest.approx(
                   os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"), rel=0.05)
    assert len(messages(result.stderr)) <= 1


@pytest.mark.parametrize("options, scopes", [("-nc -ns", {"system"}),
                                             ("/nc /nsys", {"socket", "numa"}),
                                             ("--nosockets --nosystem", {"cpu"})])
def test_pcms_ways_to_hide_rows(options, scopes):
    assert {
        row["scope"] for row in rows_of(
            monitor(".01", "/i=1", "--json", "--gpus=none", *options.split()).stdout)} == scopes


def test_csv_to_a_file_with_some_cores():
    result = simulate(machines.cascade_lake(), "/yc", "1,4-5", "-csv=out.csv", "-r", "/m",
                      "-silent")
    groups = {
        group for group, _ in cells_of(Path("out.csv").read_text()) if group.startswith("Core")}
    assert groups == {"Core1 (Socket 0)", "Core4 (Socket 0)", "Core5 (Socket 0)"
                      } and not result.stdout
    assert [line.split()[1:5] for line in messages(result.stderr)
            ] == [[option, "has", "no", "meaning"] for option in ("-r", "/m")]


def test_plain_blocks_into_a_pipe():
    machine = machines.cascade_lake()
    lines = simulate(machine, "--sort", "ipc").stdout.splitlines()
    ipc = {cpu: machine.counts["I", cpu] / machine.counts["C", cpu] for cpu in machine.cpus}
    at = lines[1].split().index("IPC")
    assert [(int(line.split()[0]), line.split()[at]) for line in lines[2:10]] == [
        (cpu, f"{ipc[cpu]:.2f}") for cpu in sorted(ipc, key=ipc.get, reverse=True)]
    text = monitor("0.01", "-i=3").stdout
    assert len(text.strip().split("\n\n")) == 3 and "\033" not in text


@pytest.mark.parametrize("arguments, status, cause", [
    ("1x", 2, "the delay must be a number"),
    ("0.00001", 2, "at least"),
    ("1 ls", 2, "goes after --"),
    ("-i=1.5", 2, "whole number"),
    ("-i=x", 2, "must be a number"),
    ("-yc", 2, "needs a value"),
    ("-yc 3-1", 2, "CPU numbers"),
    ("-yc 9999", 2, "CPU 9999"),
    ("-cvs", 2, "did you mean --csv"),
    ("-csv --json", 2, "only one"),
    ("--sort nothing", 2, "UTIL%"),
    ("--", 125, "no program"),
    ("-csv=no/such", 1, "cannot write to no/such"),
    ("--prometheus .", 1, "not a regular file"),
    ("0.01 -csv=/dev/full", 1, "No space left"),
    ("-- ./absent", 127, "cannot run ./absent"), ])
def test_mistakes(arguments, status, cause):
    result = call(FLOPSIGHT, "monitor", *arguments.split())
    assert result.returncode == status and cause in result.stderr


def test_ticks_keep_to_their_schedule_and_monitors_coexist():
    """However late a tick is, the next is due at a multiple of the delay."""
    for process in [
            start(FLOPSIGHT, "monitor", "0.05", "-i=20", "--json", "-nc", "-ns") for _ in range(3)]:
        rows = rows_of(process.communicate()[0], "system")
        ends = [sum(row["seconds"] for row in rows[:n + 1]) for n in range(20)]
        assert len(rows) == 20 and all(end > 0.05 * n - 1e-4 for n, end in enumerate(ends, 1))
        assert process.returncode == 0


def test_a_stop_does_not_shift_the_schedule():
    process = start(FLOPSIGHT, "monitor", "0.1", "-i=9", "--json", "-nc", "-ns", "--gpus=none")
    first = process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    call("sleep", "0.25")
    process.send_signal(signal.SIGCONT)
    seconds = [row["seconds"] for row in rows_of(first + process.stdout.read())]
    process.communicate()
    assert max(seconds) > 0.2 and min((sum(seconds[:n]) + 1e-4) % 0.1 for n in range(4, 10)) < 0.04


def test_a_reader_may_leave():
    result = call("bash", "-o", "pipefail", "-c",
                  f"{FLOPSIGHT} monitor 0.01 -csv -silent | head -3")
    assert (result.returncode, result.stderr, len(result.stdout.splitlines())) == (0, "", 3)


@pytest.mark.parametrize("script, status", [("exit 43", 43), ("kill -SEGV $$", -signal.SIGSEGV)])
def test_the_programs_status_is_ours_and_it_is_read_once(script, status):
    result = call(FLOPSIGHT, "monitor", "-csv", "--", "sh", "-c", script)
    assert result.returncode == status and len(result.stdout.splitlines()) == 3


def test_the_program_is_unchanged_even_if_measuring_fails():
    probe = [
        "sh", "-c",
        "ls /proc/$$/fd; ulimit -n; grep -E '^(SigBlk|SigIgn|Cpus_allowed)' /proc/self/status; cat"]
    prefix = ["prlimit", "--nofile=256:"]
    alone = call(*prefix, *probe, input="typed").stdout
    for options, env in ((["0.001", "-csv=out"], {}), (["0.001", "-csv=/dev/full"], {}),
                         ([], {"FLOPSIGHT_SYSROOT": "."})):
        result = call(*prefix, FLOPSIGHT, "monitor", *options, "--", *probe, input="typed", env=env)
        assert (result.returncode, result.stdout) == (0, alone)
    assert "lists no CPUs" in result.stderr


def test_a_signal_reaches_the_program():
    process = start(FLOPSIGHT, "monitor", "0.01", "-i=1", "-csv=out", "--", "sh", "-c",
                    "trap 'echo term; exit 7' TERM; echo ready; while :; do sleep 0.01; done")
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.communicate()[0] == "term\n" and process.returncode == 7


def test_gpu_rows():
    process = start(FLOPSIGHT, "monitor", "0.05", "--json", "-nc", "-ns", "-nsys", "-i=400",
                    env=NVML)
    gpus = {}
    for line in process.stdout:
        gpus.update({row["gpu"]: row for row in rows_of(line)})
        if len(gpus) == 4 and gpus[1]["gpu.busy.fp64"]:
            break
    process.terminate()
    process.communicate()
    assert (gpus[1]["gpu.power"], gpus[1]["gpu.memory.used_bytes"]) == (200, 2 << 30)
    assert (gpus[1]["gpu.busy.fp64"], gpus[1]["gpu.busy.tensor"]) == (12, 6)
    assert gpus[2]["gpu.busy.sm"] is None and gpus[3]["gpu.power"] is None
    assert "Double H100" in monitor("0.01", "-i=1", "--gpus", "1", env=NVML).stdout
    assert "not there" in monitor("0.01", "-i=1", "--gpus", "9", env=NVML).stderr


def test_amd_gpu_rows_and_names_that_stay_text():
    gpus = amd_machine.Machine()
    gpus.set(1, product_name=b'MI"300\\\x1b[2J\xff')
    machines.Machine("", [(0, [0])], root=gpus.root)
    result = monitor("0.01", "-i=1", "--plain", "--json=lines", "--prometheus=a.prom", env=gpus.env)
    row = rows_of(Path("lines").read_text(), "gpu")[1]
    assert (row["gpu.busy"], row["gpu.power"], row["gpu.memory.used_bytes"]) == (25, 150, 200 << 20)
    assert row["model"] == 'MI"300\\\x1b[2J\\xff' and "\x1b" not in result.stdout
    assert r'model="MI\"300\\\\x1b[2J\\xff"' in Path("a.prom").read_text()


def samples_of(text):
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("flopsight_"))
    return {(name.split("{")[0],
             frozenset(pair for pair in re.findall(r'(\w+)="([^"]*)"', name)
                       if pair[1])): float(value) for name, value in pairs}


@pytest.mark.skipif(not (PROMETHEUS / "promtool").exists(), reason="run scripts/unpack-prometheus")
def test_node_exporter_serves_the_file():
    machine = machines.cascade_lake()
    monitor("--prometheus", "simulated.prom", "--json=lines", "--", *machine.advance(),
            env={**machine.environment(BUILD), **NVML})
    written = Path("simulated.prom").read_text()
    for text in (written, monitor("0.05", "-i=1", "--prometheus", "real")
                 and Path("real").read_text()):
        result = call(PROMETHEUS / "promtool", "check", "metrics", input=text)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    server = start(PROMETHEUS / "prometheus-node-exporter", f"--web.listen-address={address}",
                   "--collector.disable-defaults", "--collector.textfile",
                   "--collector.textfile.directory=.")
    try:
        assert any("Listening on" in line for line in server.stderr)
        served = urllib.request.build_opener(urllib.request.ProxyHandler(
            {})).open(f"http://{address}/metrics").read().decode()
    finally:
        server.kill()
        server.communicate()
    assert "node_textfile_scrape_error 0" in served and samples_of(served) == samples_of(written)
    rows = rows_of(Path("lines").read_text())
    values = [
        value for row in rows for key, value in row.items() if "." in key and value is not None]
    assert sorted(values) == sorted(value for (name, _), value in samples_of(served).items()
                                    if name.split("_")[1] in {row["scope"] for row in rows})


def test_the_prometheus_file_is_always_whole():
    process = start(FLOPSIGHT, "monitor", "0.001", "--prometheus", "a.prom", "--gpus=none")
    wait_until(Path("a.prom").exists)
    seen = set()
    wait_until(lambda: seen.add(Path("a.prom").read_text()) or len(seen) > 30)
    process.terminate()
    process.communicate()
    assert {(text.count("# TYPE"), text[-1]) for text in seen} == {
        (Path("a.prom").read_text().count("# TYPE"), "\n")}
    assert os.listdir() == ["a.prom"]
