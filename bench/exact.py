#!/usr/bin/env python3
"""What --exact costs, beside valgrind --tool=none: bench/exact.py [WORKLOAD...]

Times are of the whole command by the wall clock, sampling and the report included.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable

from measure import BUILD, FLOPSIGHT, describe_machine, lammps_melt, medians, seconds_for

ROUNDS = 3
PYTHON = """
import sys
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
for _ in range(int(sys.argv[1])):
    fibonacci(22)
    words = {str(i): i * 0.5 for i in range(5000)}
    sorted(words, key=words.get, reverse=True)
"""
LOOPS, DGEMM = str(BUILD / "bench/exact_loops"), str(BUILD / "tests/bin/exact_dgemm")
# The command for an amount of work, that amount, and how much less valgrind is given.
WORKLOADS: dict[str, tuple[Callable[[int], list[str]], int, int]] = {
    "nbody": (lambda steps: [LOOPS, "nbody", str(steps)], 2400, 100),
    "dgemm": (lambda calls: [DGEMM, "480", str(calls)], 500, 500),
    "lammps": (lammps_melt, 8000, 20),
    "triad": (lambda rounds: [LOOPS, "triad", str(rounds)], 25000000, 500),
    "python": (lambda rounds: ["/usr/bin/python3", "-c", PYTHON, str(rounds)], 1000, 10),
}


def counted(command: list[str], *options: str) -> float:
    shutil.rmtree("run", ignore_errors=True)
    return seconds_for([FLOPSIGHT, "run", *options, "-o", "run", "--", *command])


def under_valgrind(command_for: Callable[[int], list[str]], work: int, divisor: int) -> float:
    """Scaled up from a part of the work, with the start-up counted once."""
    start_up, part = (seconds_for(["valgrind", "--tool=none", *command_for(amount)])
                      for amount in (0, work // divisor))
    return start_up + (part - start_up) * divisor


def compare(name: str) -> None:
    command_for, work, divisor = WORKLOADS[name]
    command = command_for(work)
    native, exact = medians(ROUNDS, lambda: seconds_for(command),
                            lambda: counted(command, "--exact"))
    valgrind = under_valgrind(command_for, work, divisor)
    print(f"{name:8} native {native:5.2f} s   --exact {exact / native:5.2f}x   "
          f"valgrind {valgrind / native:6.1f}x   {valgrind / exact:6.1f} times ours", flush=True)


def start_up() -> None:
    command = lammps_melt(0)
    native, plain, exact = medians(5 * ROUNDS, lambda: seconds_for(command),
                                   lambda: counted(command), lambda: counted(command, "--exact"))
    print(f"start    LAMMPS with no steps: native {native:.3f} s, flopsight {plain:.3f} s, "
          f"--exact {exact:.3f} s")


def main() -> None:
    os.environ.update(OPENBLAS_NUM_THREADS="1", OPENBLAS_CORETYPE="Haswell", OMP_NUM_THREADS="1")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or [*WORKLOADS, "start"]:
            start_up() if name == "start" else compare(name)


if __name__ == "__main__":
    main()
