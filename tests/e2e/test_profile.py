"""The right code is named, with the right share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import (AS_NOBODY, FLOPSIGHT, Report, about, call, line_marked, needs_root, program,
                     record)

WORK = program("work")


def stacks():
    lines = call(FLOPSIGHT, "report", "run", "--format", "folded").stdout.splitlines()
    return {stack: int(weight) / 1e6 for stack, weight in (line.rsplit(" ", 1) for line in lines)}


def seconds_in_stacks(pattern):
    return sum(seconds for stack, seconds in stacks().items() if re.fullmatch(pattern, stack))


def test_functions_lines_and_stacks_without_frame_pointers(sampler):
    report = record(WORK, "split", "0.8", prefix=sampler)
    major = report.row("functions", function="major_part", module="work", group="USER")
    assert major["percent"] == pytest.approx(75, abs=6) and major["seconds"] == about(0.6)
    assert report.seconds("minor_part") == about(0.2)
    assert sum(row["percent"] for row in report.tables["functions"]) == pytest.approx(100)

    inlined = report.row("lines", line=line_marked("work.c", "inlined"))
    assert (inlined["function"], inlined["inlined_function"]) == ("minor_part", "inlined_leaf")
    assert inlined["file"].endswith("tests/programs/work.c") and inlined["seconds"] == about(0.2)
    assert seconds_in_stacks("_start;.*;main;split;major_part") == about(0.6)
    assert seconds_in_stacks("_start;.*;main;split;minor_part;inlined_leaf") == about(0.2)
    assert report.value("samples.truncated_percent") == 0


def test_parent_forked_child_and_execed_child_get_a_third_each(sampler):
    report = record(WORK, "thirds", "0.4", program("single"), prefix=sampler)
    for function, module in [("in_parent", "work"), ("in_forked_child", "work"),
                             ("hidden_hot", "single")]:
        row = report.row("functions", function=function, module=module)
        assert row["percent"] == pytest.approx(100 / 3, abs=5)
    assert sorted(row["name"] for row in report.tables["processes"]) == ["single", "work", "work"]


def test_imbalance_across_threads_that_block_every_signal(sampler):
    report = record(WORK, "threads", "1", prefix=sampler)
    row = report.row("functions", function="thread_work")
    assert row["seconds"] == about(1) and report.job["threads"] == 4
    # 0.6, 0.2 and 0.2 s: (0.6 - 1/3) / 0.6 * 3/2.
    assert row["thread_imbalance_percent"] == pytest.approx(66.7, abs=8)
    assert report.row("threads", tid=row["slowest_thread"])["sampled_seconds"] == about(0.6)


def test_stack_deeper_than_the_copy_is_marked(sampler):
    report = record(WORK, "deep", "0.3", prefix=sampler)
    assert report.value("samples.truncated_percent") == pytest.approx(50, abs=8)
    assert seconds_in_stacks(r"\[truncated\];under_large_frame;in_parent") == about(0.3)
    assert re.search(r"[45]\d\.\d% \[truncated\]", report.stderr)


def test_stack_continues_through_a_signal_handler(sampler):
    record(WORK, "signalled", "0.2", prefix=sampler)
    assert seconds_in_stacks("_start;.*;main;signalled;.*;in_handler") == about(0.2)


@pytest.mark.parametrize("user", [[], AS_NOBODY] if os.geteuid() == 0 else [[]])
def test_system_time_is_accounted_for(sampler, installed, user):
    call(*sampler, *user, installed / "bin/flopsight", "run", "-o", "run",
         installed / "tests/bin/work", "kernel", "0.4")
    report = Report()
    assert report.row("functions", function="[system]", group="SYSTEM")["seconds"] == about(0.4)
    assert report.seconds("in_parent") == about(0.4)


def test_weights_stay_right_as_the_rate_falls(sampler):
    report = record("sh", "-c", f"{WORK} split 0.4; sleep 4; {WORK} threads 0.8", prefix=sampler)
    assert report.seconds("major_part") == about(0.3)
    assert report.seconds("thread_work") == about(0.8)
    assert report.value("samples.count") < 0.4 * 997 + 0.8 * 300


def test_fixed_rate(sampler):
    report = record(WORK, "split", "0.6", prefix=sampler, options=["--rate", "100"])
    assert report.value("samples.count") == pytest.approx(60, abs=15)


def test_libraries_that_come_and_go_keep_their_names(sampler):
    first, second = program("libplugin_first.so"), program("libplugin_second.so")
    report = record(program("plugin_host"), "0.25", first, second, first, prefix=sampler)
    assert report.seconds("first_hot") == about(0.5)
    assert report.seconds("second_hot") == about(0.25)
    assert report.row("lines", function="second_hot")["file"].endswith("plugin.c")


def test_program_overwritten_during_the_run(sampler):
    script = f"cp {program('single')} app; ./app 0.3; cp {WORK} app; ./app split 0.4"
    report = record("sh", "-c", script, prefix=sampler)
    assert report.seconds("hidden_hot") == about(0.3)
    assert report.seconds("major_part") == about(0.3)


def test_report_is_the_same_after_the_binary_is_rebuilt(sampler):
    shutil.copy(WORK, "app")
    before = record("./app", "split", "0.2", prefix=sampler)
    shutil.copy(program("single"), "app")
    shutil.move("run", "elsewhere")
    assert before.tables["lines"] and Report("elsewhere").json == before.json


def test_stripped_function_is_a_file_and_offset_until_there_is_a_debug_file(sampler):
    symbols = subprocess.check_output(["nm", program("single")], text=True)
    address = int(re.search(r"(\w+) t hidden_hot", symbols)[1], 16)
    for step in (f"objcopy --only-keep-debug {program('single')} app.debug",
                 f"strip --keep-symbol=exported_neighbour -o app {program('single')}",
                 "objcopy --add-gnu-debuglink=app.debug app", "mv app.debug hidden"):
        subprocess.run(step, shell=True, check=True)
    report = record("./app", "0.2", prefix=sampler)
    assert report.tables["functions"][0]["function"] == f"app+{address:#x}"

    Path("hidden").rename("app.debug")
    report = record("./app", "0.2", prefix=sampler, folder="again")
    assert report.tables["functions"][0]["function"] == "hidden_hot"
    assert report.tables["lines"][0]["file"].endswith("single.c")


def test_cpp_names():
    line = record(program("names_cpp")).tables["lines"][0]
    assert line["function"] == "physics::Solver<double>::step"
    assert line["inlined_function"] == "physics::Solver<double>::relax"


def test_fortran_names():
    top = record(program("names_fortran")).tables["functions"][:2]
    assert {row["function"] for row in top} == {"ocean::advect", "diffuse"}


def test_math_library_is_a_group():
    assert record(WORK, "math", "0.3").tables["groups"][0]["group"] == "MATH"


def test_instruction_mix_is_a_share_of_time(sampler):
    report = record(WORK, "vector", "0.3", prefix=sampler)
    row = report.row("instructions", kind="vector FP", precision="FP32", width="128-bit")
    assert row["percent"] > 80
    assert report.rows("instructions", precision="FP64", kind="vector FP") == []
    assert "not a count" in report.stderr


def test_memory_and_time_series():
    report = record(WORK, "memory", "0.5", "200", options=["--interval", "50"])
    size = 200 << 20
    assert size < report.value("memory.peak_bytes") < size * 1.1
    assert report.metrics["memory.peak_bytes"]["status"] == "measured"
    for table in ("process_timeline", "node_timeline"):
        rows = report.tables[table]
        assert len(rows) == pytest.approx(report.job["wall_seconds"] / 0.05, rel=0.4)
        top = max(rows, key=lambda row: row["resident_bytes"])
        assert size < top["resident_bytes"] <= top["virtual_bytes"] <= top["virtual_peak_bytes"]
        assert rows[-1]["resident_peak_bytes"] > size
        assert rows[-1]["minor_faults"] >= 100 and rows[-1]["voluntary_switches"] >= 1


def test_run_holds_no_environment_and_no_stack_memory(sampler):
    secret = "correct-horse-battery-staple"
    record(WORK, "split", "0.2", prefix=sampler, env={"TOKEN": secret * 20})
    records = subprocess.check_output(["zstd", "-dc", *Path("run").glob("*.rec")])
    assert b"major_part" in records and secret.encode() not in records


def test_children_that_nobody_waits_for_are_in_the_cpu_time(sampler):
    user = record(program("behave"), "never-wait", prefix=sampler).metrics["cpu.seconds.user"]
    assert user["value"] == about(0.6) and user["status"] == "estimated"


@needs_root
def test_pid_namespace_inside_the_job_brings_in_no_strangers(sampler):
    if call("unshare", "--pid", "--fork", "true").returncode:
        pytest.skip("namespaces are not permitted here")
    report = record("unshare", "--pid", "--fork", program("single"), "0.3", prefix=sampler)
    assert {row["name"] for row in report.tables["processes"]} <= {"unshare", "single"}
    assert [report.seconds("hidden_hot"), report.value("cpu.seconds.user")] == [about(0.3)] * 2


def test_generated_code_is_named_from_a_map_written_at_exit(sampler):
    report = record(program("generating"), prefix=sampler)
    os.remove(f"/tmp/perf-{report.stdout.strip()}.map")
    row = report.row("functions", function="jit: count down", group="USER")
    assert row["seconds"] == about(0.3)
