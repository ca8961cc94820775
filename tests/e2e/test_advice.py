"""Each observation has a program that raises it and a near twin that does not. Also memory, the
split of wall time, call trees and filters."""

import os
import re
from pathlib import Path

import pytest

from harness import (BUILD, FLOPSIGHT, MPIRUN, Report, about, call, line_marked, program, record)

HABITS, WORK = program("habits"), program("work")
TWO_RANKS = [*MPIRUN, "-np", "2", "--mca", "mpi_yield_when_idle", "0"]
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


@two_cores
@pytest.mark.parametrize("mode, name, evidence", [
    ("uneven-ranks", "rank_imbalance", "rank 1 computes .* work_for"),
    ("chatty-ranks", "mpi_share", "MPI_Allreduce, with 2 ranks on 1 node"),
    ("uneven-threads", "thread_imbalance", "work_for"),
    ("shared-core", "shared_cores", "without a CPU"),
    ("scalar-loop", "scalar_code", "relax_one"),
])
def test_habit_and_its_twin(mode, name, evidence):
    prefix = TWO_RANKS if "ranks" in mode else []
    bad = record(HABITS, mode, "bad", prefix=prefix, folder="bad")
    assert re.search(evidence, bad.observations[name]["evidence"])
    assert bad.observations[name]["advice"] and "\nObservations\n" in bad.stderr
    # On a busy machine ranks wait for each other, which may raise something else.
    good = record(HABITS, mode, "good", prefix=prefix, folder="good").observations
    assert name not in good and (prefix or not good)


@two_cores
def test_threads_waiting_in_openmp():
    env = {"OMP_WAIT_POLICY": "active"}
    report = record(program("openmp_serial"), "serial", env=env)
    assert "openmp_waiting" in report.observations
    assert report.row("waiting", activity="OpenMP waiting")["percent"] > 15
    assert "openmp_waiting" not in record(program("openmp_serial"), folder="good").observations


@pytest.mark.parametrize("size, expected", [("4", ["tiny_writes"]), ("65536", [])])
def test_tiny_writes(size, expected):
    assert list(record(program("files"), "pieces", size).observations) == expected


@pytest.mark.parametrize("size, expected", [("4", ["tiny_reads"]), ("65536", [])])
def test_tiny_reads(size, expected):
    Path("data").write_bytes(bytes(1 << 20))
    assert list(record("dd", "if=data", "of=/dev/null", f"ibs={size}", "obs=1M").observations
                ) == expected


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 4 and Path(
    "/sys/devices/system/cpu/smt/active").read_text() == "1\n", reason="needs two cores")
@two_cores
def test_idle_cores_of_a_batch_job():
    job = [program("single"), "0.5"]
    assert list(record(*job, env={"SLURM_JOB_ID": "1"}).observations) == ["idle_cores"]
    assert not record(*job, folder="own machine").observations


@pytest.mark.parametrize("env, expected", [({"NVML_DOUBLE_IDLE": "1"}, ["idle_gpu"]), ({}, [])])
def test_idle_gpu(env, expected):
    env = {**env, "LD_LIBRARY_PATH": str(BUILD / "tests/doubles/nvml"), "CUDA_VISIBLE_DEVICES": "0"}
    assert list(record("sleep", "1.1", env=env).observations) == expected


