"""What the benchmarks share."""

import json
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[1] / "build"
FLOPSIGHT = str(BUILD / "bin/flopsight")
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]


def run(*options: str) -> list[str]:
    """The words before a job that record it afresh in the folder `run`."""
    shutil.rmtree("run", ignore_errors=True)
    return [FLOPSIGHT, "run", "-o", "run", *options, "--"]


def output_of(command: Sequence[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          text=True).stdout


def seconds_for(command: Sequence[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def peak_memory(command: Sequence[str]) -> dict[str, float]:
    """The highest resident MiB of the command and of each of its children, by name."""
    peaks: dict[str, float] = {}
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while job.poll() is None:
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        for pid in (job.pid, *children):
            with suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_text()
                if found := re.search(r"Name:\s+(\S+).*VmHWM:\s+(\d+)", status, re.S):
                    peaks[found[1]] = max(peaks.get(found[1], 0), int(found[2]) / 1024)
        time.sleep(0.005)
    return peaks


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """Takes the measures in turn, so that a slow spell falls on all of them alike."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results)]


def report_of(folder: str) -> Any:
    return json.loads(output_of([FLOPSIGHT, "report", folder, "--format", "json"]))


def lammps_melt(steps: int) -> list[str]:
    """Writes the input into the current folder, and gives the command."""
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    Path("in.melt").write_text(melt[:melt.rindex("run")] + f"run {steps}\n")
    return ["lmp", "-in", "in.melt", "-log", "none", "-screen", "none"]


def describe_machine() -> str:
    model = next((line.split(":")[1].strip() for line in open("/proc/cpuinfo")
                  if line.startswith("model name")), os.uname().machine)
    return f"{model}, {os.cpu_count()} CPUs, Linux {os.uname().release}"
