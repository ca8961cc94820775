#!/usr/bin/env python3
"""Compares flopsight's counts on an idle AMD Instinct GPU with what its kernels are known to do."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def output_of(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def validate(flopsight, program, kernel, folder):
    """Prints a line for each metric, and gives whether all are right."""
    expected = [line.split() for line in output_of(program, kernel, "expect").splitlines()]
    output_of(flopsight, "run", "-o", folder, "--counters",
              ",".join(name for name, _, _ in expected), program, kernel)
    metrics = json.loads(output_of(flopsight, "report", folder, "--format", "json"))["metrics"]
    verdicts = []
    for name, value, tolerance in expected:
        metric = metrics.get(name) or {**metrics["gpu.flops.total"], "value": None}
        counted = metric["value"]
        right = counted is not None and abs(counted - int(value)) <= int(value) * float(tolerance)
        print(f"{'ok' if right else 'WRONG':5} {kernel:8} {name:28} expected {int(value):>18,}",
              f"counted {counted:>18,}" if counted is not None else metric.get("reason"))
        verdicts.append(right)
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flopsight", default=HERE.parents[1] / "build/bin/flopsight")
    parser.add_argument("--arch", help="such as gfx942 (default: hipcc's choice)")
    parser.add_argument("--kernels", help="amd_kernels.hip, built already")
    options = parser.parse_args()
    if not shutil.which(options.flopsight):
        sys.exit(f"{options.flopsight} is not there: run scripts/build, or give --flopsight")
    if not options.kernels and not shutil.which("hipcc"):
        sys.exit("hipcc is not on the PATH")
    with tempfile.TemporaryDirectory() as scratch:
        program = options.kernels or Path(scratch, "amd_kernels")
        if not options.kernels:
            output_of("hipcc", "-O2", "-std=c++17", HERE / "amd_kernels.hip", "-o", program,
                      *([f"--offload-arch={options.arch}"] if options.arch else []))
        verdicts = [validate(options.flopsight, program, kernel, Path(scratch, kernel))
                    for kernel in output_of(program).split()]
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
