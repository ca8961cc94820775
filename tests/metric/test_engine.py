"""Users' definitions, their faults, event names, plans and saved descriptions."""
import json
import shutil
import subprocess
import sys

import pytest

from probing import (METRICS, compute, groups_of, probe, shared, write_tree, x86_machine)

SKYLAKE = {"id": "GenuineIntel-6-55-4"}
DEVICES = "sys/bus/event_source/devices"
FILES = {
    "m.txt": "# mine\nhalf = cycles / 2  # of all\n",
    "m.json": '[\n  {"MetricName": "half",\n   "MetricExpr": "cycles / 2"}\n]\n',
    "m.def": "name=half\ndesc=#G#text\n[VK]\ncycles\neqn=0,(2),/\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("resave", [
    str, str.upper, str.rstrip, lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: "\n" + text.replace("\n", " \t\n\n  "), lambda text: text.replace("\n", "\r")])
def test_files_as_people_save_them(tmp_path, name, resave):
    (tmp_path / name).write_bytes(resave(FILES[name]).encode())
    values = compute(SKYLAKE, {"cycles": 10}, load=[tmp_path / name], select="half")
    assert [value["value"] for value in values.values()] == [5]


@pytest.mark.parametrize("content, message", [
    ("a=1\nb = 2 + * 3\n", ":2:9: in the metric b: expected a number, a name or '(', but found"),
    ("a=cylces\n", ":1:3: no metric or event is named 'cylces'; did you mean cycles"),
    ("a=b\nb=c+1\nc=a\n", ":1:3: metrics use each other in a cycle: a -> b -> c -> a"),
    ("a=#smt_of\n", "did you mean smt_on"), ("a=mni(1,2)\n", "did you mean min"),
    ("a=1 >= 2\n", "only comparisons are < and >"), ("a=1 if 2\n", "expected 'else'"),
    ("a=" + "(" * 5000, "limit of 200 levels"), ("a=" + "-" * 5000, "limit of 200 levels"),
    ("a=1" + "+1" * 40000, "limit of 65536 bytes"), ("a=1\0", "save it as UTF-8"),
    ("".join(f"m{i}=m{i + 1}\n" for i in range(500)), "deeper than the limit of 100"),
    ('[{"MetricName": "a",\n"MetricExpr": "x\\\\-y + )"}]', ":2:24: in the metric a"),
    ('[{"MetricName": "a"\n "MetricExpr": "1"}]', ":2:"),
    ('[{"MetricName": "a"}]', "entry 1, a has no MetricExpr"),
    ('[{"ArchStdEvent": "NOWHERE"}]', "defines the ArchStdEvent NOWHERE"),
    ("name=a\n[VK]\nX\neqn=0,1,+\n", ":4:7: counter index 1 is out of range"),
    ("name=a\n[VK]\nX\neqn=0,sum4\n", "needs 4 values, but the stack has 1"),
    ("name=a\n[VK]\nX\neqn=0,0\n", "leaves 2 values"), ("name=a\n[VK]\nX\n", "no eqn= line"),
], ids=lambda text: ascii(text[:20]))
def test_a_fault_has_its_place_and_cause(tmp_path, content, message):
    path = tmp_path / "a/b/c/metrics"
    path.parent.mkdir(parents=True)
    path.write_text(content)
    error = probe(SKYLAKE, load=[path], select="defined")["error"]
    assert error.startswith(str(path)) and message in error


def test_a_mistyped_selection_gets_the_nearest_names():
    assert "did you mean topdown" in probe(SKYLAKE, select="ipc,topdwn")["error"]


def test_an_override_reaches_users_and_keeps_its_details():
    define = ["cpu.flops.fp64=3", "cpu.flops.fp32=4"]
    assert compute(SKYLAKE, {}, define=define, select="flops")["cpu.flops.total"]["value"] == 7


def test_a_chip_overrides_its_family_and_keeps_the_uuid(tmp_path):
    write_tree(tmp_path, {"family": "name=Busy\ndesc=#G#text\n[VK]\nA*_X[0..3]\neqn=A*_X,sum4",
                          "chip": "name=BUSY\ndesc=#G#other\n[VK]\nA*_X[0..1]\neqn=0..1,sum2"})
    family, chip = (probe({"kind": "gpu", "id": "x"}, load=[tmp_path / name for name in names],
                          listing=METRICS)["listing"]["Busy"]
                    for names in (["family"], ["family", "chip"]))
    assert chip["parts"] == ["A0_X", "A1_X"] and chip["uuid"] == family["uuid"]


