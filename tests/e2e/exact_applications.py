"""Real applications give the same results under --exact. scripts/test-applications runs this."""

import re
import shutil
from pathlib import Path

import pytest

from harness import MPIRUN, ROOT, call, record

PYTHON = "/usr/bin/python3"


def both(command, result_of, prefix, least_flops=0, launcher=(), **settings):
    """Runs natively and counted, and compares what `result_of` makes of the output."""
    native = call(*launcher, *command, **settings)
    assert native.returncode == 0, native.stderr
    expected = result_of(native.stdout)
    report = record(*command, prefix=[*prefix, *launcher], options=["--exact"], **settings)
    assert expected and result_of(report.stdout) == expected
    flops = report.metrics["cpu.flops.total"]
    assert flops["status"] == "measured" and flops["value"] >= least_flops, flops
    return report


def take(name):
    """Reads and removes a file, so that the next run has to make it again."""
    content = Path(name).read_bytes()
    Path(name).unlink()
    return content


def test_lammps_on_two_ranks(sampler):
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    Path("in.melt").write_text(melt.replace("\nrun", "\nthermo_modify format float %.17g\nrun"))
    report = both(["lmp", "-in", "in.melt", "-log", "none"],
                  lambda out: re.search(r"^Step.*?^Loop", out, re.S | re.M)[0], sampler, 5e8,
                  launcher=[*MPIRUN, "-np", 2])
    assert len(report.tables["rank_flops"]) == 2


def test_gromacs(sampler):
    Path("topol.top").write_text('#include "oplsaa.ff/forcefield.itp"\n'
                                 '#include "oplsaa.ff/spc.itp"\n'
                                 "[ system ]\nwater\n[ molecules ]\nSOL 216\n")
    Path("grompp.mdp").write_text("nsteps = 500\ndt = 0.002\ncoulombtype = PME\nrcoulomb = 0.8\n"
                                  "rvdw = 0.8\ngen-vel = yes\ngen-seed = 1\nnstxout = 100\n")
    prepared = call("gmx", "grompp", "-c", "/usr/share/gromacs/top/spc216.gro")
    assert prepared.returncode == 0, prepared.stderr
    both(["gmx", "mdrun", "-ntmpi", 1, "-ntomp", 2, "-reprod", "-nobackup"],
         lambda _: take("traj.trr"), sampler, 1e9)


def test_hpcc(sampler):
    def checks(_):
        lines = take("hpccoutf.txt").decode().splitlines()
        assert "Success=1" in lines
        # Other tests draw their numbers from the clock, and check their own results.
        return [line for line in lines
                if re.match(r"HPL_(Rnorm|Anorm|Xnorm|Bnorm)|PTRANS_residual|\w+_Errors=", line)]

    shutil.copy("/usr/share/doc/hpcc/examples/_hpccinf.txt", "hpccinf.txt")
    Path("hpccinf.txt").write_text(re.sub(r"2( +Ps)", r"1\1", Path("hpccinf.txt").read_text()))
    both(["hpcc"], checks, sampler, 2 / 3 * 1000**3, launcher=[*MPIRUN, "-np", 2],
         env={"OPENBLAS_NUM_THREADS": "1"})


def test_numpy(sampler):
    both([PYTHON, "-c", """
import hashlib, numpy
a = numpy.random.default_rng(1).normal(size=(500, 500))
for result in (a @ a, numpy.linalg.solve(a, a.T), numpy.linalg.svd(a)[1], numpy.fft.fft2(a),
               numpy.exp(a), numpy.sin(a.astype("f4")), numpy.sort(a.astype("f4"))):
    print(hashlib.sha1(result.tobytes()).hexdigest())
"""], str, sampler, 2 * 500**3)


def test_node(sampler):
    both(["node", "-e", """
const work = (items) => items.reduce((sum, item) => sum + Math.sqrt(item.x) * 1.5, 0);
for (const shape of [(x) => ({x}), (x) => ({y: 1, x: x + 0.5}), (x) => ({x: String(x)})]) {
    const items = Array.from({length: 20000}, (_, i) => shape(i));
    let sum = 0;
    for (let i = 0; i < 100; i++)
        sum += work(items);
    console.log(sum, JSON.stringify(items).match(/\\d+7/g).length);
}
new (require("worker_threads").Worker)("console.log(2 ** 0.5)", {eval: true});
"""], str, sampler, 3 * 6e6)


def test_jvm(sampler):
    """It compiles the source too, which keeps both of its JIT compilers and its collector busy."""
    Path("Work.java").write_text("""
import java.util.stream.IntStream;
public class Work {
    static double part(int seed) {
        double sum = 0;
        for (int i = 0; i < 500000; i++) {
            double[] box = i % 50000 == seed ? null : new double[] {i};
            try {
                sum += Math.sqrt(box[0]) / (i % 100000 / (i % 99999));
            } catch (NullPointerException | ArithmeticException e) {
                sum = seed;
            }
            sum = Double.isFinite(sum) ? sum : i;
        }
        return sum;
    }
    public static void main(String[] arguments) {
        IntStream.range(0, 8).parallel().mapToDouble(Work::part)
            .forEachOrdered(System.out::println);
    }
}""")
    both(["java", "Work.java"], str, sampler, 3 * 3.9e6)


def test_gcc_build(sampler):
    sources = sorted((ROOT / "src/base").glob("*.c")) + sorted((ROOT / "src/table").glob("*.c"))
    objects = [source.with_suffix(".o").name for source in sources]
    Path("Makefile").write_text(f"VPATH = {ROOT}/src/base {ROOT}/src/table\n"
                                f"CFLAGS = -O2 -g -fPIC -D_GNU_SOURCE -I{ROOT}/src\n"
                                f"all.so: {' '.join(objects)}\n\tgcc -shared -o $@ $^\n")
    both(["make", "-B", "-j2", "CC=gcc"], lambda _: take("all.so"), sampler)


@pytest.mark.parametrize("suites", [
    "test_signal", "test_threading", "test_thread test_threadsignals test_threading_local",
    "test_fork1 test_wait4 test_mmap test_select test_poll test_ctypes",
    "test_math test_float test_decimal test_json test_re test_exceptions test_generators"])
def test_cpythons_own_tests(suites, sampler):
    report = record(PYTHON, "-m", "test", *suites.split(), prefix=sampler, options=["--exact"])
    assert re.search(r"(result|Result): SUCCESS", report.stdout)
    assert report.value("cpu.instructions") > 1e8
