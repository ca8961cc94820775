"""Counters and metrics through `run`, `report`, `list` and `doctor`."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import (BUILD, FLOPSIGHT, MPIRUN, Report, about, call, children_of, program, record,
                     start, write_run)

WORK = program("work")
PAGES = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1", "status=none"]


def amd_machine(family, model):
    """A captured tree of an AMD machine with a PMU."""
    pmu = "sys/bus/event_source/devices"
    files = {"proc/cpuinfo": f"vendor_id\t: AuthenticAMD\ncpu family\t: {family}\n"
                             f"model\t\t: {model}\nstepping\t: 0\nflags\t\t: sse2",
             f"{pmu}/cpu/type": 4, f"{pmu}/cpu/format/event": "config:0-7,32-35",
             f"{pmu}/cpu/format/umask": "config:8-15", f"{pmu}/software/type": 1}
    for name, content in files.items():
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tree", name).write_text(f"{content}\n")
    return {"FLOPSIGHT_SYSROOT": "tree",
            "LD_PRELOAD": str(BUILD / "tests/doubles/libpmu_double.so")}


def test_software_events_equal_perf_stat_s(needs_perf):
    job = ["sh", "-c", " ".join(PAGES) + "; " + " ".join(PAGES)]
    report = record(*job, options=["--counters", "software"])
    expected = call("perf", "stat", "-x,", "-e", "page-faults", *job).stderr.split(",")[0]
    assert report.value("page-faults") == pytest.approx(int(expected), rel=0.004)
    assert report.metrics["page-faults"]["status"] == "measured"
    assert sum(row["page-faults"] for row in report.tables["counter_timeline"]) == report.value(
        "page-faults")


def test_counts_by_rank(needs_perf):
    call(*MPIRUN, "-np", "2", FLOPSIGHT, "run", "-o", "run", "--metric", "busy=task-clock / 1e9",
         WORK, "growing", "0.2")
    report = Report()
    assert [report.row("rank_counters", rank=r)["busy"] for r in (0, 1)] == [about(0.2), about(0.6)]
    assert report.value("busy") == about(0.8)


def test_new_metric_from_an_old_run_whose_files_are_gone(needs_perf):
    Path("mine.txt").write_text("\ufeff# Mine\r\n\r\nmebibytes = page-faults / 256\r\n")
    faults = record(*PAGES, options=["--metrics", "mine.txt"]).row("raw_counts",
                                                                   counter="page-faults")["count"]
    os.remove("mine.txt")
    report = Report("run", "--metric", "rate=mebibytes / duration_time", "--metric",
                    "absent=cpu-migrations")
    assert report.value("mebibytes") == pytest.approx(faults / 256)
    assert report.value("rate") == pytest.approx(faults / 256 / report.job["wall_seconds"])
    assert "cpu-migrations was not counted" in report.metrics["absent"]["reason"]


def test_perf_s_json_with_its_own_events_is_kept_with_the_run(needs_perf):
    Path("mine.json").write_text(json.dumps([
        {"EventName": "MY.EVENT", "EventCode": "0x76"},
        {"MetricName": "mine", "MetricExpr": "MY.EVENT", "ScaleUnit": "1e-9s"}]))
    record(WORK, "split", "0.2", options=["--metrics", "mine.json"], env=amd_machine(25, 1))
    os.remove("mine.json")
    mine = Report().metrics["mine"]
    assert mine["value"] == about(0.2) and mine["unit"] == "s"


def test_default_run_counts_flops_and_samples_cycles_where_there_is_a_pmu(needs_perf):
    report = record(WORK, "split", "0.5", env=amd_machine(25, 1))
    for name in ("cpu.flops.total", "cpu.instructions", "cpu.cycles"):
        assert report.value(name) / 1e9 == about(0.5)
    assert report.value("cpu.ipc") == pytest.approx(1, abs=0.01)
    assert "FLOP in all" in report.stderr and report.metrics["cpu.flops.fp64"]["reason"]
    # The double's cycles are three times as slow as the sampler assumes.
    assert report.metrics["samples.count"]["source"] == "cycles"
    assert report.seconds("major_part") == about(0.375)


def test_time_that_cycles_did_not_sample_is_not_spread_over_the_rest(needs_perf):
    script = f"{WORK} split 0.2; for i in $(seq 400); do /bin/true; done"
    report = record("sh", "-c", script, env=amd_machine(25, 1), options=["--rate", "200"])
    assert report.seconds("major_part") == about(0.15) and report.seconds("[not sampled]") > 0.05


def test_sampler_leaves_a_full_pmu_to_the_counters(needs_perf):
    report = record(WORK, "split", "0.1", env=amd_machine(26, 2))
    assert report.metrics["samples.count"]["source"] == "the CPU clock"


def test_unknown_cpu_gets_generic_events_and_says_so(needs_perf):
    report = record("true", env=amd_machine(99, 1))
    assert report.value("cpu.instructions") > 0 and "does not know this CPU" in report.warnings


def test_refused_counters_say_why_and_the_profile_is_whole():
    report = record(WORK, "split", "0.2", prefix=[program("deny_perf")],
                    options=["--counters", "software"])
    assert "seccomp" in report.metrics["page-faults"]["reason"] and "seccomp" in report.warnings
    assert report.seconds("major_part") == about(0.15)


def test_counts_survive_a_kill(needs_perf):
    with start(FLOPSIGHT, "run", "-o", "run", "--interval", "60000", "--counters", "task-clock",
               WORK, "endless", "1.5") as wrapper:
        wrapper.stdout.readline()
        for pid in [*reversed(children_of(wrapper.pid).values()), wrapper.pid]:
            os.kill(pid, signal.SIGSTOP)
        for pid in [*children_of(wrapper.pid).values(), wrapper.pid]:
            os.kill(pid, signal.SIGKILL)
    clock = Report().metrics["task-clock"]
    assert clock["status"] == "estimated" and 0.45 < clock["value"] / 1e9 < 1.7


def counted_node(host, rank, cpu_id, columns, selection, readings):
    hardware = {"kind": "cpu", "id": cpu_id, "features": "", "constants": {}, "pmus": ["cpu"],
                "core_pmus": ["cpu"], "events": []}
    counts, enabled, running = (list(values) for values in zip(*readings))
    write_run(host, f'header {{ host: "{host}" command: "app" cpu_model: "{cpu_id}" }}',
              f"launch {{ rank: {rank} world_size: 2 }}",
              f"counters {{ hardware: {json.dumps(json.dumps(hardware))} definitions: '{{}}' "
              f"selection: '{selection}' "
              + " ".join(f"columns {{ counter: '{name}' }}" for name in columns) + " }",
              f"counts {{ launch: 1 last: true counts: {counts} enabled_ns: {enabled} "
              f"running_ns: {running} }}",
              "launch_end { launch: 1 time: 2000000000 wall_ns: 2000000000 }", "end {}")


def test_multiplexed_counts_are_scaled_rank_by_rank():
    columns = ["FP_RET_SSE_AVX_OPS.ALL", "instructions", "cycles"]
    selection = "cpu.flops.total,cpu.flops.total.per_second,cpu.instructions,cpu.cycles"
    counted_node("a", 0, "AuthenticAMD-25-1-1", columns, selection,
                 [(100, 8, 2), (7, 8, 8), (5, 8, 8)])
    counted_node("b", 1, "AuthenticAMD-25-1-1", columns, selection,
                 [(100, 8, 4), (9, 8, 8), (0, 8, 0)])
    report = Report()
    assert report.value("cpu.flops.total") == 100 * 4 + 100 * 2
    assert report.value("cpu.flops.total.per_second") == 300
    assert report.row("counters", metric="cpu.flops.total")["coverage_percent"] == 37.5
    assert [report.metrics[f"cpu.{name}"]["status"] for name in
            ("flops.total", "instructions", "cycles")] == ["estimated", "measured", "unavailable"]


def test_nodes_that_differ_add_counts_but_not_ratios():
    for rank, cpu_id in enumerate(["AuthenticAMD-25-1-1", "GenuineIntel-6-55-4"]):
        counted_node(f"n{rank}", rank, cpu_id, ["instructions", "cycles"],
                     "cpu.instructions,cpu.ipc", [(30, 1, 1), (10 + 5 * rank, 1, 1)])
    report = Report()
    assert report.value("cpu.instructions") == 60 and report.value("cpu.ipc") is None
    assert [row["cpu.ipc"] for row in report.tables["rank_counters"]] == [3, 2]


@pytest.mark.parametrize("options, expected", [
    (["--counters", "cahces"], "did you mean caches"),
    (["--metric", "x=cycles +"], "1:"),
    (["--metrics", "bad.txt"], "bad.txt:2:5: no metric or event is named 'cylces'"),
    (["--metric", "a=b", "--metric", "b=a"], "cycle"),
    (["--metrics", "absent.txt"], "absent.txt: No such file"),
])
def test_mistaken_metric_stops_before_the_job_starts(options, expected):
    Path("bad.txt").write_text("a = 1\nb = cylces\n")
    result = call(FLOPSIGHT, "run", *options, "echo", "started")
    assert (result.returncode, result.stdout) == (125, "") and expected in result.stderr
    assert os.listdir(".") == ["bad.txt"]


def listed(*arguments, **settings):
    result = call(FLOPSIGHT, "list", *arguments, "--format", "json", **settings)
    return {row["name"]: row for row in json.loads(result.stdout)}


def test_list_says_what_is_available_and_why_not(needs_perf):
    env = amd_machine(25, 1)
    metrics = listed("metrics", "flops", "--metric", "my_flops=cycles * 2", env=env)
    assert metrics["cpu.flops.total"]["available"] is True
    assert metrics["cpu.flops.total"]["counters"] == "FP_RET_SSE_AVX_OPS.ALL"
    assert metrics["cpu.flops.fp64"]["available"] is False and metrics["cpu.flops.fp64"]["reason"]
    assert metrics["my_flops"]["expression"].strip() == "cycles * 2" and "cpu.ipc" not in metrics
    assert "cpu.ipc" in listed("sets", env=env)["default"]["metrics"]
    assert listed("counters", env=env)["cycles"]["available"]
    for kind in ("sets", "metrics", "counters"):
        assert max(map(len, call(FLOPSIGHT, "list", kind).stdout.splitlines())) <= 100


def test_doctor_names_what_blocks_a_user():
    result = call(program("deny_perf"), FLOPSIGHT, "doctor", "--format", "json")
    findings = {row["name"]: row for row in json.loads(result.stdout)}
    assert result.returncode == 0 and findings["Stacks by timers"]["verdict"] == "yes"
    assert "--cap-add PERFMON" in findings["Software counters"]["detail"]


def test_doctor_catches_a_pmu_that_counts_nonsense(needs_perf):
    result = call(FLOPSIGHT, "doctor", env=amd_machine(25, 1))
    assert result.returncode == 1 and "WRONG  cpu.flops.total" in result.stdout
