"""The streamed time series, and --tmpdir."""

import csv
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from amd_machine import HIP_JOB, TRIADS, VALU, Machine
from harness import (BUILD, FLOPSIGHT, Report, call, children_of, messages, open_mpi_rank, record,
                     start, wait_until)

HOST = socket.gethostname()
FP64_MONITOR_COLUMNS = """
    sample_id elapsed_seconds gpu_id counter_set total_instructions valu_instructions salu_total
    smem_total vmem_total vmem_rd vmem_wr vmem_rd_cycles vmem_wr_cycles lds_total flat_total
    gds_total exp_gds_total sendmsg_total vskipped_total fp64_add fp64_mul fp64_fma fp64_trans
    fp64_mfma fp32_add fp32_mul fp32_fma fp32_trans fp32_mfma fp16_total bf16_mfma int8_mfma
    int32_total int64_total mfma_total branch_total fp64_valu_pct fp64_total_pct fp64_compute_pct
    mfma_fp64_pct vram_used_mb vram_total_mb gtt_used_mb gtt_total_mb cpu_resident_mb
    cpu_virtual_mb vram_hwm_mb gtt_hwm_mb cpu_resident_hwm_mb cpu_vm_hwm_mb""".split()
WAITING_JOB = ["sh", "-c", "until [ -e end ]; do sleep 0.02; done"]


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines())) if Path(path).exists() else []


def names(pattern):
    return sorted(str(path) for path in Path().glob(pattern))


def test_an_amd_gpus_csv_is_fp64_monitors():
    job = start(FLOPSIGHT, "run", "-o", "run", "--counters", "fp64", "--gpus", "2", "--interval",
                "20", "--output", "out.csv", HIP_JOB, "gpu=2", "await=work", *TRIADS, "await=end",
                env=Machine().env)
    wait_until(lambda: len(rows_of("out.csv")) >= 2)
    Path("work").touch()
    wait_until(lambda: rows_of("out.csv")[-1]["total_instructions"] == "196116480")
    Path("end").touch()
    job.communicate()
    rows = rows_of("out.csv")
    assert list(rows[0])[:50] == FP64_MONITOR_COLUMNS
    assert [row["sample_id"] for row in rows] == [str(i) for i in range(len(rows))]
    last = {key: float(value) for key, value in rows[-1].items()
            if key not in ("counter_set", "host")}
    assert (rows[0]["fp64_fma"], last["fp64_fma"], last["gpu_id"]) == ("0", 3_440_640, 2)
    assert (round(last["fp64_valu_pct"], 2), round(last["fp64_total_pct"], 2)) == (14.29, 5.26)
    assert (last["vram_hwm_mb"], last["gtt_total_mb"], last["power_watts"]) == (300, 4096, 150)
    assert last["cpu_resident_hwm_mb"] > 0
    assert (rows[-1]["counter_set"], rows[-1]["fp32_add"]) == ("fp64", "nan")
    times = [float(row["elapsed_seconds"]) for row in rows]
    assert sum(float(row["fp64_fma_per_second"]) * (time - before) for row, time, before
               in zip(rows[1:], times[1:], times)) == pytest.approx(3_440_640, rel=1e-3)
    assert Report("out.csv").value("gpu.instructions.fp64") == 10_321_920


@pytest.mark.parametrize("pattern, expected", [
    ("out.csv", ["out_gpu1.csv", "out_gpu3.csv"]),
    ("a/%h_gpu%g_rank%r%%.csv", [f"a/{HOST}_gpu{gpu}_rank0%.csv" for gpu in (1, 3)])])
def test_each_gpu_has_a_file(pattern, expected):
    record(HIP_JOB, "gpu=3", f"{VALU}FMA_F64=7", env=Machine().env,
           options=["--gpus", "1,3", "--counters", "fp64", "--output", pattern])
    assert [name for name in names("**/*.csv") if not name.startswith("run/")] == expected
    assert [rows_of(name)[-1]["fp64_fma"] for name in expected] == ["0", "7"]


