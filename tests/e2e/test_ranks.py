"""Launchers, ranks and nodes."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import (AS_NOBODY, FLOPSIGHT, MPIRUN, Report, about, call, line_marked, messages,
                     needs_root, open_mpi_rank, program, record, start)

WORK = program("work")
RUN = [FLOPSIGHT, "run", "-o", "run", "--"]
HYDRA = ["mpirun.mpich", "-launcher", "fork"]


def launch(form, launcher, *command, run=RUN):
    return [*launcher, *run, *command] if form == "inside" else [*run, *launcher, *command]


def finish(processes):
    """Gives how many reports were printed."""
    printed = sum(process.communicate()[1].count("flopsight report\n") for process in processes)
    assert [process.returncode for process in processes] == [0] * len(processes)
    return printed


@pytest.mark.parametrize("launcher", [MPIRUN, HYDRA], ids=["openmpi", "hydra"])
@pytest.mark.parametrize("form", ["inside", "outside"])
def test_imbalance_under_real_launchers(sampler, form, launcher):
    result = call(*sampler, *launch(form, [*launcher, "-np", "2"], WORK, "growing", "0.2"))
    report = Report()
    assert result.stderr.count("flopsight report\n") == 1
    assert Path("run/report.txt").read_text() in result.stderr
    assert (report.job["ranks"], report.job["hosts"], report.job["complete"]) == (2, 1, True)
    assert len(list(Path("run").glob("*.rec"))) == 1
    # 0.2 and 0.6 s: the mean is 0.4, and (0.6 - 0.4) / 0.6 * 2/1 is two thirds.
    row = report.row("functions", function="on_every_rank")
    assert row["seconds"] == about(0.4) and row["imbalance_seconds"] == about(0.2)
    assert row["imbalance_percent"] == pytest.approx(66.7, abs=8) and row["slowest_rank"] == 1
    assert report.row("ranks", rank=1)["user_seconds"] == about(0.6)


def test_time_inside_mpi_goes_to_the_call(sampler):
    call(*sampler, *MPIRUN, "-np", "2", "--mca", "mpi_yield_when_idle", "0", *RUN,
         program("mpi_wait"))
    report = Report()
    row = report.row("functions", function="MPI_Allreduce", group="MPI")
    assert row["total_seconds"] > 0.1 and row["slowest_rank"] == 1
    line = report.row("lines", function="MPI_Allreduce")
    assert line["line"] == line_marked("mpi_wait.c", "reduce")
    assert not [row for row in report.rows("functions", group="MPI")
                if not row["function"].startswith("MPI_") and row["total_seconds"] > 0.03]


def test_failing_rank_ends_the_job_and_is_reported():
    script = 'if [ $OMPI_COMM_WORLD_RANK = 1 ]; then sleep 0.3; exit 9; fi; exec sleep 100'
    assert call(*MPIRUN, "-np", "2", *RUN, "sh", "-c", script).returncode == 9
    report = Report()
    assert report.job["exit_status"] == 9 and report.row("ranks", rank=1)["exit_status"] == 9


def test_function_hot_on_one_rank_of_64_is_listed():
    finish([start(*RUN, WORK, "hot-on-rank", "0.03", "41", env=open_mpi_rank(rank, 64))
            for rank in range(64)])
    row = Report().row("functions", function="on_one_rank")
    assert row["slowest_rank"] == 41 and row["imbalance_percent"] == pytest.approx(100)
    assert re.search(r" 41 +USER +on_one_rank", Path("run/report.txt").read_text())


LAUNCHERS = {
    "Slurm": "SLURM_PROCID={r} SLURM_NTASKS=2 SLURM_JOB_ID=51 SLURM_STEP_ID=3 PMI_RANK={r} "
             "PMI_SIZE=2 SLURM_STEP_TASKS_PER_NODE=2(x1) SLURM_NODEID=0",
    "MVAPICH": "MV2_COMM_WORLD_RANK={r} MV2_COMM_WORLD_SIZE=2 MV2_COMM_WORLD_LOCAL_SIZE=2",
    "Flux": "FLUX_TASK_RANK={r} FLUX_JOB_SIZE=2 FLUX_JOB_ID=f2aB PMI_RANK={r} PMI_SIZE=2",
    "PALS": "PALS_RANKID={r} ALPS_APP_PE={r} PALS_APID=8d1c PMI_SIZE=2 PALS_LOCAL_SIZE=2",
    "ALPS": "ALPS_APP_PE={r} ALPS_APP_ID=9001",
    "torchrun": "RANK={r} LOCAL_RANK={r} WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none "
                "SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_JOB_ID=51 SLURM_STEP_ID=0",
}


@pytest.mark.parametrize("name", LAUNCHERS)
def test_launcher_s_variables_give_one_run(name):
    finish([start("env", *LAUNCHERS[name].format(r=rank).split(), FLOPSIGHT, "run", "sleep", "0.3")
            for rank in range(2)])
    [folder] = os.listdir(".")
    report = Report(folder)
    assert (report.job["launcher"], report.job["ranks"], report.job["complete"]) == (name, 2, True)
    assert folder == "flopsight-sleep-" + report.job["id"]
    assert name != "Slurm" or report.job["id"] == "51.3"


def test_batch_script_is_not_a_rank():
    report = record("true", env={"SLURM_PROCID": "0", "SLURM_NTASKS": "64", "SLURM_JOB_ID": "5"})
    assert report.job["ranks"] == 1 and report.job["complete"]


def test_innermost_launcher_wins():
    inner = f"env SLURM_PROCID=$r SLURM_NTASKS=3 SLURM_STEP_ID=0 {' '.join(RUN)} sleep 0.2"
    call("sh", "-c", f"for r in 0 1 2; do {inner} & done; wait", env=open_mpi_rank(0, 2))
    assert (Report().job["launcher"], Report().job["ranks"]) == ("Slurm", 3)


def test_launcher_inside_a_rank_gives_the_ranks(sampler):
    worker = f"env RANK=$r LOCAL_RANK=$r WORLD_SIZE=2 {program('single')} 0.$((1 + 2 * r))"
    report = record("sh", "-c", f"for r in 0 1; do {worker} & done; wait", prefix=sampler,
                    env={"SLURM_PROCID": "0", "SLURM_NTASKS": "1", "SLURM_STEP_ID": "0"})
    assert report.job["ranks"] == 2
    assert report.row("functions", function="hidden_hot")["slowest_rank"] == 1


def test_a_rank_s_children_belong_to_it():
    finish([start(*RUN, "sh", "-c", f"{program('single')} 0.{1 + 2 * rank}; true",
                  env=open_mpi_rank(rank, 2)) for rank in range(2)])
    assert Report().row("processes", name="single", rank=1)["sampled_seconds"] == about(0.3)


def test_flopsight_inside_another_joins_the_outer_run(sampler):
    report = record(*MPIRUN, "-np", "2", FLOPSIGHT, "run", program("single"), "0.2", prefix=sampler)
    assert os.listdir(".") == ["run"] and report.stderr.count("flopsight report\n") == 1
    assert report.job["ranks"] == 2 and report.seconds("hidden_hot") == about(0.4)


def test_rank_started_by_a_daemon_joins_the_outer_run():
    outer = start(*RUN, "sh", "-c", "echo $FLOPSIGHT_OUTER_RUN; read line")
    marker = {"FLOPSIGHT_OUTER_RUN": outer.stdout.readline().strip()}
    assert finish([start(FLOPSIGHT, "run", program("single"), "0.2",
                         env={**marker, **open_mpi_rank(rank, 2)}) for rank in range(2)]) == 0
    assert "hidden_hot" in outer.communicate("\n")[1]
    report = Report()
    assert os.listdir(".") == ["run"] and report.job["command"][0] == "sh"
    assert report.job["ranks"] == 2 and report.seconds("hidden_hot") == about(0.4)


def test_launches_with_the_same_marks_do_not_mix():
    script = f"for n in 1 2 3; do {' '.join(RUN)} sleep 0.$n; done"
    assert finish([start("sh", "-c", script, env=open_mpi_rank(r, 2)) for r in range(2)]) == 3
    reports = [Report(folder) for folder in ("run", "run.1", "run.2")]
    assert [(r.job["command"][1], r.job["ranks"], r.job["complete"]) for r in reports] == [
        ("0.1", 2, True), ("0.2", 2, True), ("0.3", 2, True)]


def test_missing_ranks_are_named():
    result = call(*RUN, "true", env=open_mpi_rank(0, 4, local_size=1))
    assert "flopsight report " in messages(result.stderr)[0]
    report = Report()
    assert not report.job["complete"] and "no record of 1-3" in report.warnings


@needs_root
def test_last_of_several_hosts_reports():
    def on_host(rank):
        return start("unshare", "--uts", "sh", "-c", f'hostname n{rank // 2} && exec "$@"', "sh",
                     *RUN, WORK, "growing", "0.03", env=open_mpi_rank(rank, 6, local_size=2))

    if call("unshare", "--uts", "true").returncode:
        pytest.skip("namespaces are not permitted here")
    assert finish([on_host(rank) for rank in range(6)]) == 1
    report = Report()
    assert [report.job[key] for key in ("hosts", "ranks", "ranks_per_node")] == [3, 6, 2]
    assert sorted(path.name for path in Path("run").glob("*.rec")) == [
        "n0.0.rec", "n1.0.rec", "n2.0.rec"]
    assert report.row("ranks", rank=5)["host"] == "n2" and report.job["complete"]
    assert report.row("functions", function="on_every_rank")["seconds"] == about(0.18)


def perf_shares(data):
    report = call("perf", "report", "-i", data, "--stdio", "--sort", "symbol", "--comm", "lmp",
                  "--percentage", "relative").stdout
    # perf can give one symbol several rows.
    shares = Counter()
    for share, name in re.findall(r"([\d.]+)% +\[\.\] (\S+)", report):
        shares[name] += float(share)
    return shares


@pytest.mark.parametrize("form", ["inside", "outside"])
def test_lammps_agrees_with_perf_watching_the_same_run(needs_perf, sampler, installed, form):
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    Path("in.melt").write_text(re.sub(r"run\s+\d+", "run 3500", melt))
    user = AS_NOBODY if sampler and os.geteuid() == 0 else []
    job = launch(form, [*MPIRUN, "-np", "2"], "lmp", "-in", "in.melt", "-log", "none",
                 run=[installed / "bin/flopsight", *RUN[1:]])
    result = call("perf", "record", "-N", "-F", "1013", "-o", "perf.data", "--", *sampler, *user,
                  *job, env={"HOME": os.getcwd()})
    assert "Loop time" in result.stdout, result.stderr
    report, expected = Report(), perf_shares("perf.data")
    assert report.job["ranks"] == 2
    for name in ("LAMMPS_NS::PairLJCut::compute", "LAMMPS_NS::NPairHalfBinAtomonlyNewton::build"):
        # Timers give some 1,200 samples here, whose own scatter is 1.3 points.
        tolerance = 6 if sampler else 3
        assert report.row("functions", function=name)["percent"] == pytest.approx(
            expected[name], abs=tolerance)


def test_hydra_sees_a_failing_rank_s_own_status():
    subprocess.run(["gcc", "-x", "c", "-", "-l:libmpich.so.12", "-o", "failing"], check=True,
                   input=b"int MPI_Init(void *, void *); int main() { MPI_Init(0, 0); return 5; }")
    # Hydra races with itself, and now and then reports its own KILL even without flopsight.
    statuses = [call(*HYDRA, "-np", "1", FLOPSIGHT, "run", "./failing").returncode
                for _ in range(8)]
    assert 5 in statuses
    assert [Report(folder).job["exit_status"] for folder in Path().glob("flopsight-*")] == [5] * 8


def test_serial_step_beside_the_ranks_is_not_in_their_mean():
    single = program("single")
    report = record("sh", "-c", f"{single} 0.4; {' '.join(HYDRA)} -np 2 {single} 0.2")
    row = report.row("functions", function="hidden_hot")
    assert (row["seconds"], row["outside_ranks_seconds"]) == (about(0.2), about(0.4))
