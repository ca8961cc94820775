"""AMD GPUs, against the double of rocprofiler-sdk and a made-up /sys."""

import os
import signal
import statistics
from pathlib import Path

import pytest

from amd_machine import HIP_JOB, MIB, TRIADS, VALU, Machine, metrics_table, write
from harness import (BUILD, FLOPSIGHT, MPIRUN, Report, call, children_of, is_running,
                     open_mpi_rank, program, record, start, wait_until)

FP64 = ["--counters", "fp64"]
FMA = "gpu.instructions.fp64.fma"


def count(*steps, machine=None, options=FP64, **env):
    return record(HIP_JOB, *steps, options=options, env={**(machine or Machine()).env, **env})


def fma_so_far(folder="run"):
    if call(FLOPSIGHT, "report", folder).returncode:
        return None
    return Report(folder).metrics.get(FMA, {}).get("value")


@pytest.mark.parametrize("rocm, hsa_delay", [(6, "0"), (7, "0"), (6, "150"), (7, "150")])
def test_the_triads_give_fp64_monitors_figures(rocm, hsa_delay):
    report = count(*TRIADS, "fork", machine=Machine(rocm=rocm), AMD_DOUBLE_HSA_DELAY=hsa_delay)
    for kind in ("add", "mul", "fma"):
        metric = report.metrics[f"gpu.instructions.fp64.{kind}"]
        assert (metric["value"], metric["status"]) == (3_440_640, "measured")
    assert "FP64 is 14.29% of VALU and 5.26% of all instructions" in " ".join(report.stderr.split())
    assert report.row("amd_instructions", kind="fp64")["instructions"] == 10_321_920
    assert report.row("amd_gpus", gpu=0)["active_samples"] >= 1
    assert report.row("amd_gpus", gpu=1)["active_samples"] == 0
    assert report.value("gpu.flops.fp64") == 64 * 4 * 3_440_640
    assert "--counters" in report.metrics["gpu.flops.fp32"]["reason"]


def test_matrix_flops_are_not_zero_where_only_their_instructions_were_counted():
    report = count(*TRIADS, f"{VALU}MFMA_F64=5")
    assert report.value("gpu.flops.fp64.vector") == 64 * 4 * 3_440_640
    assert report.value("gpu.flops.fp64") is None


@pytest.mark.parametrize("chip, prefix", [("gfx90a", "TCC_EA_"), ("gfx942", "TCC_EA0_"),
                                          ("gfx950", "TCC_EA0_")])
def test_the_default_takes_turns_to_cover_every_precision(chip, prefix):
    paces = {f"{VALU}FMA_F64": 10, f"{VALU}ADD_F32": 20, f"{VALU}MFMA_MOPS_F16": 40,
             f"{VALU}MFMA_MOPS_BF16": 80, f"{prefix}WRREQ": 50}
    report = count(*(f"{name}/{pace}" for name, pace in paces.items()), "sleep=900",
                   machine=Machine(chip), options=["--gpus", "0"])
    for name, per_second in {"gpu.flops.fp64": 128e9 / 10, "gpu.flops.fp32": 64e9 / 20,
                             "gpu.flops.fp16.matrix": 512e9 / 40, "gpu.flops.bf16": 512e9 / 80,
                             "gpu.hbm.bytes_written": 32e9 / 50}.items():
        assert 0.9 * 0.6 < report.value(name) / per_second < report.job["wall_seconds"] * 1.5
        assert report.metrics[name]["status"] == "estimated"
        assert "% of the time" in report.metrics[name]["method"]
        assert 0 < report.row("amd_counters", metric=name)["coverage_percent"] < 100
    assert report.value("gpu.flops.fp16.vector") == 0
    assert report.value("gpu.flops.total") == pytest.approx(
        sum(report.value(f"gpu.flops.{p}") for p in ("fp64", "fp32", "fp16", "bf16")))
    assert (report.value("gpu.flops.fp8") is None) == (chip == "gfx90a")


@pytest.mark.parametrize("chip, events, expected", [
    ("gfx90a", {"TCC_EA_RDREQ": 10, "TCC_EA_RDREQ_32B": 3}, 3 * 32 + 7 * 64),
    ("gfx942", {"TCC_EA0_RDREQ": 10, "TCC_EA0_RDREQ_32B": 3, "TCC_BUBBLE": 2}, 96 + 256 + 5 * 64),
    ("gfx950", {"TCC_EA0_RDREQ_32B": 3, "TCC_EA0_RDREQ_64B": 5, "TCC_EA0_RDREQ_128B": 2}, 672)])