def test_turns_give_flop_rates_with_their_coverage():
    record(HIP_JOB, f"{VALU}FMA_F64/10", "sleep=500", env=Machine().env,
           options=["--gpus", "0", "--format", "json"])
    rows = [json.loads(line) for line in Path(f"run/{HOST}_gpu0.jsonl").read_text().splitlines()]
    rates = sorted(filter(None, (row["gpu.flops.fp64_per_second"] for row in rows)))
    assert rates[len(rates) // 2] == pytest.approx(128e8, rel=0.4)
    assert 0 < rows[-1]["coverage_percent"] < 100 and rows[-1]["salu_total"] is None


def test_an_amd_gpu_without_counters_streams_its_sensors():
    record("true", env=Machine("gfx1100").env, options=["--gpus", "0", "--output", "out.csv"])
    assert rows_of("out.csv")[-1]["power_watts"] == "150"


def test_nvidia_gpus_stream_their_timeline():
    report = record("sleep", "0.3", env={"LD_LIBRARY_PATH": str(BUILD / "tests/doubles/nvml")},
                    options=["--interval", "50", "--output", "gpu%g.jsonl"])
    streamed = [json.loads(line) for line in Path("gpu0.jsonl").read_text().splitlines()]
    assert streamed == report.rows("gpu_timeline", gpu=0) and len(streamed) > 1


def test_cpu_counters_are_cumulative_with_rates(needs_perf):
    report = record("sh", "-c", "for i in 1 2 3 4 5; do sleep 0.03; done",
                    options=["--counters", "page-faults", "--interval", "20", "--output", "%p.csv"])
    rows = rows_of(*names("*.csv"))
    counts = [int(row["page-faults"]) for row in rows]
    assert counts == sorted(counts) and counts[-1] == report.value("page-faults") > counts[0]
    for before, row in zip(rows, rows[1:]):
        seconds = float(row["seconds"]) - float(before["seconds"])
        assert float(row["page-faults_per_second"]) * seconds == pytest.approx(
            int(row["page-faults"]) - int(before["page-faults"]), abs=0.01)


@pytest.mark.parametrize("form, heading", [("csv", "host,seconds,"), ("text", "Host"),
                                           ("json", "{")])
def test_stdout_has_the_rows_and_all_of_the_jobs_output(form, heading):
    with open("log", "w") as log:
        start(FLOPSIGHT, "run", "--counters", "none", "--format", form, "--output", "stdout", "sh",
              "-c", "echo first; sleep 0.25; echo last", stdout=log).communicate()
    lines = Path("log").read_text().splitlines()
    assert {"first", "last"} <= set(lines) and any(heading in line for line in lines)
    assert sum(HOST[:10] in line for line in lines) >= 1


def test_nodes_do_not_share_a_file():
    call(FLOPSIGHT, "run", "-o", "run", "true", env={**open_mpi_rank(0, 2, local_size=1),
                                                     "FLOPSIGHT_OUTPUT": "out.csv"})
    assert names("*.csv") == [f"out_{HOST}.csv"]


@pytest.mark.parametrize("options, status, message", [
    (["--format", "xml"], 125, "must be csv, json or text"),
    (["--output", "a%d.csv"], 125, 'not "%d"'),
    (["--output", "folder/"], 125, "must name a file"),
    (["--output", "/dev/null/out.csv"], 43, "/dev/null/out.csv cannot be written"),
    (["--tmpdir", "/dev/null/tmp"], 43, "writing to the run folder instead")])
def test_mistakes_are_named_once(options, status, message):
    result = call(FLOPSIGHT, "run", "-o", "run", *options, "sh", "-c", "exit 43")
    assert result.returncode == status
    assert [message in line for line in messages(result.stderr)] == [True]
    assert status == 125 or Report().job["complete"]


def staged_job(*command):
    job = start(FLOPSIGHT, "run", "-o", "run", "--tmpdir", "tmp", "--interval", "20", "--output",
                "out.csv", "--counters", "none", *command)
    wait_until(lambda: any(len(rows_of(name)) > 15 for name in names("tmp/*out.csv")))
    assert len(rows_of("out.csv")) < 15
    return job


def test_tmpdir_is_copied_at_the_end_and_left_empty():
    job = staged_job(*WAITING_JOB)
    Path("end").touch()
    assert "flopsight report" in job.communicate()[1]
    assert len(rows_of("out.csv")) == len(Report().tables["node_timeline"]) > 15
    assert Report().job["complete"] and not names("tmp/*")


def test_tmpdir_is_copied_on_term():
    job = staged_job("sh", "-c", "trap '' TERM; " + WAITING_JOB[2])
    job.terminate()
    wait_until(lambda: len(rows_of("out.csv")) > 15)
    os.kill(children_of(job.pid)["flopsight-rec"], signal.SIGSTOP)
    for pid in (job.pid, *children_of(job.pid).values())[::-1]:
        os.kill(pid, signal.SIGKILL)
    job.communicate()
    assert len(Report().tables["node_timeline"]) > 15


def test_a_new_recorder_goes_on_with_what_is_in_tmpdir():
    job = staged_job(*WAITING_JOB)
    local, final = Path(*names("tmp/*.rec")), Path(*names("run/*.rec"))
    wait_until(lambda: local.stat().st_size > final.stat().st_size)
    staged = local.read_bytes()
    os.kill(children_of(job.pid)["flopsight-rec"], signal.SIGKILL)
    wait_until(lambda: len(names("run/*.rec")) == 2)
    Path("end").touch()
    job.communicate()
    assert final.read_bytes().startswith(staged) and not names("tmp/*")
    times = [float(row["seconds"]) for row in rows_of("out.csv")]
    assert len(times) > 16 and times == sorted(times)
