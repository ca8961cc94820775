"""File I/O, against strace and against arithmetic."""

import os
import re
import shutil
import signal
import struct
from collections import Counter
from pathlib import Path

import pytest

from harness import (BUILD, FLOPSIGHT, MPIRUN, Report, call, children_of, open_mpi_rank, program,
                     record, start)

FILES = program("files")
PYTHON = """
import pathlib, pickle, shutil, subprocess
pathlib.Path("text").write_text("line\\n" * 50000)
pickle.dump([line for line in open("text")], open("pickled", "wb"))
shutil.copyfile("pickled", "copied")
subprocess.run(["sort", "text"], stdout=open("sorted", "w"))
"""
HDF5 = """
import h5py, numpy
with h5py.File("field.h5", "w") as file:
    file.create_dataset("a", data=numpy.arange(300000.0), chunks=(7000,), compression="gzip")
h5py.File("field.h5")["a"][:]
"""
FIO = "fio --name=j --filename=data --size=2m --bs=4k --rw=randrw --numjobs=2 --fallocate=none"
JOBS = {
    "C": [FILES, "descriptors"],
    "C stdio": [FILES, "streams"],
    "C++": [program("files_cpp")],
    "Fortran": [program("files_fortran")],
    "Python": ["/usr/bin/python3", "-c", PYTHON],
    "HDF5": ["/usr/bin/python3", "-c", HDF5],
    "MPI-IO": [*MPIRUN, "-np", "2", program("mpi_files")],
    "tar": ["sh", "-c", "tar cf a.tar -C /usr/include linux && tar xf a.tar"],
    "fio": ["sh", "-c", f"{FIO} --ioengine=psync && {FIO} --ioengine=pvsync2"],
}


def bytes_by_strace(command):
    """Under the current folder, by direction and relative path."""
    calls = "read,write,pread64,pwrite64,readv,writev,preadv,pwritev,preadv2,pwritev2"
    call("strace", "-ff", "-y", "-s0", "-o", "../trace", "--seccomp-bpf", "-e",
         f"{calls},sendfile,copy_file_range", *command)
    totals = Counter()
    for trace in Path("..").glob("trace.*"):
        calls = re.findall(r"^(\w+)\((.*)\) += (\d+)$", trace.read_text(), re.M)
        for name, arguments, size in calls:
            paths = re.findall(r"\d+<(/[^>]*)>", arguments)
            ends = {"sendfile": ["written", "read"], "copy_file_range": ["read", "written"]}
            for direction, path in zip(ends.get(name, ["read" if "read" in name else "written"]),
                                       paths):
                totals[direction, path] += int(size)
    return totals


def bytes_in_report(report):
    return Counter({(direction, row["path"]): row[f"bytes_{direction}"]
                    for row in report.tables["files"] for direction in ("read", "written")})


def under(folder, totals):
    return {(direction, os.path.relpath(path, folder)): size
            for (direction, path), size in totals.items() if size and path.startswith(f"{folder}/")}


@pytest.mark.parametrize("name", JOBS)
def test_bytes_per_file_equal_strace_s(name, scratch, monkeypatch):
    for folder in ("ours", "theirs"):
        Path(folder).mkdir()
    ours = under(scratch / "ours", bytes_in_report(record(*JOBS[name], folder=scratch / "run",
                                                          cwd="ours")))
    monkeypatch.chdir("theirs")
    assert ours and ours == under(scratch / "theirs", bytes_by_strace(JOBS[name]))


def file_row(report, name):
    return report.row("files", path=os.path.abspath(name))


def test_calls_opens_seeks_stats_and_syncs(sampler):
    report = record(FILES, "descriptors", prefix=sampler)
    row = file_row(report, "plain")
    assert [row[key] for key in ("write_calls", "read_calls", "opens", "seeks", "stats", "syncs")
            ] == [3, 3, 2, 1, 1, 1]
    assert row["bytes_per_write"] == pytest.approx(1234 / 3) and row["writer_ranks"] == 1
    assert row["write_bytes_per_second"] == pytest.approx(1234 / row["write_seconds"], abs=1)
    assert report.value("io.bytes_written") == 1234 + 350 + 11 + 2233 + 4321
    assert report.metrics["io.bytes_written"]["status"] == "measured"


def test_time_in_a_call_is_wall_time():
    os.mkfifo("slow")
    report = record("sh", "-c", "(exec >slow; sleep 0.4; echo) & cat slow")
    assert file_row(report, "slow")["read_seconds"] == pytest.approx(0.4, abs=0.15)
    assert report.row("waiting", activity="I/O")["percent"] > 50