def test_one_metric_is_counted_exactly_beside_the_cpus_events(chip, events, expected):
    report = count(*(f"{name}={n}" for name, n in events.items()), "SQ_INSTS=21",
                   machine=Machine(chip), options=["--counters", "page-faults,gpu.hbm.bytes_read",
                                                   "--metric", "twice=2*SQ_INSTS"])
    assert (report.value("gpu.hbm.bytes_read"), report.value("twice")) == (expected, 42)
    assert report.metrics["gpu.hbm.bytes_read"]["status"] == "measured"
    assert report.rows("counters", metric="page-faults")


def test_a_set_that_the_sdk_finds_too_large_takes_turns():
    report = count(f"{VALU}FMA_F64/10", "sleep=400", AMD_DOUBLE_SQ_LIMIT="4")
    assert report.metrics[FMA]["status"] == "estimated"
    assert 0.2e8 < report.value(FMA) < report.job["wall_seconds"] * 1.5e8


def test_a_counter_that_the_sdk_lacks_costs_only_itself():
    report = count(*TRIADS, machine=Machine(lacking=[f"{VALU}TRANS_F64"]))
    assert report.value(FMA) == 3_440_640
    assert f"has no counter {VALU}TRANS_F64" in report.metrics["gpu.instructions.fp64"]["reason"]


@pytest.mark.parametrize("chip, options, env, reason", [
    ("gfx942", [], {"LD_LIBRARY_PATH": ""}, "not on the library path"),
    ("gfx942", [], {"AMD_DOUBLE_DENY": "1"}, "rocprofiler_start_context failed with status 40"),
    ("gfx942", ["--counters", "none"], {}, "--counters none"),
    ("gfx1100", [], {}, "no counters for gfx1100")])
def test_without_counters_the_job_runs_and_its_memory_is_seen(chip, options, env, reason):
    report = count(*TRIADS, machine=Machine(chip), options=options, **env)
    assert reason in report.metrics["gpu.flops.fp64"]["reason"]
    assert reason in " ".join(report.stderr.split())
    assert report.value("gpu.memory.peak_bytes") == 1000 * MIB


def test_a_job_that_never_starts_rocm_has_no_flops():
    report = record("true", env=Machine().env)
    assert "started ROCm" in report.metrics["gpu.flops.total"]["reason"]


def test_a_machine_without_amd_gpus_sets_no_variable():
    env = {**Machine().env, "FLOPSIGHT_SYSROOT": str(Path.cwd())}
    assert "ROC" not in record("sh", "-c", "env | cut -d= -f1", env=env).stdout.replace("PROC", "")


@pytest.mark.parametrize("tools, loaded", [("libm.so.6", 1), ("libm.so.6:libc.so.6:", 2),
                                           ("libm.so.6:dropped-by-the-sdk.so", 1)])
def test_the_users_own_tools_load_as_without_us(tools, loaded, installed):
    env = {**Machine().env, "ROCP_TOOL_LIBRARIES": tools}
    ours = call(installed / "bin/flopsight", "run", "-o", "run", *FP64, HIP_JOB, *TRIADS, env=env)
    assert ours.stdout == call(HIP_JOB, env=env).stdout and ours.stdout.count("\n") == loaded
    assert Report().value(FMA) == 3_440_640


@pytest.mark.parametrize("options, env, expected", [
    (["--gpus", "2,0"], {"FLOPSIGHT_GPUS": "1", "ROCR_VISIBLE_DEVICES": "3"}, [0, 2]),
    ([], {"FLOPSIGHT_GPUS": "1", "ROCR_VISIBLE_DEVICES": "3"}, [1]),
    ([], {"ROCR_VISIBLE_DEVICES": "3,1,2", "HIP_VISIBLE_DEVICES": "0,2"}, [2, 3]),
    ([], {"ROCR_VISIBLE_DEVICES": "GPU-F0A2000000000000,9,0"}, [2]),
    ([], {"ROCR_VISIBLE_DEVICES": ""}, []),
    ([], {"CUDA_VISIBLE_DEVICES": "1"}, [1]),
    (["--gpus", "all"], {"ROCR_VISIBLE_DEVICES": "1", "AMD_DOUBLE_HIDDEN": "13"}, [0, 1, 2, 3]),
    (["--gpus", "none"], {}, [])])