def test_a_value_has_the_weakest_status_of_the_inputs_that_it_used():
    values = compute(SKYLAKE, {"a": 8, "b": [4, 0.5], "c": [2, 0.25], "never": [0, 0], "zero": 0},
                     define=["x=a+b*c", "y=a+never", "z=never if zero else a", "w=a/zero"])
    assert [values[name]["status"] for name in "xyzw"] == [
        "estimated", "unavailable", "measured", "unavailable"]
    assert (values["x"]["value"], values["x"]["coverage"]) == (16, 0.25)
    assert values["x"]["reason"].startswith("c ") and "divisor" in values["w"]["reason"]


def test_a_ratio_takes_its_inputs_from_one_group():
    values = probe(SKYLAKE, define=["x=r01/cycles", "y=r02/cycles"], select="defined",
                   columns=[["r01", 0], ["cycles", 0], ["r02", 1], ["cycles", 1]],
                   rows=[[10, 5, 300, 100]])["values"][0]
    assert (values["x"]["value"], values["y"]["value"]) == (2, 3)


@pytest.mark.parametrize("name, expected", [
    ("r1a8", {"type": 4, "config": 0x1a8, "exclude_kernel": False}),
    ("cycles:u", {"type": 0, "config": 0, "exclude_kernel": True, "exclude_user": False}),
    ("LLC-load-misses:k", {"type": 3, "config": 0x10002, "exclude_user": True}),
    ("cpu/event=0x1a0,umask=3,cmask=2/u", {"config": 0x1020003a0, "exclude_kernel": True}),
    ("cpu/fp_ret_sse_avx_ops.all,cmask=1/", {"config": 0x1001f03}),
    ("EX_RET_OPS/cmask=2/", {"config": 0x20000c1}), ("own", {"config": 0x3412}),
    ("cpu/own,umask=1/", {"config": 0x112}), ("page_faults", {"type": 1, "config": 2}),
    ("cpu/umask=256/", "does not fit its 8 bits"), ("cpu/umsk=1/", "did you mean umask"),
    ("cpu/event=x/", "not a number"), ("cpu/event=1/z", "modifier"), ("cpu/event", "PMU/TERMS/")])
def test_event_names(tmp_path, name, expected):
    root = write_tree(x86_machine(tmp_path, "AuthenticAMD-25-11-1"),
                      {f"{DEVICES}/cpu/events/own": "event=0x12,umask=0x34"})
    reply = probe(root=root, select=name)
    if isinstance(expected, str):
        assert expected in reply["error"]
    else:
        [slot] = reply["plan"]["slots"]
        assert {key: slot[key] for key in expected} == expected


def test_perfs_events_are_encoded_and_uncore_boxes_added(tmp_path):
    root = x86_machine(tmp_path, "GenuineIntel-6-55-4", ["cpu", "uncore_imc_0", "uncore_imc_1"])
    request = {"load": [shared("metrics/perf/x86/skylakex")],
               "define": ["mean=UNC_M_CAS_COUNT.RD / source_count(UNC_M_CAS_COUNT.RD)"],
               "select": "mean,INST_RETIRED.ANY,MEM_TRANS_RETIRED.LOAD_LATENCY_GT_4"}
    reply = probe(root=root, **request)
    slots = reply["plan"]["slots"]
    assert sorted((slot["type"], slot["config"], slot["config1"]) for slot in slots) == [
        (4, 0xc0, 0), (4, 0x1cd, 4), (10, 0x304, 0), (16, 0x304, 0)]
    counts = {slot["name"]: slot["type"] for slot in slots}
    assert compute(reply["hardware"], counts, **request)["mean"]["value"] == 13


def test_topdown_events_follow_their_leader(tmp_path):
    root = write_tree(x86_machine(tmp_path, "GenuineIntel-6-8F-8"),
                      {f"{DEVICES}/cpu/events/topdown-retiring": "event=0x00,umask=0x80"})
    assert groups_of(probe(root=root, select="cycles,topdown-retiring"))[0][0] == "slots"


