"""GPUs from outside the job, against tests/doubles/nvml.c."""

import pytest

from harness import BUILD, FLOPSIGHT, Report, open_mpi_rank, record, start

DOUBLE = {"LD_LIBRARY_PATH": str(BUILD / "tests/doubles/nvml")}


def watch(visible=None, *options, seconds="0.3", **env):
    if visible is not None:
        env["CUDA_VISIBLE_DEVICES"] = visible
    return record("sleep", seconds, options=options, env={**DOUBLE, **env})


def test_memory_energy_and_unit_activity():
    report = watch("1", seconds="0.7")
    gpu = report.row("gpus", gpu=1, model="Double H100")
    assert gpu["memory_peak_bytes"] == report.value("gpu.memory.peak_bytes") == 2 << 30
    assert gpu["power_watts"] == pytest.approx(200, rel=0.05) and gpu["clock_mhz"] == 1500
    assert report.value("energy.gpu") == pytest.approx(200 * report.job["wall_seconds"], rel=0.2)
    # NVML's metric numbers, plus one for this GPU.
    for unit, busy in {"tensor": 6, "dram": 11, "fp64": 12, "fp32": 13, "fp16": 14}.items():
        assert gpu[f"{unit}_percent"] == report.value(f"gpu.busy.{unit}") == pytest.approx(busy)
    assert report.tables["gpu_timeline"][-1]["power_watts"] == 200
    assert "1 x Double H100" in report.stderr


@pytest.mark.parametrize("visible, options, expected", [
    (None, [], [0, 1, 2, 3]), ("1,0", [], [0, 1]), ("GPU-bb33-0000", [], [2]),
    ("GPU-aa2", [], [1]), ("GPU-aa", [], []), ("", [], []), ("1,9,0", [], [1]),
    ("0", ["--gpus", "1"], [1]), ("0", ["--gpus", "all"], [0, 1, 2, 3]),
    ("0", ["--gpus", "none"], []),
])
def test_choice_of_gpus(visible, options, expected):
    report = watch(visible, *options)
    assert sorted(row["gpu"] for row in report.tables["gpus"]) == expected
    assert expected or report.metrics["energy.gpu"]["reason"]


def test_mistaken_choice_is_named():
    assert '--gpus names no GPU that is here: "7"' in watch(None, "--gpus", "7").warnings


def test_what_a_card_lacks_is_unavailable_not_zero():
    report = watch("2")
    assert "Not Supported" in report.metrics["energy.gpu"]["reason"]
    assert "Hopper" in report.metrics["gpu.busy.fp64"]["reason"]
    assert report.row("gpus")["fp64_percent"] is None
    assert report.value("gpu.memory.peak_bytes") == 3 << 30


@pytest.mark.parametrize("visible", ["MIG-dd55-0000", "3"])
def test_board_s_power_is_not_charged_to_a_slice(visible):
    report = watch(visible)
    assert "MIG slice" in report.metrics["energy.gpu"]["reason"]
    assert report.row("gpus", uuid="MIG-dd55-0000")["power_watts"] is None
    assert report.value("gpu.busy.fp64") == pytest.approx(15)


def test_ranks_that_share_a_gpu_count_it_once():
    ranks = [start(FLOPSIGHT, "run", "-o", "run", "sleep", "0.7",
                   env={**DOUBLE, **open_mpi_rank(rank, 4), "CUDA_VISIBLE_DEVICES": "0"})
             for rank in range(4)]
    for rank in ranks:
        rank.communicate()
    report = Report()
    assert report.row("gpus")["power_watts"] == pytest.approx(100, rel=0.05)
    assert report.value("energy.gpu") == pytest.approx(100 * report.job["wall_seconds"], rel=0.2)


def test_broken_driver_is_named():
    assert "version mismatch" in watch(NVML_DOUBLE_INIT="18").warnings


def test_job_does_not_wait_for_a_driver_that_never_starts():
    report = watch(seconds="0.05", NVML_DOUBLE_DELAY_MS="1000000")
    assert report.job["complete"] and "NVML" in report.metrics["energy.gpu"]["reason"]