def test_gpu_choice(options, env, expected):
    steps = [step for gpu in range(4) for step in (f"gpu={gpu}", f"{VALU}FMA_F64={10 ** gpu}")]
    report = count(*steps, options=FP64 + options, **env)
    assert [row["gpu"] for row in report.tables["gpus"]] == expected
    counted = [1] if "AMD_DOUBLE_HIDDEN" in env else expected
    assert (fma_so_far() or 0) == sum(10 ** gpu for gpu in counted)
    assert "NVIDIA" not in report.warnings


def test_a_gpu_that_is_not_here_is_named():
    report = count(options=["--gpus=1,7"])
    assert '--gpus names an AMD GPU that is not here: "1,7"' in report.warnings


@pytest.mark.parametrize("revision", [3, 5])
def test_energy_memory_and_load(revision):
    machine = Machine()
    # GPU 1 is the second die of an MI250.
    machine.set(0, gpu_metrics=metrics_table(1000, revision))
    machine.set(1, gpu_metrics=metrics_table(0, revision), **{"hwmon/hwmon3/power1_input": 0})
    job = start(FLOPSIGHT, "run", "-o", "run", "--gpus", "0,1", *FP64, HIP_JOB, "await=end",
                env=machine.env)
    wait_until(lambda: fma_so_far() == 0)
    machine.set(0, gpu_metrics=metrics_table(1250, revision), mem_info_vram_used=900 * MIB,
                mem_info_gtt_used=30 * MIB)
    wait_until(lambda: Report().row("high_water_marks", memory="gtt")["most_bytes"] == 30 * MIB)
    machine.set(0, mem_info_vram_used=0, mem_info_gtt_used=0)
    Path("end").touch()
    job.communicate()
    report = Report()
    assert (report.value("energy.gpu"), report.metrics["energy.gpu"]["status"]) == (250, "measured")
    assert report.value("gpu.busy") == pytest.approx(25)
    assert report.row("gpus", gpu=1)["energy_joules"] is None
    assert report.rows("gpu_timeline", gpu=0)[-1]["power_watts"] == 150
    assert report.row("high_water_marks", memory="vram") == pytest.approx({
        "memory": "vram", "of_each": "GPU", "count": 2, "least_bytes": 200 * MIB,
        "most_bytes": 900 * MIB, "mean_bytes": 550 * MIB, "total_bytes": 1100 * MIB,
        "deviation_bytes": statistics.stdev([200 * MIB, 900 * MIB])})


def test_energy_is_estimated_from_power_where_the_firmwares_table_is_unknown():
    machine = Machine()
    write(machine.file(0, "gpu_metrics"), metrics_table(5, revision=9))
    report = count("sleep=200", machine=machine, options=["--gpus", "0"])
    times = [row["seconds"] for row in report.tables["gpu_timeline"]]
    assert report.value("energy.gpu") == pytest.approx(150 * (times[-1] - times[0]), abs=0.01)
    assert report.metrics["energy.gpu"]["status"] == "estimated"


def eight_ranks(ending, form):
    """Rank r adds 10^r on GPU r mod 4, once all have started."""
    rank = ["sh", "-c", f'r=$OMPI_COMM_WORLD_RANK; exec {HIP_JOB} gpu=$((r % 4)) meet=8 '
            f'{VALU}FMA_F64=$(printf "1%.${{r}}s" 0000000) meet=16 {ending}']
    ours, launcher = [FLOPSIGHT, "run", "-o", "run", *FP64, "--"], [*MPIRUN, "-np", "8"]
    return (launcher + ours if form == "inside" else ours + launcher) + rank


@pytest.mark.parametrize("form", ["inside", "outside"])
def test_eight_ranks_share_four_gpus(form):
    result = call(*eight_ranks("", form), env=Machine().env)
    report = Report()
    assert result.returncode == 0 and "11,111,111" in result.stderr
    assert (report.value(FMA), report.metrics[FMA]["status"]) == (11_111_111, "measured")
    for gpu in range(4):
        assert report.row("amd_gpus", gpu=gpu)["gpu.instructions.fp64"] == 10_001 * 10 ** gpu
    assert report.value("gpu.memory.peak_bytes") == 1000 * MIB


