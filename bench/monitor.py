#!/usr/bin/env python3
"""The cost of `flopsight monitor`: bench/monitor.py [perf] [start] [large] [memory]

Needs a build with tests, and permission to count whole CPUs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from measure import BUILD, FLOPSIGHT, describe_machine, medians, output_of

MONITOR = [FLOPSIGHT, "monitor", "--silent"]
PCM_EVENTS = "instructions,cycles,ref-cycles,r20d1,r04d1,r10d1,r02d1,msr/tsc/"


def simulated(kind: str, cpus: int) -> dict[str, str]:
    os.chdir(tempfile.mkdtemp(dir="."))
    script = str(BUILD.parent / "tests/e2e/machines.py")
    return dict(json.loads(output_of([sys.executable, "-B", script, str(BUILD), kind, str(cpus)])))


def per_tick(command: Sequence[str], env: dict[str, str], ticks: int, user_only: bool) -> float:
    """Microseconds of CPU time, without the start: the difference between two lengths of run."""
    def cost(count: int) -> float:
        process = subprocess.Popen([word.replace("TICKS", str(count)) for word in command],
                                   env={**os.environ, **env}, stdout=subprocess.DEVNULL,
                                   stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        return float(usage.ru_utime + (0 if user_only else usage.ru_stime))
    return 1e6 * (cost(ticks + 5) - cost(5)) / ticks


def against_perf() -> None:
    # Without a PMU, this double turns each hardware event into a real software one for both tools.
    double = {"LD_PRELOAD": str(BUILD / "tests/doubles/libpmu_double.so")}
    machine = {**simulated("cores", os.cpu_count() or 1), **double}
    cases: list[tuple[str, list[str], dict[str, str], str, dict[str, str]]] = [
        ("pcm's 8 events", ["--pcm-columns"], machine, PCM_EVENTS, double),
        ("msr/tsc/ alone", ["--pcm-columns"], {}, "msr/tsc/", {}),
        ("msr/tsc/, and for us all else that is readable", [], {}, "msr/tsc/", {})]
    for name, options, env, events, perf_env in cases:
        ours = [*MONITOR, "0.01", "-i=TICKS", "-csv", *options]
        perf = ["perf", "stat", "-a", "-A", "-I", "10", "--interval-count", "TICKS", "-x,", "-e",
                events]
        mine, theirs = medians(5, partial(per_tick, ours, env, 200, False),
                               partial(per_tick, perf, perf_env, 200, False))
        print(f"10 ms, {name}: {mine:.0f} us a tick, perf {theirs:.0f} us: {mine / theirs:.2f}")


def first_line_after(env: dict[str, str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen([*MONITOR, "0.1", "-i=1"], env={**os.environ, **env},
                          stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        late = time.perf_counter() - start - 0.1
        process.stdout.read()
    return 1e3 * late


def start() -> None:
    real, large = medians(11, partial(first_line_after, {}),
                          partial(first_line_after, simulated("server", 256)))
    print(f"first line: the delay plus {real:.1f} ms; on 256 simulated CPUs, plus {large:.1f} ms")


def large() -> None:
    env = simulated("server", 256)
    for option in ("-csv", "--plain", "--json", "--prometheus=out.prom"):
        # Linux tells the modes apart by sampling, which a periodic load would fool.
        back_to_back = [*MONITOR, "0.0001", "-i=TICKS", option]
        paced = [*MONITOR, "0.005", "-i=TICKS", option]
        user, both = medians(3, partial(per_tick, back_to_back, env, 1000, True),
                             partial(per_tick, paced, env, 200, False))
        print(f"256 CPUs, {option}: {user:.0f} us a tick in user mode, {both:.0f} with the kernel")


def memory() -> None:
    command = [*MONITOR, "0.0001", "-csv", "--json=/dev/null"]
    with subprocess.Popen(command, env={**os.environ, **simulated("server", 8)},
                          stdout=subprocess.PIPE) as process:
        assert process.stdout
        for tick, _ in zip(range(-1, 100_001), process.stdout):
            if tick in (100, 10_000, 100_000):
                status = Path(f"/proc/{process.pid}/status").read_text()
                print(f"resident after {tick} ticks: {status.split('VmRSS:')[1].split()[0]} KiB")
        process.stdout.close()


if __name__ == "__main__":
    parts = {"perf": against_perf, "start": start, "large": large, "memory": memory}
    print(describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in sys.argv[1:] or parts:
            parts[part]()
