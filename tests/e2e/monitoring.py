"""Runs `flopsight monitor` and reads what it writes."""

import json
import os
from pathlib import Path

import pytest

from harness import BUILD, FLOPSIGHT, call


def shared(relative):
    if not os.environ.get("FLOPSIGHT_TEST_DATA"):
        pytest.skip("FLOPSIGHT_TEST_DATA does not name the captured machines")
    return Path(os.environ["FLOPSIGHT_TEST_DATA"], relative)


def monitor(*arguments, **settings):
    result = call(FLOPSIGHT, "monitor", *arguments, **settings)
    assert result.returncode == 0, result.stderr
    return result


def simulate(machine, *options):
    """One interval, in which the machine's files and counters take one step."""
    return monitor(*options, "--", *machine.advance(), env=machine.environment(BUILD))


def rows_of(text, scope=None):
    rows = [json.loads(line) for line in text.splitlines()]
    return [row for row in rows if scope in (None, row["scope"])]


def cells_of(text):
    """The first row of a CSV with commas, by group and name."""
    groups, names, values = (line.split(",")[2:-1] for line in text.splitlines()[:3])
    assert len(groups) == len(names) == len(values) == len(set(zip(groups, names)))
    return {(group, name): None if value == "N/A" else float(value.rstrip("%"))
            for group, name, value in zip(groups, names, values)}
