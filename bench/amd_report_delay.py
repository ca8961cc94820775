"""How long after the last of 8 ranks exits its report appears, on the double's 4 AMD GPUs.

Needs a build with tests, Open MPI and pytest."""

import importlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e"))
amd = importlib.import_module("amd_machine")
harness = importlib.import_module("harness")

REPEATS = 15


def delay_of_one_run() -> float:
    """From just before the last rank's exit handlers until mpirun prints the report."""
    job = harness.start(*harness.MPIRUN, "-np", "8", harness.FLOPSIGHT, "run", "--", "sh", "-c",
                        f"exec {amd.HIP_JOB} gpu=$((OMPI_COMM_WORLD_RANK % 4)) meet=8 "
                        f"{' '.join(amd.TRIADS)} sleep=500 clock", env=amd.Machine().env)
    printed = next(time.monotonic() for line in job.stderr if line.startswith("flopsight report"))
    exits = [int(line) / 1e9 for line in job.communicate()[0].split()]
    return printed - max(exits)


def main() -> None:
    delays = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            delays.append(delay_of_one_run())
    print(f"median {statistics.median(delays):.3f} s, longest {max(delays):.3f} s, {REPEATS} runs")


if __name__ == "__main__":
    main()
