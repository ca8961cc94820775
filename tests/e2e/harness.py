"""Runs the built command as a user would, and reads its reports."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD_DIR", ROOT / "build"))
FLOPSIGHT = str(BUILD / "bin/flopsight")
SANITIZED = "FLOPSIGHT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root to set the scene")


def program(name):
    return str(BUILD / "tests/bin" / name)


def words(command):
    return [word if isinstance(word, bytes) else str(word) for word in command]


def call(*command, env=None, **options):
    """Runs to the end. `env` adds to the environment."""
    return subprocess.run(words(command), capture_output=True, text=True, timeout=120,
                          errors="backslashreplace", env={**os.environ, **(env or {})}, **options)


def start(*command, env=None, **options):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               **options}
    return subprocess.Popen(words(command), text=True, env={**os.environ, **(env or {})}, **options)


class Report:
    def __init__(self, folder="run", *options):
        result = call(FLOPSIGHT, "report", folder, "--format", "json", *options)
        assert result.returncode == 0, result.stderr
        self.json = json.loads(result.stdout)
        self.job, self.metrics, self.tables = (self.json[k] for k in ("job", "metrics", "tables"))
        self.observations = {seen["name"]: seen for seen in self.json["observations"]}
        self.warnings = " ".join(self.json["warnings"])

    def value(self, metric):
        return self.metrics[metric]["value"]

    def rows(self, table, **wanted):
        return [row for row in self.tables[table] if wanted.items() <= row.items()]

    def row(self, table, **wanted):
        rows = self.rows(table, **wanted)
        assert len(rows) == 1, f"{wanted} in {self.tables[table][:8]}"
        return rows[0]

    def seconds(self, function):
        return sum(row["total_seconds"] for row in self.rows("functions", function=function))


def record(*command, prefix=(), options=(), folder="run", **settings):
    """Runs a job that must succeed under flopsight, and gives its report."""
    result = call(*prefix, FLOPSIGHT, "run", "-o", folder, *options, "--", *command, **settings)
    assert result.returncode == 0, result.stderr
    report = Report(folder)
    report.stdout, report.stderr = result.stdout, result.stderr
    return report


def write_run(host, *records, folder="run"):
    """Makes a record file from records in protobuf's text form, with the standard tools."""
    text = "".join(f"records {{ {record} }}\n" for record in records)
    packed = subprocess.check_output(["protoc-c", "-I", ROOT / "src/record", "--encode=rec.Frame",
                                      "run.proto"], input=text.encode())
    frame = subprocess.check_output(["zstd", f"--stream-size={len(packed)}"], input=packed)
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"{host}.0.rec").write_bytes(b"P*M\x18\x0d\0\0\0flopsight\x01\0\0\0" + frame)


def about(seconds):
    """Sampled CPU time. Timers move by whole ticks, and a busy host steals some."""
    return pytest.approx(seconds, rel=0.25, abs=0.03)


def messages(stderr):
    return [line for line in stderr.splitlines() if line.startswith("flopsight: ")]


def line_marked(source, mark):
    lines = (ROOT / "tests/programs" / source).read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if f"/* line: {mark} */" in line)


def open_mpi_rank(rank, size, job="7", local_size=None):
    """What Open MPI's launcher puts in a rank's environment."""
    return {"OMPI_COMM_WORLD_RANK": str(rank), "OMPI_COMM_WORLD_SIZE": str(size),
            "OMPI_COMM_WORLD_LOCAL_SIZE": str(local_size or size), "PMIX_NAMESPACE": job}


def children_of(pid):
    """By name."""
    pids = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {Path(f"/proc/{child}/comm").read_text().strip(): int(child) for child in pids}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