def test_standard_streams_are_named_and_the_rest_is_hidden():
    report = record("sh", "-c", f"{FILES} streams; cat /proc/version >version")
    assert report.row("files", path="stdout")["bytes_written"] == len("to standard output\n")
    assert not [row for row in report.tables["files"] if row["path"].startswith(("/proc", "pipe"))]
    hidden = Report("run", "--table", "other_io")
    assert hidden.row("other_io", path="pipe:")["bytes_read"] == 77
    assert hidden.row("other_io", path="/proc/version")["bytes_read"] == os.path.getsize("version")


def test_workers_that_end_by_exit_term_or_kill_are_exact():
    report = record(FILES, "workers")
    assert [file_row(report, name)["bytes_written"] for name in ("shared", "w0", "w1", "w2")] == [
        1300, 10, 11, 12]
    assert report.value("io.bytes_written") == 1333


def test_threads_that_share_a_file_lose_no_count():
    row = file_row(record(FILES, "threads", "20000"), "shared")
    assert (row["write_calls"], row["bytes_written"]) == (80000, 240000)


@pytest.mark.parametrize("form", ["inside", "outside"])
def test_ranks_that_take_part(form):
    run, mpirun = [FLOPSIGHT, "run", "-o", "run"], [*MPIRUN, "-np", "3"]
    call(*(mpirun + run if form == "inside" else run + mpirun), program("mpi_files"))
    row = file_row(Report(), "field")
    assert (row["writer_ranks"], row["bytes_written"]) == (3, 3 << 19)


def test_200000_files_have_exact_totals_and_overflow_by_folder():
    report = record(FILES, "many", "200000")
    rows = [row for row in report.tables["files"]
            if "/even/" in row["path"] or "/odd/" in row["path"]]
    assert sum(row["bytes_read"] for row in rows) == 2000000 and len(rows) < 30000
    assert file_row(report, "odd/*")["opens"] == 100000
    assert file_row(report, "result")["bytes_written"] == 5


def test_raw_system_calls_are_a_remainder():
    report = record(FILES, "raw")
    assert report.row("files", path="[no file]")["bytes_written"] == 1 << 20
    assert report.value("io.bytes_written") == 1 << 20


def test_mapped_file_is_counted_as_mapped_and_as_a_remainder():
    report = record(FILES, "mapped")
    assert file_row(report, "mapped")["bytes_mapped"] == 32 << 20
    if not report.value("io.storage_bytes_written"):
        pytest.skip("the temporary folder is not on a disk")
    assert report.value("io.bytes_written") == pytest.approx(32 << 20, rel=0.1)
    assert report.metrics["io.bytes_written"]["status"] == "estimated"


def test_io_uring_is_noticed():
    assert "io_uring" in record(FILES, "ring").warnings


def test_job_s_own_sandbox_does_not_kill_it():
    report = record(FILES, "sandbox")
    assert file_row(report, "before")["bytes_written"] == 100
    assert report.value("io.bytes_written") == 5100


@pytest.mark.parametrize("mode", ["dlerror", "sandbox", "mlockall", "auxv", "popen"])
def test_agent_does_not_disturb(mode, needs_perf):
    if call(program("delicate"), mode).returncode:
        pytest.skip("it fails here without flopsight")
    report = record(program("delicate"), mode)
    assert report.job["exit_status"] == 0 and report.value("io.bytes_read") < 100000


@pytest.mark.parametrize("agent", ["io", "timer"])
def test_agent_calls_no_string_function_that_the_job_could_replace(agent):
    imports = call("nm", "-Du", BUILD / f"lib/flopsight/libflopsight-{agent}.so").stdout
    assert "dlsym" in imports and not re.findall(r" (?:__)?(?:str|stp|mem)\w+", imports)


def test_pipeline_is_not_file_io():
    report = record("sh", "-c", "head -c 20000000 /dev/zero | cat | wc -c")
    assert report.value("io.bytes_written") == len("20000000\n")
    assert report.value("io.bytes_read") < 100000
    assert Report("run", "--table", "other_io").row("other_io", path="pipe:")["bytes_read"] == 4e7


def test_files_that_are_only_listed_leave_room():
    os.mkdir("many")
    for number in range(30000):
        Path("many", str(number)).touch()
    Path("data").write_bytes(bytes(5000))
    report = record("sh", "-c", "du -s many; cat data | wc -c")
    assert file_row(report, "data")["bytes_read"] == 5000
    assert sum(row["stats"] for row in report.tables["files"] if "/many/" in row["path"]) == 30000


