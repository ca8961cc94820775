"""--exact counts every operation and changes no result."""

import json
import os
import platform
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import (FLOPSIGHT, MPIRUN, Report, call, children_of, line_marked, messages, program,
                     record, start, wait_until)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="--exact needs x86-64")
ROUNDS = 4096


def exact(*command, options=(), **settings):
    return record(*command, options=["--exact", *options], **settings)


def arithmetic(precision, width, lanes, operand_bytes, fma):
    """Two additions, a multiplication, a division, a root and perhaps an FMA. One has a load."""
    kinds = {"add": 2 * lanes, "multiply": lanes, "divide": lanes, "sqrt": lanes,
             "fma": 2 * lanes * fma}
    return dict(precision=precision, width=width, kinds=kinds, loaded=operand_bytes)


def one(precision, width, kind, flops, **traffic):
    return dict(precision=precision, width=width, kinds={kind: flops}, **traffic)


# The work of one round of each loop in programs/exact/kernels.c.
KERNELS = {
    "scalar_fp64": arithmetic("fp64", "scalar", 1, 8, fma=False),
    "scalar_fp32": arithmetic("fp32", "scalar", 1, 4, fma=False),
    "sse_fp64": arithmetic("fp64", "128", 2, 16, fma=False),
    "sse_fp32": arithmetic("fp32", "128", 4, 16, fma=False),
    "avx2_fp64": arithmetic("fp64", "256", 4, 32, fma=True),
    "avx2_fp32": arithmetic("fp32", "256", 8, 32, fma=True),
    "avx512_fp64": arithmetic("fp64", "512", 8, 64, fma=True),
    "avx512_fp32": arithmetic("fp32", "512", 16, 64, fma=True),
    "masked_fp64": one("fp64", "512", "fma", 2 * 3, loaded=3 * 8),
    "masked_fp32": one("fp32", "512", "add", 8),
    "masked_narrow": one("fp64", "256", "multiply", 3, loaded=8),
    "masked_scalar": {},
    "changing_mask": one("fp64", "512", "add", 4),  # the mean over all 8-bit masks
    "masked_bytes": dict(stored=63),
    "bf16_dot": one("bf16", "512", "dot", 16 * 4),
    "dot_product": one("fp32", "128", "dot", 3 + 2),
    "x87": dict(precision="x87", width="scalar", kinds={"add": 1, "multiply": 1, "sqrt": 1}),
    "no_flops": dict(stored=16),
    "gather": dict(loaded=2 * 8),
    "gather_512": dict(loaded=3 * 4),
    "masked_move": dict(stored=4 * 4),
    "repeated_move": dict(loaded=800, stored=800),
    "repeated_scan": dict(loaded=10, stored_once=1),
    "calls": one("fp64", "scalar", "add", 2, loaded=16, stored=16),
    "short_loops": one("fp64", "scalar", "multiply", 8.5),  # the mean of 1 to 16
}


def check_kernels(report, rounds, threads):
    ran = report.stdout.split()
    assert {"scalar_fp64", "short_loops"} <= set(ran)
    totals = Counter()
    for name in ran:
        work, row = KERNELS[name], report.row("functions", function=name)
        flops = Counter({f"flops_{kind}": count * rounds * threads
                         for kind, count in work.get("kinds", {}).items()})
        total = sum(flops.values())
        flops.update({"flops": total, f"flops_{work.get('precision')}": total,
                      f"flops_{work.get('width')}": total})
        counted = {key: value for key, value in row.items() if "flops" in key and value}
        assert counted == +flops, name
        # The return loads 8 bytes.
        assert row["bytes_loaded"] == (work.get("loaded", 0) * rounds + 8) * threads, name
        assert row["bytes_stored"] == (work.get("stored", 0) * rounds
                                       + work.get("stored_once", 0)) * threads, name
        totals += flops
    for key, flops in totals.items():
        metric = report.metrics["cpu.flops." + (key.partition("_")[2] or "total")]
        assert (metric["value"], metric["status"], metric["source"]) == (flops, "measured", "exact")
    for name, in_loop, outside in ("sse_fp64", 7, 3), ("calls", 8, 5):
        row = report.row("functions", function=name)
        assert row["instructions"] == (in_loop * rounds + outside) * threads


@pytest.mark.parametrize("threads", [1, 8])
def test_counts_equal_the_analytic_values(threads, sampler):
    report = exact(program("exact_kernels"), ROUNDS, threads, prefix=sampler)
    check_kernels(report, ROUNDS, threads)
    loaded, stored = report.value("cpu.bytes_loaded"), report.value("cpu.bytes_stored")
    assert report.value("cpu.arithmetic_intensity") == pytest.approx(
        report.value("cpu.flops.total") / (loaded + stored))
    assert sum(row["instructions"] for row in report.tables["functions"]) == report.value(
        "cpu.instructions")
    assert "taken under counting" in report.stderr


