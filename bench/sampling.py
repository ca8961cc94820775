#!/usr/bin/env python3
"""flopsight's sampler beside perf: bench/sampling.py [PART...]. It needs a build with tests."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import (BUILD, FLOPSIGHT, MPIRUN, describe_machine, lammps_melt, medians, output_of,
                     peak_memory, report_of, run, seconds_for)

WITHOUT_PERF = [str(BUILD / "tests/bin/deny_perf")]
PERF_RECORD = ["perf", "record", "-q", "-N", "-B", "--no-bpf-event", "-o", "perf.data"]
PERF_STACKS = [*PERF_RECORD, "-F", "997", "--call-graph", "dwarf"]


def compare(what: str, ours: float, perfs: float, unit: str) -> None:
    print(f"{what:52} {ours:9.3f} {unit:2}  perf {perfs:9.3f} {unit:2}  ratio {ours / perfs:.3f}")


def start_up() -> None:
    def after_idling(command: Callable[[], list[str]], pause: float) -> float:
        time.sleep(pause)
        return seconds_for(command()) * 1e3

    # The kernel switches perf's hooks off after a second without events, and back on slowly.
    for label, pause, rounds in (("back to back", 0, 15), ("after idling", 1.3, 5)):
        ours, timer, perfs = medians(
            rounds, partial(after_idling, lambda: [*run(), "true"], pause),
            partial(after_idling, lambda: [*WITHOUT_PERF, *run(), "true"], 0),
            partial(after_idling, lambda: [*PERF_RECORD, "true"], pause))
        compare(f"true with its report, {label}", ours, perfs, "ms")
    compare("true with its report, by timers", timer, perfs, "ms")


def size_and_report() -> None:
    source = str(BUILD.parent / "src/analysis/profile.c")
    jobs = {
        "LAMMPS": [*MPIRUN, "-np", "2", *lammps_melt(2500)],
        "heat": ["sh", "-c", f"for i in 1 2 3 4 5 6; do {BUILD}/examples/heat; done"],
        "gcc": ["sh", "-c", f"for i in 1 2 3 4 5 6; do gcc -O2 -D_GNU_SOURCE -I{BUILD}/../src "
                            f"-I{BUILD}/generated -S -o /dev/null {source}; done"],
    }
    perf_report = ["perf", "report", "-i", "perf.data", "--stdio", "--no-children", "--inline",
                   "--sort", "symbol,srcline"]
    for name, job in jobs.items():
        elapsed = seconds_for([*run("--rate", "997"), *job])
        output_of([*PERF_STACKS, "-z", *job])
        report = report_of("run")
        samples = report["metrics"]["samples.count"]["value"]
        perf_samples = output_of(["perf", "script", "-i", "perf.data", "-GF", "tid"]).count("\n")
        size = sum(path.stat().st_size for path in Path("run").iterdir())
        compare(f"bytes a sample, {name} ({samples} samples)", size / samples,
                os.path.getsize("perf.data") / perf_samples, "B")
        text, stacks, perfs = medians(
            3, partial(seconds_for, [FLOPSIGHT, "report", "run"]),
            partial(seconds_for, [FLOPSIGHT, "report", "run", "--format", "folded"]),
            partial(seconds_for, perf_report))
        # We look lines up when the job ends, and perf when it reports.
        ending = elapsed - report["job"]["wall_seconds"]
        compare(f"report and stacks, {name}", text + stacks, perfs, "s")
        compare("  with all that `run` adds to the job's time", text + stacks + ending, perfs, "s")


def stolen(seconds: int, prefix: Callable[[], list[str]]) -> float:
    return float(output_of([*prefix(), str(BUILD / "bench/stolen"), str(seconds)]))


def equal_rate() -> None:
    alone, ours, timer, perfs = medians(
        5, partial(stolen, 3, list), partial(stolen, 3, lambda: run("--rate", "997")),
        partial(stolen, 3, lambda: [*WITHOUT_PERF, *run("--rate", "997")]),
        partial(stolen, 3, lambda: PERF_STACKS))
    compare("time taken at 997 Hz, every core busy", ours - alone, perfs - alone, "%")
    print(f"  by timers, at the kernel's tick: {timer - alone:.3f}%; alone it loses {alone:.3f}%")


def one_minute() -> None:
    before, ours, after = stolen(15, list), stolen(60, run), stolen(15, list)
    print(f"time taken from a 60 s job by default: {ours - (before + after) / 2:.3f}%; "
          f"alone it loses {before:.3f}% and {after:.3f}%")


def recorder_memory() -> None:
    """A compiler has more distinct stacks than most jobs."""
    loop = (f"while :; do gcc -O2 -D_GNU_SOURCE -I{BUILD}/../src -I{BUILD}/generated -S "
            f"-o /dev/null {BUILD}/../src/analysis/profile.c; done")
    peaks = peak_memory([*run("--rate", "4000"), "timeout", "45", "sh", "-c", loop])
    print(f"recorder's peak memory under gcc at 4 kHz: {peaks['flopsight-rec']:.1f} MiB")


def shares() -> None:
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    output_of(["cmake", "--install", str(BUILD), "--prefix", "."])
    os.chmod(".", 0o777)
    refused = [*WITHOUT_PERF, *(nobody if os.geteuid() == 0 else []), "env", f"HOME={os.getcwd()}"]
    mpirun, melt = [*MPIRUN, "-np", "2"], lammps_melt(12000)
    for label, prefix in (("perf events", ["env"]), ("timers, unprivileged", refused)):
        for inside in (True, False):
            wrap = ["bin/flopsight", *run()[1:]]
            job = [*mpirun, *wrap, *melt] if inside else [*wrap, *mpirun, *melt]
            output_of([*PERF_RECORD, "-F", "1013", *prefix, *job])
            perfs = output_of(["perf", "report", "-i", "perf.data", "--stdio", "--sort", "symbol",
                               "--comm", "lmp", "--percentage", "relative"])
            functions = report_of("run")["tables"]["functions"]
            ours = {row["function"]: row["percent"] for row in functions}
            top = re.findall(r"([\d.]+)% +\[\.\] (LAMMPS_NS\S+)", perfs)[:4]
            print(f"LAMMPS shares, {label}, flopsight {'inside' if inside else 'outside'} mpirun:",
                  ", ".join(f"{ours.get(name, 0):.1f} (perf {share})" for share, name in top))


PARTS = [start_up, size_and_report, equal_rate, one_minute, recorder_memory, shares]

if __name__ == "__main__":
    print(f"{describe_machine()}, {output_of(['perf', '--version']).strip()}")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in PARTS:
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part()