def test_total_that_the_kernel_cannot_check_is_an_estimate():
    report = record("sh", "-c", "(head -c 5000000 /dev/zero >orphan &); sleep 0.3")
    assert report.value("io.bytes_written") == 5000000
    assert report.metrics["io.bytes_written"]["status"] == "estimated"


def test_static_program_has_the_kernel_s_totals():
    report = record(program("single_static"))
    assert report.value("io.bytes_written") == len("done\n")
    assert "not by file, as" in " ".join(report.stderr.split())


@pytest.mark.parametrize("victims", ["recorder", "all"])
def test_counts_survive_a_kill(victims):
    script = "head -c 1000 /dev/zero >out; sleep 1.1; echo; read line; sleep 0.5; echo more >>out"
    with start(FLOPSIGHT, "run", "-o", "run", "sh", "-c", script) as wrapper:
        wrapper.stdout.readline()
        if victims == "all":
            wrapper.send_signal(signal.SIGSTOP)
        os.kill(children_of(wrapper.pid)["flopsight-rec"], signal.SIGKILL)
        wrapper.kill() if victims == "all" else wrapper.communicate("\n")
    report = Report()
    assert file_row(report, "out")["bytes_written"] == (1000 if victims == "all" else 1005)
    assert report.metrics["io.bytes_written"]["status"] == (
        "estimated" if victims == "all" else "measured")
    assert report.value("io.bytes_written") < 1010


def plain_layout(osts, stripe_size=1 << 20, order="<", pool=False, count=None, pattern=1):
    header = struct.pack(f"{order}II16xIHH", 0x0BD30BD0 if pool else 0x0BD10BD0, pattern,
                         stripe_size, len(osts) if count is None else count, 0xFFFF)
    return header + b"p" * 16 * pool + b"".join(struct.pack(f"{order}20xI", ost) for ost in osts)


def composite_layout(*parts):
    offset, entries = 32 + 48 * len(parts), b""
    for number, (begin, end, instantiated, blob) in enumerate(parts):
        entries += struct.pack("<IIQQII16x", number, 0x10 * instantiated, begin, end, offset,
                               len(blob))
        offset += len(blob)
    return (struct.pack("<II6xH16x", 0x0BD60BD0, offset, len(parts)) + entries
            + b"".join(part[3] for part in parts))


LUSTRE = {"LD_PRELOAD": str(BUILD / "tests/doubles/liblustre_double.so")}


def test_lustre_layouts():
    whole = composite_layout((0, 65536, True, plain_layout([], 65536, pattern=0x100)),
                             (65536, 1 << 30, True, plain_layout([7, 2])),
                             (1 << 30, 2**64 - 1, False, plain_layout([], count=0xFFFF)))
    layouts = {"plain": plain_layout([3, 1, 4], 4 << 20), "pool": plain_layout([9], pool=True),
               "swapped": plain_layout([5], order=">"), "composite": whole, "cut": whole[:100]}
    for name, layout in layouts.items():
        Path(f"{name}.lov").write_bytes(layout)
    report = record("sh", "-c", "; ".join(f"echo >{name}" for name in layouts), env=LUSTRE)
    keys = ("stripe_size", "stripe_count", "stripe_offset", "osts", "end")
    found = {name: [tuple(row[key] for key in keys)
                    for row in report.rows("lustre", path=os.path.abspath(name))]
             for name in layouts}
    assert found == {
        "plain": [(4 << 20, 3, 3, "3 1 4", None)], "pool": [(1 << 20, 1, 9, "9", None)],
        "swapped": [(1 << 20, 1, 5, "5", None)], "cut": [],
        "composite": [(65536, 0, None, "MDT", 65536), (1 << 20, 2, 7, "7 2", 1 << 30),
                      (1 << 20, -1, None, None, None)]}


@pytest.mark.parametrize("osts, expected", [([0], ["one_stripe"]), ([0, 1, 2, 3], [])])
def test_many_ranks_on_one_stripe(osts, expected):
    Path("shared.lov").write_bytes(plain_layout(osts))
    ranks = [start(FLOPSIGHT, "run", "-o", "run", shutil.which("dd"), "if=/dev/zero", "of=shared",
                   "bs=1M", "count=1", f"seek={rank}", "conv=notrunc",
                   env={**LUSTRE, **open_mpi_rank(rank, 4)}) for rank in range(4)]
    for rank in ranks:
        rank.communicate()
    assert [name for name in Report().observations if name == "one_stripe"] == expected
