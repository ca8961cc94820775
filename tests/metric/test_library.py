"""libflopsight as it is installed."""
import os
import re
import subprocess

import pytest

from probing import BUILD, SOURCE

EXAMPLE = SOURCE / "examples/region"
SANITIZE = ["-fsanitize=address,undefined"] if os.environ.get("TEST_SANITIZE") == "ON" else []


def run(*command, **environment):
    return subprocess.run(command, env={**os.environ, **environment}, text=True, check=True,
                          stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, since nothing may depend on where it was put."""
    folder = tmp_path_factory.mktemp("library")
    for part in ("src/lib", "catalog"):
        run("cmake", "--install", BUILD / part, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def build_with_pkg_config(prefix, source, program):
    flags = run("pkg-config", "--cflags", "--libs", "flopsight",
                PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")).split()
    run("cc", "-std=c99", "-Wall", "-Werror", *SANITIZE, source, *flags, "-o", program)
    return run(program, LD_LIBRARY_PATH=str(prefix / "lib"))


def check_example(output):
    assert float(re.search(r"duration_time +(\S+) s", output)[1]) > 0
    assert re.search(r"fault_rate +(\d\S* faults/s|unavailable: \w)", output)


def test_the_example_builds_with_pkg_config(prefix, tmp_path):
    check_example(build_with_pkg_config(prefix, EXAMPLE / "region.c", tmp_path / "region"))


def test_the_example_builds_with_cmake(prefix, tmp_path):
    run("cmake", "-GNinja", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}",
        CFLAGS=" ".join(SANITIZE))
    run("cmake", "--build", tmp_path)
    check_example(run(tmp_path / "region"))


def test_a_callers_metrics_on_its_own_counts(prefix, tmp_path):
    source = SOURCE / "tests/metric/library_user.c"
    assert build_with_pkg_config(prefix, source, tmp_path / "user").splitlines() == [
        "AMD Zen", "'a=a + 1', column 3: metrics use each other in a cycle: a -> a",
        "no metric is named 'a'", "flop FP_RET_SSE_AVX_OPS.DP_FLOPS", "6 7 3 nan"]


def test_only_the_headers_functions_are_exported(prefix):
    header = (prefix / "include/flopsight/flopsight.h").read_text()
    symbols = run("nm", "-D", "--defined-only", "-j", prefix / "lib/libflopsight.so").split()
    assert set(symbols) == set(re.findall(r"\b(flopsight_\w+)\(", header))
