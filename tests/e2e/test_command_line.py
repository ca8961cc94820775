"""Options, run folders and output formats."""

import csv
import io
import os
import re
import shutil
import unicodedata
from pathlib import Path

import pytest

from harness import FLOPSIGHT, ROOT, Report, call, messages, program, record

WORK = program("work")


def show(*options):
    result = call(FLOPSIGHT, "report", "run", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_json_has_the_promised_shape():
    report = record(WORK, "split", "0.2")
    assert report.json["schema"] == 1 and isinstance(report.json["observations"], list)
    assert report.job["command"] == [WORK, "split", "0.2"]
    assert [report.job[key] for key in ("exit_status", "ranks", "hosts", "complete")] == [
        0, 1, 1, True]
    assert report.job["wall_seconds"] >= 0.2
    assert report.value("cpu.seconds.user") + report.value("cpu.seconds.system") >= 0.2
    for name in ("cpu.flops.fp64", "gpu.flops.bf16", "io.bytes_read", "energy.node", "energy.gpu"):
        assert name in report.metrics
    for metric in report.metrics.values():
        needed = {"measured": "source", "estimated": "method", "unavailable": "reason"}
        assert metric[needed[metric["status"]]] and "unit" in metric
        assert (metric["value"] is None) == (metric["status"] == "unavailable")


def test_every_table_is_drawn_alike_in_every_format():
    report = record(WORK, "threads", "0.3")
    for name, rows in report.tables.items():
        parsed = list(csv.DictReader(io.StringIO(show("--table", name, "--format", "csv"))))
        assert [list(row) for row in parsed] == [list(row) for row in rows]
        for ours, theirs in zip(rows, parsed):
            for key, value in ours.items():
                if isinstance(value, (int, float)):
                    assert float(theirs[key]) == pytest.approx(value)
                else:
                    assert theirs[key] == (value or "")
        assert max(map(len, show("--table", name).splitlines())) <= 100


def test_awkward_names_stay_text_and_fit():
    name = b"=2+2,\"\x1b[31m\xff\n" + "図".encode() * 60
    shutil.copy(program("single"), name)
    call("strip", name)
    report = record(b"./" + name, "0.1", "x" * 300)
    assert report.job["command"][0] == "./=2+2,\"\x1b[31m\\xff\n" + "図" * 60
    for text in (report.stderr, show("--table", "functions"), show("--table", "processes")):
        assert "\x1b" not in text
        for line in text.splitlines():
            assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) <= 100
    top = next(csv.DictReader(io.StringIO(show("--format", "csv"), newline="")))
    assert top["module"].startswith("'=2+2,\"")


def test_commands_at_the_end_can_be_pasted():
    folder = "it's a/" + "long name " * 12
    text = record(WORK, "split", "0.1", folder=folder).stderr
    assert max(map(len, text.splitlines())) <= 100
    pasted = call("sh", "-ec", text.split("To see more\n")[1],
                  env={"PATH": f"{Path(FLOPSIGHT).parent}:{os.environ['PATH']}"})
    assert pasted.returncode == 0 and "major_part" in pasted.stdout


def test_occupied_folder_gets_a_numbered_sibling():
    Path("run").mkdir()
    record("echo", "first")
    second = call(FLOPSIGHT, "run", "-o", "run/", "echo", "second")
    assert messages(second.stderr)[0].endswith("/run.1")
    assert Report("run").job["command"][1] == "first"
    assert Report("run.1").job["command"][1] == "second"

    Path("mine").mkdir()
    Path("mine/report.txt").write_text("precious")
    call(FLOPSIGHT, "run", "-o", "mine", "true")
    assert os.listdir("mine") == ["report.txt"] and Report("mine.1").job["complete"]


def test_options_come_from_the_environment_unless_given():
    env = {"FLOPSIGHT_DIR": "from-variable", "FLOPSIGHT_NO_ANALYZE": "1"}
    result = call(FLOPSIGHT, "run", "true", env=env)
    assert not Path("from-variable/report.txt").exists() and "from-variable" in result.stderr
    assert Report("from-variable").job["complete"]
    call(FLOPSIGHT, "run", "--dir=given", "true", env={**env, "FLOPSIGHT_NO_ANALYZE": "0"})
    assert Path("given/report.txt").exists()


def test_options_after_the_program_are_the_program_s():
    assert call(FLOPSIGHT, "run", "echo", "--verbose", "-o").stdout == "--verbose -o\n"


def test_sysroot_describes_the_machine():
    Path("tree/proc").mkdir(parents=True)
    Path("tree/proc/cpuinfo").write_text("processor\t: 0\nmodel name\t: Captured 9000\n")
    assert record("true", env={"FLOPSIGHT_SYSROOT": "tree"}).job["cpu_model"] == "Captured 9000"


@pytest.mark.parametrize("arguments, env, status, expected", [
    ("run --rate fast true", {}, 125, '--rate must be a number from .* not "fast"'),
    ("run true", {"FLOPSIGHT_INTERVAL": "-5"}, 125, "FLOPSIGHT_INTERVAL must be a number"),
    ("run --intreval 5 true", {}, 125, "no option --intreval; did you mean --interval"),
    ("run --sampler", {}, 125, "--sampler needs a value"),
    ("run", {}, 125, "no program"),
    ("reprot x", {}, 2, "did you mean report"),
    ("report absent", {}, 1, "absent: No such file"),
    ("report .", {}, 1, "holds no recorded run"),
    ("report . --format xml", {}, 2, "--format must be text, json"),
])
def test_mistakes_are_named(arguments, env, status, expected):
    result = call(FLOPSIGHT, *arguments.split(), env=env)
    assert result.returncode == status and re.search(expected, result.stderr)
    assert os.listdir(".") == []


def test_report_errors_lose_nothing():
    record("true")
    Path("kept").write_text("precious")
    result = call(FLOPSIGHT, "report", "run", "--table", "function", "--output", "kept")
    assert result.returncode == 2 and "functions" in result.stderr
    assert Path("kept").read_text() == "precious"
    assert "No space left" in call(FLOPSIGHT, "report", "run", "--output", "/dev/full").stderr


def test_newer_format_is_refused_by_name():
    record("true")
    path = next(Path("run").glob("*.rec"))
    path.write_bytes(path.read_bytes()[:17] + (99).to_bytes(4, "little") + path.read_bytes()[21:])
    result = call(FLOPSIGHT, "report", "run")
    assert result.returncode == 1 and "format version 99" in result.stderr


def test_standard_tools_read_a_record_file():
    record(WORK, "split", "0.1")
    decoded = call("sh", "-c", f"zstd -dc run/*.rec | protoc-c -I '{ROOT}/src/record' "
                               "--decode rec.Frame run.proto").stdout
    assert 'symbol: "major_part"' in decoded and 'command: "split"' in decoded
