#!/usr/bin/env python3
"""What counting I/O adds to a call, beside strace -c. It needs a build with tests."""

import os
import tempfile
from collections.abc import Callable
from functools import partial

from measure import BUILD, describe_machine, medians, output_of, peak_memory, report_of, run

CALLS = str(BUILD / "bench/io_calls")
STRACE = ["strace", "-f", "-c", "-o", "/dev/null"]


def nanoseconds(prefix: Callable[[], list[str]], kind: str, count: int, threads: int) -> float:
    return float(output_of([*prefix(), CALLS, kind, str(count), str(threads)]))


def added(kind: str, count: int, threads: int = 1) -> None:
    alone, ours, traced = medians(
        5, partial(nanoseconds, list, kind, count, threads),
        partial(nanoseconds, run, kind, count, threads),
        partial(nanoseconds, STRACE.copy, kind, count // 50, threads))
    print(f"{kind:6} {threads} thread(s): alone {alone:6.1f} ns, flopsight adds "
          f"{ours - alone:6.1f}, strace -c adds {traced - alone:8.1f}, "
          f"ratio {(ours - alone) / (traced - alone):.4f}")


def million_files() -> None:
    job = [CALLS, "create", "1000000"]
    without = peak_memory([*run("--no-io"), *job])
    counted = peak_memory([*run(), *job])
    written = sum(row["bytes"] for row in report_of("run")["tables"]["file_writes"]
                  if row["path"].startswith(os.getcwd()))
    print(f"a million files, {written:.0f} bytes counted; peak MiB without and with the agent:")
    for name in counted:
        print(f"  {name:16} {without.get(name, 0):6.1f} {counted[name]:6.1f}")


if __name__ == "__main__":
    print(describe_machine())
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        os.chdir(scratch)
        for system_call in ("read", "write"):
            added(system_call, 1_000_000)
        for on_a_path in ("open", "stat"):
            added(on_a_path, 200_000)
        added("write", 1_000_000, os.cpu_count() or 1)
        for buffered in ("fputc", "fwrite"):
            added(buffered, 50_000_000)
        million_files()