def test_tiles_count_by_their_configured_shapes():
    report = exact(program("exact_tiles"))
    if report.stdout:
        pytest.skip("neither AMX nor ptrace is to be had")
    row = report.row("functions", function="multiply_tiles")
    assert row["flops"] == row["flops_bf16"] == row["flops_amx"] == 10 * 2 * 3 * 5 * 14
    assert (row["bytes_loaded"], row["bytes_stored"]) == (64 + 10 * 3 * 28 + 8, 10 * 3 * 20)


def test_counts_stay_exact_in_a_storm_of_signals():
    rounds = 256 * ROUNDS
    check_kernels(exact(program("exact_kernels"), rounds, 2, "storm"), rounds, 2)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("core, feature, n", [("Haswell", "avx2", 480),
                                              ("SkylakeX", "avx512vl", 384)])
def test_dgemm_does_the_textbook_work(core, feature, n, threads):
    """OpenBLAS adds to C once for each panel of A, so other sizes really do more or less."""
    if feature not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this CPU has no {feature}")
    settings = {"OPENBLAS_NUM_THREADS": str(threads), "OPENBLAS_CORETYPE": core}
    report = exact(program("exact_dgemm"), n, 1, env=settings)
    assert report.stdout == f"{2 * n} {core}\n"
    assert report.value("cpu.flops.fp64") == pytest.approx(2 * n**3 + 2 * n**2, rel=1e-3)


def test_instructions_by_function_equal_callgrinds():
    job = program("exact_same_path")
    oracle = call("valgrind", "--tool=callgrind", "--callgrind-out-file=oracle", "--skip-plt=no",
                  "--compress-strings=no", "--separate-recs=1", job)
    expected, function, is_call = Counter(), None, False
    for line in Path("oracle").read_text().splitlines():
        function = line[3:] if line.startswith("fn=") else function
        if re.match(r"[-+*\d]", line) and not is_call:
            expected[function] += int(line.split()[1])
        is_call = line.startswith("calls=")
    report = exact(job)
    assert report.stdout == oracle.stdout
    for function in "main", "compare", "sort", "interpret", "sum_of_squares":
        assert report.row("functions", function=function)["instructions"] == expected[function] > 0
    line = report.row("lines", function="sum_of_squares",
                      line=line_marked("exact/same_path.c", "squares"))
    assert (line["flops"], line["flops_add"], line["flops_multiply"]) == (10000, 5000, 5000)


@pytest.mark.parametrize("seeds", [(0, 2000), (5000, 200, "storm")])
def test_random_instructions_leave_the_same_state(seeds):
    native = call(program("exact_random"), *seeds)
    report = exact(program("exact_random"), *seeds)
    assert native.returncode == 0 and len(native.stdout.splitlines()) == seeds[1]
    assert native.stdout.count("faults 0 ") < 0.9 * seeds[1]
    assert report.stdout.splitlines() == native.stdout.splitlines()
    assert report.metrics["cpu.instructions"]["status"] == "measured"


@pytest.mark.parametrize("job", [
    *(f"exact_signals {name}" for name in ("faults", "long-jumps", "alternate-stack", "masks",
                                           "restarts", "queue-order", "cancellation")),
    *(f"exact_life {name}" for name in ("processes", "threads", "openmp", "coroutines",
                                        "rewritten-code")),
    "exact_throw"])
def test_the_job_works_and_each_flop_counts_once(job, sampler):
    name, *arguments = job.split()
    assert call(program(name), *arguments).returncode == 0
    flops = exact(program(name), *arguments, prefix=sampler).metrics["cpu.flops.total"]
    assert (flops["value"], flops["status"]) == (1000, "measured")


def test_constructors_are_counted():
    report = exact("env", f"LD_PRELOAD={program('libexact_early.so')}", program("exact_life"),
                   "hundred")
    assert report.value("cpu.flops.total") == 1000


def test_a_library_in_the_place_of_another_runs_its_own_code(sampler):
    report = exact(program("plugin_host"), 0.2, program("libplugin_first.so"),
                   program("libplugin_second.so"), prefix=sampler)
    for name in "first_hot", "second_hot":
        row = report.row("functions", function=name)
        assert row["instructions"] > 1e6 and row["percent"] > 20


def test_the_time_profile_names_the_programs_own_code(sampler):
    exact(program("single"), 0.4, prefix=sampler)
    stacks = Report("run", "--table", "stacks").tables["stacks"]
    assert sum(row["percent"] for row in stacks
               if re.search(r"^_start;.*;main;hidden_hot", row["stack"])) > 70
    assert not [row for row in stacks if "generated" in row["stack"]]


