"""`flopsight report` on CSV files in fp64_monitor's form."""

import statistics
from pathlib import Path

import pytest

from amd_machine import MIB
from harness import FLOPSIGHT, Report, call
from test_stream import FP64_MONITOR_COLUMNS

TRIADS = {"total_instructions": 196116480, "valu_instructions": 72253440, "fp64_add": 3440640,
          "fp64_mul": 3440640, "fp64_fma": 3440640}


def monitor_csv(counts=TRIADS, gpu=0, counter_set="fp64", resident=1475.7):
    """Four idle samples and an active one. What is not counted is 0, as fp64_monitor has it."""
    lines = [",".join(FP64_MONITOR_COLUMNS)]
    for sample in range(5):
        row = {"sample_id": sample, "elapsed_seconds": f"{sample / 10:.6f}", "gpu_id": gpu,
               "counter_set": counter_set, "cpu_resident_hwm_mb": f"{resident:.2f}",
               **(counts if sample == 4 else {})}
        lines.append(",".join(str(row.get(column, 0)) for column in FP64_MONITOR_COLUMNS))
    return "\n".join(lines) + "\n# Summary: samples=5,duration=0.4\n"


@pytest.mark.parametrize("change", [
    lambda text: text,
    lambda text: "\ufeff" + text.upper().replace("\n", "\r\n\r\n"),
    lambda text: "My run\n" + text.replace(",", ";").replace(".", ","),
    lambda text: text.replace("3440640", '"3,440,640"').replace("\n", ",,\n"),
    lambda text: text.replace("counter_set,", "").replace(",fp64,", ",")])
def test_the_reference_run(change):
    Path("a.csv").write_bytes(change(monitor_csv()).encode())
    text = " ".join(call(FLOPSIGHT, "report", "a.csv").stdout.split())
    assert "5 samples, 1 active and 4 idle; FP64 is 14.29% of VALU and 5.26% of all" in text
    report = Report("a.csv")
    assert report.value("gpu.instructions.fp64.fma") == 3_440_640
    assert report.value("gpu.flops.fp64") == 64 * 4 * 3_440_640
    assert report.value("gpu.flops.fp32") is None
    assert not report.rows("amd_instructions", kind="salu")
    assert [(row["memory"], row["most_bytes"]) for row in report.tables["high_water_marks"]] == [
        ("resident", int(1475.7 * MIB))]


def test_ranks_that_share_a_gpu_count_once():
    Path("out").mkdir()
    Path("out/notes.csv").write_text("a,b\n1,2\n")
    residents = []
    for rank in range(8):
        residents.append((100 + 10 * rank) * MIB)
        Path(f"out/fp64_monitor_node{rank // 4}_gpu{rank % 2}_rank{rank}.csv").write_text(
            monitor_csv(gpu=rank % 2, resident=100 + 10 * rank))
    for report in Report("out"), Report(*sorted(Path("out").glob("fp64*"))):
        assert report.value("gpu.instructions.fp64.add") == 4 * 3_440_640
        assert (report.job["ranks"], report.job["hosts"]) == (8, 2)
        peaks = report.row("high_water_marks", memory="resident")
        assert peaks["total_bytes"] == sum(residents)
        assert peaks["deviation_bytes"] == round(statistics.stdev(residents))


def test_other_sets():
    Path("a.csv").write_text(monitor_csv({"total_instructions": 200, "valu_instructions": 100,
                                          "fp16_total": 25}, counter_set="fp16"))
    report = Report("a.csv")
    assert report.value("gpu.instructions.fp16.percent_of_valu") == 25
    assert report.value("gpu.flops.fp16") is None


def test_a_file_that_was_cut_off_gives_its_whole_rows():
    Path("a.csv").write_text(monitor_csv().split("#")[0] + "5,0.5,0,fp64,19")
    report = Report("a.csv")
    assert report.value("gpu.instructions.total") == 196_116_480 and not report.job["complete"]


@pytest.mark.parametrize("content, message", [
    (monitor_csv().replace("72253440", "many").encode(), 'a.csv:6: valu_instructions is "many"'),
    (monitor_csv().replace(",72253440", "").encode(), "a.csv:6: the row has 49 fields"),
    (monitor_csv().encode("utf-16"), "not UTF-8"),
    (b"x,y\n1,2\n", "neither a run folder nor fp64_monitor's CSV")], ids=range(4))
def test_bad_files_are_explained(content, message):
    Path("a.csv").write_bytes(content)
    result = call(FLOPSIGHT, "report", "a.csv")
    assert result.returncode == 1 and message in result.stderr
