"""The CUDA agent, against the driver and CUPTI of tests/cuda/double.h."""

import json
import os
import signal
import time

import pytest

from harness import (BUILD, FLOPSIGHT, Report, call, children_of, open_mpi_rank, program, record,
                     start)

JOB = program("cuda_job")
# One round of the job's loop.
FP64, FP32, BF16 = 2 * 1000 * 1000, 2 * 64000 * 1000, 4000 * 10**6
pytestmark = pytest.mark.skipif(not os.path.exists(JOB), reason="built without the CUDA headers")


@pytest.fixture(autouse=True)
def machine(scratch, monkeypatch):
    (scratch / "root/proc/driver/nvidia").mkdir(parents=True)
    monkeypatch.setenv("FLOPSIGHT_SYSROOT", str(scratch / "root"))
    monkeypatch.setenv("NVML_DOUBLE_FULL_UUIDS", "1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{BUILD}/tests/doubles/cuda:{BUILD}/tests/doubles/nvml")


def flops(report, *precisions):
    return [report.value(f"gpu.flops.{precision}") for precision in precisions]


def test_flops_times_and_copies():
    report = record(JOB, "loop", 500, "copy", 3, "fork", 1)
    assert report.stdout == "2000 0\n"
    assert flops(report, "fp64", "fp32", "bf16") == [500 * FP64, 500 * FP32, 500 * BF16]
    assert flops(report, "tf32", "fp16", "fp8", "total") == [0, 0, 0, 500 * (FP64 + FP32 + BF16)]
    assert flops(report, "fp64.fma", "fp64.add", "fp64.tensor") == [500 * FP64, 0, 0]
    assert report.metrics["gpu.flops.fp64"]["status"] == "estimated"
    assert report.value("gpu.coverage.counted") == 100
    assert {row["kernel"]: row["launches"] for row in report.tables["gpu_kernels"]} == {
        "triad": 500, "chain": 500, "product": 1000}
    triad = report.row("gpu_kernels", kernel="triad")
    assert triad["seconds"] == pytest.approx(500 * 100e-6)
    assert triad["intensity"] == pytest.approx(FP64 / 4096)
    assert report.row("gpu_copies", direction="to the GPU")["bytes"] == 3 << 20
    # NVIDIA's data sheet has 989.4 TFLOP/s at 1830 MHz.
    peak = report.row("gpu_flops", precision="bf16")["peak_gflops_per_second"]
    assert peak == pytest.approx(989.4e3 * 1980 / 1830, rel=1e-3)
    assert sum(row["launches"] for row in report.tables["gpu_flops_timeline"]) == 2000
    assert "100.0% was counted" in " ".join(report.stderr.split())


def test_idle_time_allows_for_overlap_and_late_records():
    report = record(JOB, "overlap", 100, "rest", 1)
    assert report.value("gpu.seconds.kernels") == pytest.approx(100 * 200e-6)
    busy = report.job["wall_seconds"] - report.value("gpu.seconds.idle")
    assert busy == pytest.approx(100 * 150e-6, rel=1e-3)


@pytest.mark.parametrize("step, units", [
    ("vary", sum(100 + (i * 2654435761 % 2**32 >> 22) for i in range(3000))),
    ("grow", sum(range(100, 3100)))])
def test_varying_work_is_within_its_range(step, units):
    report = record(JOB, step, 3000)
    low, high = flops(report, "fp64.low", "fp64.high")
    assert units * 1000 < low <= units * 2000 <= high < units * 3000
    assert report.value("gpu.coverage.estimated") > 99


def test_exact_measures_nearly_every_launch():
    report = record(JOB, "grow", 3000, options=["--exact=gpu"])
    assert flops(report, "fp64") == [pytest.approx(2000 * sum(range(100, 3100)), rel=0.01)]


def test_graph_is_estimated_from_its_pipes():
    report = record(JOB, "graph", 1000)
    assert report.stdout == "3000 0\n" and report.value("gpu.launches") == 3000
    assert [row["launches"] for row in report.tables["gpu_kernels"]] == [1000] * 3
    assert report.row("gpu_graphs", launches=1000, kernels=3)["bf16"] == 1000 * BF16 / 4
    low, value, high = flops(report, "fp64.low", "fp64", "fp64.high")
    assert low < value < high == 1000 * FP64
    assert report.value("gpu.coverage.estimated") == 100
    assert report.metrics["gpu.flops.fp16"]["status"] == "unavailable"


def test_graph_borrows_from_kernels_that_ran_outside_it():
    report = record(JOB, "loop", 50, "graph", 1000)
    assert flops(report, "fp64", "fp32") == [1050 * FP64, 1050 * FP32]
    assert report.row("gpu_kernels", kernel="triad")["fp64"] == 1050 * FP64


@pytest.mark.parametrize("options", [[], ["--exact=gpu"]])
@pytest.mark.parametrize("before", [0, 30])
def test_kernel_that_waits_for_a_later_launch(options, before):
    report = record(JOB, "loop", before, "meet", 50, options=options)
    assert report.stdout == f"{4 * before + 100} 0\n"
    assert report.row("gpu_kernels", kernel="waiter")["launches"] == 50


def test_communication_is_left_alone_and_said_to_be():
    report = record(JOB, "loop", 100, "nccl", 950, options=["--exact=gpu"])
    assert report.row("gpu_kernels", kernel="ncclDevKernel_AllReduce")["flops"] is None
    assert report.value("gpu.coverage.not_covered") == pytest.approx(50)
    assert "50% of the kernels' time is left out" in report.metrics["gpu.flops.fp64"]["method"]
    assert report.metrics["gpu.flops.tf32"]["status"] == "unavailable"


