"""Runs that released versions recorded. Every later version must read them whole.

Each is examples/heat on two ranks with --exact, with its output sent to out.RANK.
"""

import pytest

from harness import ROOT, Report

RANKS, STEPS, INNER_CELLS = 2, 1500, 598 * 598
OUTPUT = "The centre of the plate has reached 45.2 degrees.\n"


@pytest.mark.parametrize("folder", sorted((ROOT / "tests/runs").iterdir()), ids=lambda f: f.name)
def test_run_opens_whole(folder):
    report = Report(folder)
    assert report.job["complete"] and not report.warnings
    assert (report.job["ranks"], report.job["hosts"], report.job["exit_status"]) == (RANKS, 1, 0)

    hottest = report.tables["functions"][0]
    # Three additions and a multiplication for each cell.
    assert (hottest["function"], hottest["flops"]) == ("diffuse", 4 * INNER_CELLS * STEPS * RANKS)
    assert report.tables["lines"][0]["file"].endswith("heat.c")
    for rank in range(RANKS):
        assert report.row("file_writes", path=f"/tmp/example/out.{rank}")["bytes"] == len(OUTPUT)
    assert report.tables["node_timeline"] and report.tables["process_timeline"]
    assert Report(folder, "--table", "calltree").rows("calltree", function="simulate")