@pytest.mark.parametrize("inside", [True, False])
def test_each_rank_has_its_own_counts(inside):
    launcher = [*MPIRUN, "-np", 2]
    report = (exact(program("exact_mpi"), prefix=launcher) if inside
              else exact(*launcher, program("exact_mpi")))
    assert report.row("functions", function="add_times")["flops"] == 3000000
    for rank in 0, 1:  # MPI does a little arithmetic of its own.
        assert 0 <= report.row("rank_flops", rank=rank)["flops"] - 1e6 * (rank + 1) < 5e4


def test_a_thread_that_cannot_be_translated_goes_on_natively(sampler):
    report = exact(program("exact_life"), "untranslatable", prefix=sampler)
    flops = report.metrics["cpu.flops.total"]
    assert (flops["value"], flops["status"]) == (1000, "estimated")
    assert "lower bound" in flops["method"] and report.stdout.strip() in report.warnings


@pytest.mark.parametrize("command, reason", [
    (["sh", "-c", f"{program('single_static')} 0.01"], "is statically linked"),
    ([program("exact_life"), "raw-exec"], "bypasses the C library"),
    (["sh", "-c", "ulimit -v 1000000; /bin/true"], "ulimit -v")])
def test_a_program_that_is_left_out_makes_a_lower_bound(command, reason):
    assert reason in exact(*command).metrics["cpu.instructions"]["method"]


def test_a_job_that_limits_its_memory_keeps_all_of_it():
    report = exact("/usr/bin/python3", "-c", "import resource as r; "
                   "r.setrlimit(r.RLIMIT_AS, (300 << 20, -1)); print(len(bytes(200 << 20)) >> 20)")
    assert report.stdout == "200\n" and "ulimit -v" in report.warnings


def test_a_static_program_runs_uncounted_and_says_so_first():
    result = call(FLOPSIGHT, "run", "--exact", "-o", "run", program("single_static"), 0.01)
    assert result.returncode == 0 and result.stderr.startswith(messages(result.stderr)[0])
    assert "is statically linked, so the job runs uncounted" in messages(result.stderr)[0]
    assert "is statically linked" in Report().warnings


def test_a_program_with_a_sanitizer_is_counted():
    assert exact(program("single_asan"), 0.01).metrics["cpu.instructions"]["status"] == "measured"


def test_a_default_run_without_flops_names_the_option():
    report = record("true")
    assert ("--exact" in report.stderr) == (report.value("cpu.flops.total") is None)


def test_doctor_checks_exact_counts():
    result = call(FLOPSIGHT, "doctor", "--format", "json")
    assert [row["verdict"] for row in json.loads(result.stdout)
            if row["name"] == "Exact FLOP counts"] == ["yes"]


@pytest.mark.parametrize("factor, verdict", [(1, "yes"), (2, "WRONG")])
def test_doctor_checks_the_counters_against_exact_counts(factor, verdict, needs_perf):
    flops = int(call(FLOPSIGHT, "doctor", "--loops").stdout)
    stand_in = f"cpu.flops.total={flops * factor} + 0 * page\\-faults"
    result = call(FLOPSIGHT, "doctor", "--format", "json", env={"FLOPSIGHT_METRIC": stand_in})
    assert [row["verdict"] for row in json.loads(result.stdout)
            if row["name"] == "Counters against exact" and "total" in row["detail"]] == [verdict]


def started(scenario):
    wrapper = start(FLOPSIGHT, "run", "--exact", "-o", "run", program("exact_life"), scenario)
    assert wrapper.stdout.readline() == "ready\n"
    return wrapper, children_of(wrapper.pid)


def test_a_killed_job_keeps_its_counts():
    wrapper, children = started("wait-for-kill")
    os.kill(children["exact_life"], signal.SIGKILL)
    wrapper.communicate()
    flops = Report().metrics["cpu.flops.total"]
    assert (flops["value"], flops["status"]) == (1000, "measured")


def test_counts_survive_when_everything_is_killed():
    wrapper, children = started("wait-for-kill")
    wait_until(lambda: Report().value("cpu.flops.total") == 1000)
    os.kill(wrapper.pid, signal.SIGSTOP)
    for pid in children["flopsight-rec"], wrapper.pid:
        os.kill(pid, signal.SIGKILL)
    wrapper.communicate()
    flops = Report().metrics["cpu.flops.total"]
    assert (flops["value"], flops["status"]) == (1000, "estimated")


def test_a_recorder_that_takes_over_counts_nothing_twice():
    wrapper, children = started("two-halves")
    wait_until(lambda: [row for row in Report().tables["functions"] if row.get("flops") == 500])
    os.kill(children["flopsight-rec"], signal.SIGKILL)
    time.sleep(0.2)
    wrapper.communicate("\n")
    report = Report()
    assert report.value("cpu.flops.total") == 1000
    assert report.row("functions", function="add_times")["flops"] == 1000