@pytest.mark.parametrize("env, options, words", [
    ({"CUDA_DOUBLE_FAULT": "forbidden"}, [], ["RestrictProfilingToAdminUsers=0", "SYS_ADMIN"]),
    ({"CUDA_DOUBLE_FAULT": "busy"}, [], ["another process", "dcgmi profile --pause"]),
    ({"CUDA_DOUBLE_CHIP": "GV100"}, [], ["does not know the chip GV100"]),
    ({}, ["--counters", "none"], ["--counters none"])])
def test_times_remain_without_counters(env, options, words):
    report = record(JOB, "loop", 100, "rest", 3, env=env, options=["--gpus", "0", *options])
    assert report.row("gpu_kernels", kernel="triad")["seconds"] == pytest.approx(0.01)
    assert flops(report, "fp64", "tf32", "total") == [None] * 3
    assert all(word in report.warnings for word in words)
    assert report.value("energy.gpu") > 0


def test_cupti_that_is_taken():
    report = record(JOB, "loop", 10, env={"CUDA_DOUBLE_FAULT": "taken"})
    assert report.stdout == "40 0\n" and "holds CUPTI" in report.metrics["gpu.flops.fp64"]["reason"]


def test_steps_back_for_the_job_s_own_profiler():
    report = record(JOB, "loop", 100, "profile", 1, "loop", 5)
    assert report.stdout == "424 4\n" and "stepped back" in report.warnings
    assert report.value("gpu.launches") == 400 and flops(report, "fp64") == [100 * FP64]
    assert report.metrics["gpu.launches"]["status"] == "estimated"


def test_injection_is_only_where_it_can_help(scratch):
    show = ("sh", "-c", 'echo "$CUDA_INJECTION64_PATH"')
    assert "libflopsight-cuda.so" in record(*show, folder="a").stdout
    assert record(*show, folder="b", options=["--gpus", "none"]).stdout == "\n"
    theirs = record(*show, folder="c", env={"CUDA_INJECTION64_PATH": "/their/tool.so"})
    assert theirs.stdout == "/their/tool.so\n" and "another tool" in theirs.warnings
    (scratch / "root/proc/driver/nvidia").rmdir()
    assert record(*show, folder="d").stdout == "\n"


def test_two_gpus_in_one_process_are_matched_by_uuid():
    steps = (JOB, "loop", 100, "second", 1, "loop", 200)
    report = record(*steps, env={"CUDA_DOUBLE_REVERSED": "1"})
    assert {row["gpu"]: row["fp64"] for row in report.tables["gpu_work"]} == {
        1: 100 * FP64, 0: 200 * FP64}
    assert flops(record(*steps, options=["--gpus", "1"], folder="one"), "fp64") == [200 * FP64]


def test_rank_without_the_counters_borrows_from_one_with():
    ranks = [start(FLOPSIGHT, "run", "-o", "run", JOB, "loop", 100 * (rank + 1), "rest", 3,
                   env={**open_mpi_rank(rank, 2), "CUDA_DOUBLE_FAULT": "busy" * rank})
             for rank in range(2)]
    for rank in ranks:
        rank.communicate()
    rows = Report().tables["gpu_ranks"]
    assert [(row["rank"], row["bf16"], row["coverage"]) for row in rows] == [
        (0, 100 * BF16, "counted"), (1, 200 * BF16, "estimated")]


def test_sets_and_raw_counters():
    names = "tensor,fp64,sm__ctas_launched.sum,sm__busy.avg.pct,sm__no_such.sum"
    report = record(JOB, "loop", 200, options=["--counters", names])
    values = {row["name"]: row["value"] for row in report.tables["gpu_counters"]}
    assert values["sm__ctas_launched.sum"] == 7 * 800 and values["sm__no_such.sum"] is None
    assert values["sm__busy.avg.pct"] == pytest.approx(40)
    assert values["gpu.flops.bf16.tensor"] == 200 * BF16 and "gpu.flops.fp32.fma" not in values
    assert "sm__no_such.sum" in report.warnings


@pytest.mark.parametrize("victims", ["all", "recorder"])
def test_counts_survive_a_kill(victims):
    job = start(FLOPSIGHT, "run", "-o", "run", JOB, "loop", 100, "rest", 20, "loop", 100)
    assert job.stdout.readline() == "resting\n"
    time.sleep(1.2)
    children = children_of(job.pid)
    doomed = [job.pid, children.pop("cuda_job")][:2 * (victims == "all")] + list(children.values())
    for pid in doomed:
        os.kill(pid, signal.SIGKILL)
    job.communicate()
    rounds = 100 if victims == "all" else 200
    report = Report()
    assert report.value("gpu.launches") == 4 * rounds
    assert flops(report, "fp64", "bf16") == [rounds * FP64, rounds * BF16]


def test_list_gpus():
    listed = call(FLOPSIGHT, "list", "gpus", "--format", "json", env={"CUDA_VISIBLE_DEVICES": "2"})
    rows = json.loads(listed.stdout)
    assert [(row["name"], row["visible"]) for row in rows[1:3]] == [
        ("Double H100", False), ("Double P100", True)]


def test_doctor_says_why_it_could_not_run_its_kernels():
    findings = json.loads(call(FLOPSIGHT, "doctor", "--format", "json").stdout)
    kernels = next(finding for finding in findings if finding["name"] == "GPU kernels")
    assert kernels["verdict"] == "no" and "cuDevicePrimaryCtxRetain" in kernels["detail"]