def descendants(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return children + [pid for child in children for pid in descendants(child)]


def test_eight_ranks_and_their_recorder_are_killed():
    job = start(*eight_ranks("sleep=60000", "inside"), env=Machine().env)
    wait_until(lambda: fma_so_far() == 11_111_111)
    victims = descendants(job.pid)
    for stroke in (signal.SIGSTOP, signal.SIGKILL):
        for pid in victims:
            if is_running(pid):
                os.kill(pid, stroke)
    job.communicate()
    report = Report()
    assert not report.job["complete"]
    assert (report.value(FMA), report.metrics[FMA]["status"]) == (11_111_111, "estimated")
    assert report.row("high_water_marks", memory="resident")["count"] == 8


@pytest.mark.parametrize("ending, method", [("sleep=0", "passed from one process"),
                                            ("kill", "without a last sample")])
def test_counting_passes_on_when_the_first_rank_ends(ending, method):
    machine = Machine()

    def rank(number, *steps):
        return start(FLOPSIGHT, "run", "-o", "run", "--gpus", "0", *FP64, HIP_JOB, *steps,
                     env={**machine.env, **open_mpi_rank(number, 2)})
    first = rank(0, f"{VALU}FMA_F64=1", "touch=first", "await=leave", ending)
    wait_until(Path("first").exists)
    second = rank(1, f"{VALU}FMA_F64=20", "await=go-on", f"{VALU}FMA_F64=300")
    wait_until(lambda: fma_so_far() == 21)
    Path("leave").touch()
    first.communicate()
    samples = Report().row("amd_gpus")["idle_samples"]
    wait_until(lambda: Report().row("amd_gpus")["idle_samples"] > samples + 10)
    Path("go-on").touch()
    second.communicate()
    assert Report().value(FMA) == 321 and method in Report().metrics[FMA]["method"]


def test_a_launcher_that_loads_rocm_and_never_uses_it_does_not_hold_the_gpu():
    report = record("sh", "-c", f"AMD_DOUBLE_NO_HSA=1 {HIP_JOB} touch=loaded await=end & "
                    f"until [ -e loaded ]; do sleep 0.01; done; {HIP_JOB} {VALU}FMA_F64=7; "
                    "touch end; wait", options=FP64, env=Machine().env)
    assert (report.value(FMA), report.metrics[FMA]["status"]) == (7, "measured")


def test_a_glance_at_idle_gpus_does_not_spoil_the_others_estimate():
    report = record("sh", "-c", f"{HIP_JOB}; AMD_DOUBLE_HIDDEN=14 {HIP_JOB} {VALU}FMA_F64/10 "
                    "sleep=400", env=Machine().env)
    assert report.value("gpu.flops.total") > 0


@pytest.mark.skipif(not os.path.exists(program("cuda_job")), reason="built without CUDA's headers")
@pytest.mark.parametrize("amd_job, amd_flops", [(f"{HIP_JOB} {VALU}FMA_F64=10", 1280), ("true", 0)])
def test_both_vendors_flops_add_up(amd_job, amd_flops):
    machine = Machine()
    (machine.root / "proc/driver/nvidia").mkdir(parents=True)
    machine.env["LD_LIBRARY_PATH"] += f":{BUILD}/tests/doubles/cuda:{BUILD}/tests/doubles/nvml"
    # Each round of the CUDA job has two million.
    report = record("sh", "-c", f"{amd_job}; {program('cuda_job')} loop 500", options=FP64,
                    env={**machine.env, "NVML_DOUBLE_FULL_UUIDS": "1"})
    assert report.value("gpu.flops.fp64") == 500 * 2_000_000 + amd_flops
    assert ("two vendors" in report.metrics["gpu.flops.fp64"]["method"]) == bool(amd_flops)


def test_totals_go_on_under_a_new_recorder():
    job = start(FLOPSIGHT, "run", "-o", "run", *FP64, HIP_JOB, f"{VALU}FMA_F64=1", "await=go-on",
                f"{VALU}FMA_F64=20", env=Machine().env)
    wait_until(lambda: fma_so_far() == 1)
    os.kill(children_of(job.pid)["flopsight-rec"], signal.SIGKILL)
    wait_until(lambda: len(list(Path("run").glob("*.rec"))) == 2)
    Path("go-on").touch()
    job.communicate()
    assert (Report().value(FMA), Report().metrics[FMA]["status"]) == (21, "measured")