def test_a_hybrid_plan_is_evaluated_elsewhere_from_its_description(tmp_path):
    root = x86_machine(tmp_path, "GenuineIntel-6-AA-4", ["cpu_core", "cpu_atom"])
    reply = probe(root=root, select="cpu.ipc")
    slots = reply["plan"]["slots"]
    assert {slot["config"] for slot in slots} == {pmu << 32 | event for pmu in (4, 10)
                                                  for event in (0, 1)}
    assert all(slots[slot["anchor"]]["name"] == f"{slot['pmu']}/instructions/" for slot in slots)
    counts = {slot["name"]: 30 if "instructions" in slot["name"] else 10 for slot in slots}
    values = compute(reply["hardware"], counts, root=tmp_path / "nothing",
                     define=["new=cycles * #num_cpus_online"], select="cpu.ipc,new")
    assert (values["cpu.ipc"]["value"], values["new"]["value"]) == (3, 80)


def test_the_first_alternative_that_exists_is_used(tmp_path):
    write_tree(tmp_path, {
        "cpu/index.json": '{"common": ["a"]}',
        "cpu/a.json": '{"events": {"e": {"code": ["gone/event=1/", "cpu/nope/", "r12", "r34"]}}}'})
    reply = probe(root=x86_machine(tmp_path / "root", "Other-1-1-1"), catalog=tmp_path, select="e")
    assert [slot["config"] for slot in reply["plan"]["slots"]] == [0x12]


def test_gpu_passes_keep_to_blocks_and_stages(tmp_path):
    write_tree(tmp_path, {
        "gpu/index.json": '{"models": [{"name": "X", "ids": "gfx*", "files": ["x"]}]}',
        "gpu/x.json": '{"counters": {"TA": 2, "SQ": 8}}',
        "d": "".join(f"name=m{i}\n[VK]\n{counter}\neqn=0\n" for i, counter in enumerate([
            "TA*_A[0..0]", "TA*_B[0..0]", "TA*_C[0..0]", "TA*_A[1..1]", "SQ_CS*_W[0..0]",
            "SQ_PS*_W[0..0]", "GPUTime_Duration"]))})
    gpu = {"kind": "gpu", "id": "gfx1"}
    passes = groups_of(probe(gpu, catalog=tmp_path, load=[tmp_path / "d"]))
    assert len(passes) == 3 and ["GPUTime_Duration"] in passes and sum(map(len, passes)) == 7
    for counters in passes:
        assert sum(name.startswith("TA0") for name in counters) <= 2
        assert sum(name.startswith("SQ") for name in counters) <= 1


@pytest.mark.parametrize("machine, cores, packages", [
    ("20em64t-hybrid-1p6c2t+2ca4co1t", 14, 1), ("128arm-2pa2n8cluster4co", 128, 2)])
def test_constants_of_captured_machines(tmp_path, machine, cores, packages):
    shutil.unpack_archive(shared(f"machines/hwloc/{machine}.tar.bz2"), tmp_path)
    [root] = tmp_path.iterdir()
    constants = json.loads(probe(root=root, select="")["hardware"])["constants"]
    assert (constants["num_cores"], constants["num_packages"]) == (cores, packages)


def test_software_events_of_a_job_and_its_children_equal_perf_stats():
    touch = "import mmap; m = mmap.mmap(-1, 4096 * 20000); m[::4096] = bytes(20000)"
    job = ["sh", "-c", '"$0" -Sc "$1" & "$0" -Sc "$1"; wait', sys.executable, touch]
    ours = probe(select="software", command=job)["values"][0]["page-faults"]
    if ours["status"] == "unavailable" or not shutil.which("perf"):
        pytest.skip(ours["reason"] or "needs perf")
    theirs = subprocess.run(["perf", "stat", "-x,", "-e", "page-faults", *job], text=True,
                            stderr=subprocess.PIPE, check=True).stderr.split(",")[0]
    assert ours["status"] == "measured" and ours["value"] > 40000
    assert ours["value"] == pytest.approx(int(theirs), rel=0.002)
