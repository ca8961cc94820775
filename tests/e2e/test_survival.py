"""Rule 3: what was measured survives, and a failure to measure harms nobody."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (AS_NOBODY, FLOPSIGHT, Report, about, call, children_of, is_running,
                     line_marked, messages, needs_root, open_mpi_rank, program, record, start,
                     wait_until)

WORK = program("work")
RUN = [FLOPSIGHT, "run", "-o", "run"]


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start_ranks(size, *command, prefix=(), flopsight=FLOPSIGHT):
    return [start(*prefix, flopsight, "run", "-o", "run", *command, env=open_mpi_rank(rank, size))
            for rank in range(size)]


def test_killing_job_and_recorder_loses_at_most_a_second(sampler):
    with start(*sampler, *RUN, WORK, "endless", "1.5") as wrapper:
        job = int(wrapper.stdout.readline())
        everyone = [wrapper.pid, *children_of(wrapper.pid).values()]
        used = cpu_seconds(job)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in reversed(everyone):
                os.kill(pid, number)
    report = Report()
    assert report.job["complete"] is False and report.job["exit_status"] is None
    assert "incomplete" in call(FLOPSIGHT, "report", "run").stdout
    assert report.seconds("in_parent") >= used - 1.05
    assert report.metrics["cpu.seconds.user"]["status"] == "estimated"
    assert used - 1.05 <= report.value("cpu.seconds.user") <= used + 0.2
    assert report.tables["lines"][0]["file"].endswith("work.c")


def test_another_recorder_takes_over(sampler):
    ranks = start_ranks(2, WORK, "halves", "0.3", prefix=sampler)
    for rank in ranks:
        rank.stdout.readline()
    time.sleep(1)
    recorders = [pid for rank in ranks for name, pid in children_of(rank.pid).items()
                 if name == "flopsight-rec"]
    assert len(recorders) == 1
    os.kill(recorders[0], signal.SIGKILL)
    wait_until(lambda: len(list(Path("run").glob("*.rec"))) == 2)
    time.sleep(0.2)
    printed = [rank.communicate("\n")[1].count("flopsight report\n") for rank in ranks]
    report = Report()
    assert printed == [0, 1] and report.job["ranks"] == 2 and "took over" in report.warnings
    assert report.seconds("in_parent") == about(0.6)
    assert report.seconds("in_forked_child") == about(0.6)
    assert report.value("cpu.seconds.user") == about(1.2)


def test_recorder_outlives_the_rank_that_started_it(sampler):
    first = start(*sampler, *RUN, "sh", "-c", "echo; read line", env=open_mpi_rank(0, 2),
                  start_new_session=True)
    first.stdout.readline()
    second = start(*sampler, *RUN, WORK, "halves", "0.2", env=open_mpi_rank(1, 2))
    second.stdout.readline()
    os.killpg(first.pid, signal.SIGKILL)
    first.communicate()
    assert "flopsight report\n" in second.communicate("\n")[1]
    report = Report()
    assert len(list(Path("run").glob("*.rec"))) == 1 and not report.job["complete"]
    assert report.seconds("in_forked_child") == about(0.2)


def test_stalled_recorder_shows_as_lost_samples(sampler):
    with start(*sampler, *RUN, "--rate", "1000", "sh", "-c",
               f"echo; read line; exec {WORK} halves 1.5") as wrapper:
        wrapper.stdout.readline()
        recorder = children_of(wrapper.pid)["flopsight-rec"]
        os.kill(recorder, signal.SIGSTOP)
        print(file=wrapper.stdin, flush=True)
        wrapper.stdout.readline()
        os.kill(recorder, signal.SIGCONT)
        time.sleep(0.2)
        wrapper.communicate("\n")
    report = Report()
    if os.cpu_count() <= 2:
        assert report.value("samples.lost") > 0 and report.seconds("[not sampled]") > 0.1
    assert sum(row["total_seconds"] for row in report.tables["functions"]) == about(3)


@needs_root
def test_full_disk_gets_one_message(sampler):
    Path("small").mkdir()
    job = f"cat /dev/zero >small/filler 2>/dev/null; {WORK} math 1.2; python3 -c pass; echo fine"
    result = call("unshare", "--mount", "sh", "-c",
                  'mount -t tmpfs -o size=64k none small && exec "$@"', "sh",
                  *sampler, FLOPSIGHT, "run", "-o", "small/run", "sh", "-c", job)
    if "unshare failed" in result.stderr:
        pytest.skip("namespaces are not permitted here")
    assert (result.returncode, result.stdout) == (0, "fine\n")
    assert ["No space left on device" in line for line in messages(result.stderr)] == [True]


def test_file_size_limit_cuts_the_record_short_and_no_more(needs_perf):
    result = call("prlimit", "--fsize=600", *RUN, WORK, "split", "0.3")
    assert result.returncode == 0
    assert ["File too large" in line for line in messages(result.stderr)] == [True]
    assert not Report().job["complete"]


def test_read_only_folder_gets_one_message_for_all_ranks(installed):
    Path("run").mkdir(0o555)
    ranks = start_ranks(3, "sh", "-c", "echo fine; exit 5", flopsight=installed / "bin/flopsight",
                        prefix=AS_NOBODY if os.geteuid() == 0 else ())
    outputs = [rank.communicate() for rank in ranks]
    assert [(rank.returncode, out) for rank, (out, _) in zip(ranks, outputs)] == [(5, "fine\n")] * 3
    said = "".join(err for _, err in outputs).splitlines()
    assert len(said) == 1 and "run: Permission denied" in said[0]


@pytest.mark.parametrize("limit", ["--memlock=0", "--memlock=65536", "--nofile=20"])
def test_low_limits_with_a_rank_on_every_core(installed, limit):
    size = max(len(os.sched_getaffinity(0)), 12 if "nofile" in limit else 2)
    ranks = start_ranks(size, installed / "tests/bin/single", 0.6 / size,
                        flopsight=installed / "bin/flopsight",
                        prefix=["prlimit", limit, *(AS_NOBODY if os.geteuid() == 0 else ())])
    assert [rank.communicate()[0] for rank in ranks] == ["done\n"] * size
    report = Report()
    assert report.job["complete"] and report.job["ranks"] == size
    assert report.seconds("hidden_hot") == about(0.6)


def test_too_few_descriptors_for_perf_is_named(needs_perf):
    report = record(program("single"), "0.2", prefix=["prlimit", "--nofile=11"])
    assert "ulimit -n allows (11)" in " ".join(report.stderr.split())
    assert report.seconds("hidden_hot") == about(0.2)


def test_unprivileged_user_without_perf_gets_the_whole_profile(installed):
    user = AS_NOBODY if os.geteuid() == 0 else []
    result = call(program("deny_perf"), *user, installed / "bin/flopsight", *RUN[1:],
                  installed / "tests/bin/work", "split", "0.4")
    assert "perf_event_open is refused" in result.stderr
    report = Report()
    assert report.row("lines", line=line_marked("work.c", "major"))["seconds"] == about(0.3)
    assert report.metrics["cpu.flops.fp64"]["status"] == "unavailable"
    assert report.metrics["cpu.flops.fp64"]["reason"]


def test_hundreds_of_ranks_make_a_few_files():
    size = 200
    release, hold = os.pipe()
    ranks = [start(*RUN, "cat", env=open_mpi_rank(rank, size), stdin=release,
                   stdout=subprocess.DEVNULL) for rank in range(size)]
    os.close(hold)
    printed = sum(rank.communicate()[1].count("flopsight report\n") for rank in ranks)
    report = Report()
    assert printed == 1 and report.job["ranks"] == size and report.job["complete"]
    assert len(os.listdir("run")) <= 6 and os.listdir(".") == ["run"]


def test_a_run_cut_anywhere_gives_a_partial_report_or_a_clear_error():
    whole = record(WORK, "split", "1").value("samples.count")
    path = next(Path("run").glob("*.rec"))
    content = path.read_bytes()
    counts = []
    for length in [0, 5, 21, *range(30, len(content), len(content) // 25)]:
        path.write_bytes(content[:length])
        result = call(FLOPSIGHT, "report", "run")
        assert "incomplete" in result.stdout or str(path) in result.stderr
        if result.returncode == 0:
            counts.append(Report().value("samples.count") or 0)
    assert counts == sorted(counts) and 0 < counts[-1] <= whole


def test_a_damaged_frame_is_named():
    record(WORK, "split", "0.1")
    path = next(Path("run").glob("*.rec"))
    content = bytearray(path.read_bytes())
    content[-20] ^= 0x40
    path.write_bytes(content)
    report = Report()
    assert not report.job["complete"] and f"{path} is damaged" in report.warnings


def test_background_process_outlives_the_run_unharmed(sampler):
    report = record("sh", "-c", f"(sleep 0.3; {program('single')} 0.1) >late 2>&1 & echo $!",
                    prefix=sampler)
    wait_until(lambda: not is_running(int(report.stdout)))
    assert Path("late").read_text() == "done\n"


def test_run_folder_that_the_job_deletes_is_put_back():
    report = record("sh", "-c", f"rm -r run; {program('single')} 0.2")
    assert report.job["complete"] and report.seconds("hidden_hot") == about(0.2)
