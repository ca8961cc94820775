import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, FLOPSIGHT, call, program


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """Each test runs in an empty folder that any user may write to."""
    root = Path(tempfile.mkdtemp(prefix="flopsight-test-"))
    (root / "work").mkdir()
    for folder in (root, root / "work"):
        folder.chmod(0o777)
    monkeypatch.chdir(root / "work")
    for name in list(os.environ):
        if name.startswith(("FLOPSIGHT_", "SLURM_", "CUDA_")) and name != "FLOPSIGHT_TEST_DATA":
            monkeypatch.delenv(name)
    # The recorder has no standard error, so the sanitizers report to files.
    monkeypatch.setenv("ASAN_OPTIONS", f"log_path={root}/sanitizer:verify_asan_link_order=0")
    monkeypatch.setenv("UBSAN_OPTIONS", f"log_path={root}/sanitizer:print_stacktrace=1")
    yield root / "work"
    findings = [log.read_text() for log in root.glob("sanitizer.*")]
    shutil.rmtree(root, ignore_errors=True)
    assert not [text for text in findings if "ERROR: " in text or "runtime error" in text]


@pytest.fixture(scope="session")
def perf_works(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe") / "run"
    return "Timers were used" not in call(FLOPSIGHT, "run", "-o", folder, "true").stderr


@pytest.fixture
def needs_perf(perf_works):
    if not perf_works:
        pytest.skip("perf_event_open is refused here")


@pytest.fixture(params=["perf", "timer"])
def sampler(request):
    """Words to put before a command so that it meets each kind of machine."""
    if request.param == "timer":
        return [program("deny_perf")]
    request.getfixturevalue("needs_perf")
    return []


@pytest.fixture
def installed(scratch):
    """A copy of the build that any user can reach, in a folder with a space in its name."""
    prefix = scratch.parent / "my tools"
    for part in ("bin", "lib", "share", "tests/bin"):
        if (BUILD / part).exists():
            shutil.copytree(BUILD / part, prefix / part)
    return prefix