@pytest.mark.parametrize("mebibytes, expected", [("95", ["memory_near_limit"]), ("50", [])])
def test_memory_near_its_limit(mebibytes, expected):
    for path in ("tree/sys/fs/cgroup/memory.max",
                 "tree/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(f"{100 << 20}\n")
    report = record(WORK, "memory", "0.1", mebibytes, env={"FLOPSIGHT_SYSROOT": "tree"})
    assert list(report.observations) == expected


@pytest.mark.parametrize("twin, mebibytes", [("good", 100), ("bad", 300)])
def test_memory_that_processes_share_counts_once(twin, mebibytes):
    report = record(HABITS, "shared-memory", twin)
    assert report.value("memory.peak_bytes") / 2**20 == pytest.approx(mebibytes, abs=12)
    assert sum(row["bytes"] for row in report.tables["memory_placement"]) / 2**20 == pytest.approx(
        mebibytes, abs=12)


def test_placement_is_read_where_there_are_several_numa_nodes():
    Path("tree/sys/devices/system/node").mkdir(parents=True)
    Path("tree/sys/devices/system/node/has_memory").write_text("0-1\n")
    if not Path("/proc/self/numa_maps").exists():
        pytest.skip("the kernel has no NUMA support")
    rows = record(WORK, "memory", "0.6", "100", env={"FLOPSIGHT_SYSROOT": "tree"}).tables[
        "memory_placement"]
    assert sum(row["bytes"] for row in rows) / 2**20 == pytest.approx(100, abs=5)


def test_wall_time_is_split():
    report = record("sh", "-c", f"{WORK} split 0.4; sleep 0.6")
    parts = {row["activity"]: row["seconds"] for row in report.tables["waiting"]}
    assert parts["computing"] == about(0.4) and parts["off the CPU"] >= 0.55
    assert sum(parts.values()) == pytest.approx(report.job["wall_seconds"])


def tree(table, *options):
    """Each row's path from its root, and its seconds."""
    path, rows = [], {}
    for row in Report("run", "--table", table, *options).tables[table]:
        path[row["depth"]:] = [row["function"] + (f":{row['line']}" if row["line"] else "")]
        rows[" ".join(path)] = row["total_seconds"]
    return rows


def test_call_trees_and_filters():
    record(WORK, "split", "0.8")
    down = {path.partition(" main ")[2]: seconds for path, seconds in tree("calltree").items()}
    assert down["split"] == about(0.8) and down["split minor_part inlined_leaf"] == about(0.2)
    assert tree("callers")["major_part split main"] == about(0.6)
    assert tree("callers", "--lines")[f"major_part:{line_marked('work.c', 'major')}"] == about(0.6)
    assert not [path for path in tree("calltree", "--threshold", "40") if "minor" in path]
    assert re.search(r"\d  (\s+)split\n.*\d  \1 major_part\n",
                     call(FLOPSIGHT, "report", "run", "--table", "calltree").stdout)

    only = Report("run", "--function", "inlined_leaf")
    assert only.seconds("major_part") == 0 and only.tables["functions"][0]["percent"] > 90
    assert Report("run", "--to", "0.5").seconds("minor_part") == 0
    assert Report("run", "--from", "0.5").seconds("minor_part") == about(0.2)
    assert "--rank must be a list" in call(FLOPSIGHT, "report", "run", "--rank", "2-").stderr


def test_profiles_by_rank_and_by_thread():
    report = record(WORK, "growing", "0.2", prefix=TWO_RANKS)
    assert "No sample matches the filter: ranks 9" in Report("run", "--rank", "9").warnings
    second = Report("run", "--rank", "1")
    assert second.row("functions", function="on_every_rank")["seconds"] == about(0.6)
    by_rank = Report("run", "--table", "rank_functions")
    rows = by_rank.rows("rank_functions", function="on_every_rank")
    assert [(row["rank"], row["seconds"]) for row in rows] == [(0, about(0.2)), (1, about(0.6))]

    report = record(WORK, "threads", "0.5", folder="threads")
    by_thread = Report("threads", "--table", "thread_functions")
    rows = by_thread.rows("thread_functions", function="thread_work")
    assert sorted(row["seconds"] for row in rows) == [about(0.1), about(0.1), about(0.3)]
    assert {row["tid"] for row in rows} <= {row["tid"] for row in report.tables["threads"]}


def test_lammps_with_dump_files_fills_every_table():
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    Path("in.melt").write_text(re.sub(r"run\s+\d+", "dump d all atom 50 dump.melt\nrun 600", melt))
    report = record("lmp", "-in", "in.melt", prefix=TWO_RANKS)
    for table in ("waiting", "groups", "functions", "instructions", "ranks", "file_reads",
                  "file_writes", "memory_placement", "machine", "node_timeline"):
        assert report.tables[table], table
    dump = report.row("files", path=os.path.abspath("dump.melt"))
    assert (dump["bytes_written"], dump["writer_ranks"]) == (os.path.getsize("dump.melt"), 1)
    assert max(map(len, report.stderr.splitlines())) <= 100
