"""The catalog's encodings against libpfm4 and perf, and its FLOP formulas against known work."""
import json
import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from probing import CATALOG, COUNTERS, METRICS, SETS, compute, groups_of, probe, shared, x86_machine

HYBRID = ("cpu_core", "cpu_atom")
# The model's id, and the folder of perf's tables for it.
X86 = {f"GenuineIntel-6-{model}-4": table for model, table in {
    "2A": "sandybridge", "3E": "ivytown", "3F": "haswellx", "4F": "broadwellx", "5E": "skylake",
    "55": "skylakex", "6A": "icelakex", "8F": "sapphirerapids", "CF": "emeraldrapids",
    "AD": "graniterapids", "97": "alderlake", "AA": "meteorlake", "BE": "alderlaken",
    "AF": "sierraforest"}.items()} | {
    f"AuthenticAMD-{model}-1": f"amdzen{generation}"
    for generation, model in enumerate(["23-1", "23-31", "25-1", "25-11", "26-2"], 1)}
ARM = {"n1": "410fd0c1", "v1": "411fd401", "n2": "410fd490", "v2": "410fd4f0", "n3": "410fd8e0",
       "v3": "410fd841", "a64fx": "461f0010"}
ARM = {name: f"0x00000000{midr}" for name, midr in ARM.items()}
ZEN_OPERATIONS = "ADD_SUB_FLOPS MULT_FLOPS DIV_FLOPS MULT_ADD_FLOPS".split()


def catalog_codes(root, cpu_id):
    x86_machine(root, cpu_id, HYBRID if X86.get(cpu_id) in ("alderlake", "meteorlake") else ["cpu"])
    names = [name for name in probe(root=root, select="", listing=COUNTERS)["listing"]
             if name.isupper()]
    slots = probe(root=root, select=",".join(names))["plan"]["slots"]
    return {(slot["pmu"], slot["name"].strip("/").split("/")[-1]): slot["config"]
            for slot in slots if slot["type"] != 0}


def table_codes(folder, event_bits=8):
    codes = {}
    for path in folder.glob("*.json"):
        for entry in json.loads(path.read_text()):
            if "EventName" in entry:
                event, umask, cmask = (int(entry.get(key, "0").split(",")[0], 0)
                                       for key in ("EventCode", "UMask", "CounterMask"))
                codes[entry.get("Unit", "cpu"), entry["EventName"].upper()] = (
                    event % 2 ** event_bits | event >> event_bits << 32 | umask << 8 | cmask << 24)
    return codes


@pytest.mark.parametrize("cpu_id", X86)
def test_encodings_equal_perfs_tables(tmp_path, cpu_id):
    tables = os.environ.get("FLOPSIGHT_TEST_PMU_EVENTS") or shared("metrics/perf")
    folder = Path(tables) / "x86" / X86[cpu_id]
    if not folder.exists():
        pytest.skip("FLOPSIGHT_TEST_PMU_EVENTS does not name Linux's tools/perf/pmu-events/arch")
    theirs = table_codes(folder)
    for (pmu, name), code in catalog_codes(tmp_path, cpu_id).items():
        if re.search(r"\.[SD]P_FLOPS", name):
            expected = 0
            for operation in ZEN_OPERATIONS:
                expected |= theirs[pmu, name.replace("FLOPS", operation)]
        elif X86[cpu_id] == "amdzen5" and name.startswith("FP_RET_SSE"):
            # perf's entries pick the type but no operation; libpfm4 and LIKWID add all four.
            expected = theirs[pmu, name] | theirs[pmu, "FP_RET_SSE_AVX_OPS.ALL"]
        else:
            expected = theirs[pmu, name]
        assert code == expected, name


@pytest.mark.parametrize("cpu_id", ARM.values())
def test_arm_encodings_equal_the_architectures(cpu_id):
    theirs = table_codes(shared("metrics/perf/arm64"), event_bits=16)
    names = [name for name in probe({"id": cpu_id}, select="", listing=COUNTERS)["listing"]
             if name.isupper()]
    slots = probe({"id": cpu_id}, select=",".join(names))["plan"]["slots"]
    assert {slot["name"]: slot["config"] for slot in slots} == {
        name: theirs["cpu", name] for name in names}


@pytest.mark.parametrize("cpu_id", [cpu_id for cpu_id, table in X86.items() if table in (
    "sandybridge ivytown haswellx broadwellx skylake skylakex icelakex sapphirerapids amdzen2 "
    "amdzen3").split()])
def test_encodings_equal_the_perf_commands(tmp_path, cpu_id):
    if not shutil.which("perf") or os.uname().machine != "x86_64":
        pytest.skip("needs perf for x86-64")
    environment = {**os.environ, "SYSFS_PATH": str(tmp_path / "sys"), "PERF_CPUID": cpu_id}
    for (_, name), code in catalog_codes(tmp_path, cpu_id).items():
        output = subprocess.run(["perf", "stat", "-vv", "-e", name, "true"], env=environment,
                                capture_output=True, text=True).stderr
        assert code == int(re.search(r"^ +config +(\w+)", output, re.M)[1], 16), name


@pytest.mark.parametrize("cpu_id, model, theirs, ours", [
    ("GenuineIntel-6-55-4", "skx", "FP_ARITH:512B_PACKED_DOUBLE",
     "FP_ARITH_INST_RETIRED.512B_PACKED_DOUBLE"),
    ("AuthenticAMD-25-11-1", "amd64_fam19h_zen4", "amd64_fam19h_zen4::RETIRED_SSE_AVX_FLOPS:ANY",
     "FP_RET_SSE_AVX_OPS.ALL")])
def test_libpfm_names_are_understood(tmp_path, cpu_id, model, theirs, ours):
    switch = {"LIBPFM_FORCE_PMU": model} if model == "skx" else {"LIBPFM_ENCODE_INACTIVE": "1"}
    if os.uname().machine != "x86_64":
        pytest.skip("libpfm4 has only its own architecture's tables")
    codes = [probe(root=x86_machine(tmp_path, cpu_id), select=name, environment=switch)
             ["plan"]["slots"][0]["config"] for name in (theirs, ours)]
    assert codes[0] == codes[1]


@pytest.mark.parametrize("cpu_id", [*X86, *ARM.values(), "GenuineIntel-6-DD-0"])
def test_every_metric_of_a_model_is_sound(cpu_id):
    reply = probe({"id": cpu_id}, listing=METRICS)
    assert reply["model"]
    assert "no counter that could take it" not in reply["plan"]["text"]
    for name, row in reply["listing"].items():
        assert not re.search(r"\.json:|itself, or|[{}]", f"{row['reason']} {row['description']}")
        assert row["description"]
        assert row["uuid"] == str(uuid.uuid3(uuid.UUID(int=0), name.lower()))


def test_every_catalog_file_is_used():
    text = "".join(path.read_text() for path in CATALOG.glob("cpu/**/*.json"))
    for path in CATALOG.glob("cpu/*/*.json"):
        assert f'{path.parent.name}/{path.stem}"' in text


def test_an_unknown_cpu_has_generic_events_and_says_why_not_flops():
    reply = probe({"id": "GenuineIntel-99-1-0"}, listing=SETS)
    assert reply["model"] is None
    assert reply["listing"]["ipc"]["reason"] is None
    assert "no FLOP event" in reply["listing"]["flops"]["reason"]


# Instructions retired: bits of precision, bits of vector (0 for scalar), fused, how many.
MIX = [(precision, width, fused, 1009 * precision + 17 * width + 5 * fused + 1)
       for precision in (64, 32, 16) for width in (0, 128, 256, 512) for fused in (0, 1)]


def flops(mix, keep=lambda precision, width: True):
    return sum(count * max(width // precision, 1) * (1 + fused)
               for precision, width, fused, count in mix if keep(precision, width))


def counted(family, code, mix, vector_bits):
    """What the vendors say that the event with this code counts."""
    event, umask = code & 0xff, code >> 8 & 0xff
    if family == "core":
        kinds = {0xc7: [(p, w) for w in (0, 128, 256, 512) for p in (64, 32)],
                 0xcf: [(16, 0), None, (16, 128), (16, 256), (16, 512)]}[event]
        return sum(count * (1 + fused) for p, w, fused, count in mix
                   if (p, w) == kinds[umask.bit_length() - 1])
    if family == "sandy":
        kind = {0x8010: (64, 0), 0x1010: (64, 128), 0x0211: (64, 256), 0x2010: (32, 0),
                0x4010: (32, 128), 0x0111: (32, 256)}[code]
        return sum(count for p, w, _, count in mix if (p, w) == kind)
    if family == "arm":
        precision = [None, 16, 32, 64][(code - 0x80c0) // 2]
        sve = not code & 1
        return flops(mix, lambda p, w: precision in (None, p) and (w == vector_bits) == sve) / (
            vector_bits // 128 if sve else 1)
    return flops(mix, {
        "atom": lambda p, w: code == {64: 0x01c8, 32: 0x02c8}[p],
        "zen1": lambda p, w: code == {64: 0xf003, 32: 0x0f03}[p],
        "zen": lambda p, w: code & 0xfff == 0xf03,
        "zen5": lambda p, w: code & 0x1fff == 0xf03 and umask >> 5 in (0, p // 16 + (w > 0)),
    }[family])


@pytest.mark.parametrize("cpu_id, family, widest, half, splits", [
    *[(f"GenuineIntel-6-{model}-4", *rest) for models, *rest in [
        ("2A 3E", "sandy", 256, False, True), ("4F 5E", "core", 256, False, True),
        ("55 6A", "core", 512, False, True), ("8F CF AD", "core", 512, True, True),
        ("AF DD", "atom", 256, False, True)] for model in models.split()],
    ("AuthenticAMD-23-1-1", "zen1", 256, False, True),
    ("AuthenticAMD-23-31-0", "zen", 256, False, False),
    ("AuthenticAMD-25-30-1", "zen", 256, False, False),
    ("AuthenticAMD-25-11-1", "zen", 512, False, False),
    ("AuthenticAMD-26-2-1", "zen5", 512, False, True),
    (ARM["a64fx"], "arm", 512, True, True), (ARM["v1"], "arm", 256, True, False),
    *[(ARM[name], "arm", 128, True, False) for name in ("n2", "v2", "n3", "v3")]])
def test_flop_formulas_on_a_known_mix(cpu_id, family, widest, half, splits):
    mix = [(p, w, fused, count) for p, w, fused, count in MIX
           if w <= widest and (half or p != 16) and not (fused and family == "sandy")]
    parts = [f"cpu.flops.fp{p}.{w or 'scalar'}" for p, w, fused, _ in mix
             if not fused and family in ("core", "sandy")]
    slots = probe({"id": cpu_id}, select="flops")["plan"]["slots"]
    counts = {slot["name"]: counted(family, slot["config"], mix, widest) for slot in slots}
    values = compute({"id": cpu_id}, {**counts, "duration_time": 4, "cycles": 1000}, select="fpu")
    assert values["cpu.flops.total"]["value"] == flops(mix)
    assert values["cpu.flops.total"]["status"] == (
        "estimated" if family in ("sandy", "arm") else "measured")
    assert values["cpu.flops.total.per_second"]["value"] == flops(mix) / 4
    assert values["cpu.flops.per_cycle"]["value"] == flops(mix) / 1000
    for bits in (64, 32, 16):
        expected = flops(mix, lambda p, w: p == bits) if splits else None
        assert values[f"cpu.flops.fp{bits}"]["value"] == (expected or None)
    for name in parts:
        expected = flops(mix, lambda p, w: name == f"cpu.flops.fp{p}.{w or 'scalar'}")
        assert values[name]["value"] == expected
        assert values[f"{name}.share"]["value"] == pytest.approx(100 * expected / flops(mix))
    if parts or family == "zen5":
        share = 100 * flops(mix, lambda p, w: w > 0) / flops(mix)
        assert values["cpu.vectorisation"]["value"] == pytest.approx(share)


def test_absent_terms_drop_out_but_uncounted_ones_do_not():
    counts = {"r01c7": 1, "r04c7": 10, "r10c7": 100}
    results = [compute({"id": "GenuineIntel-6-55-4", "features": features}, counts,
                       select="cpu.flops.fp64")["cpu.flops.fp64"] for features in ("", "avx512f")]
    assert results[0]["value"] == 421
    assert results[1]["reason"] == "FP_ARITH_INST_RETIRED.512B_PACKED_DOUBLE was not counted"


def test_hybrid_cores_are_added_each_by_its_own_formula():
    counts = {"cpu_core/r01c7/": 1, "cpu_core/r04c7/": 10, "cpu_core/r10c7/": 100,
              "cpu_core/instructions/": 600, "cpu_core/cycles/": 100, "cpu_atom/cycles/": 100,
              "cpu_atom/r01c8/": 5000}

    def values(model, on_e_cores):
        return compute({"id": f"GenuineIntel-6-{model}-4"},
                       {**counts, "cpu_atom/instructions/": on_e_cores},
                       select="default,cpu_core/cpu.flops.fp64/,cpu_core/cpu.ipc/")
    assert values("AA", 200)["cpu.flops.fp64"]["value"] == 5421
    assert values("AA", 200)["cpu.ipc"]["value"] == 4
    assert values("AA", 200)["cpu_core/cpu.ipc/"]["value"] == 6
    assert values("97", 0)["cpu.flops.fp64"]["value"] == 421
    assert "ran on cpu_atom" in values("97", 200)["cpu.flops.fp64"]["reason"]
    assert values("97", 200)["cpu_core/cpu.flops.fp64/"]["value"] == 421


@pytest.mark.parametrize("cpu_id, smt, watchdog, turns", [
    ("GenuineIntel-6-55-4", 0, 0, 1), ("GenuineIntel-6-55-4", 1, 0, 2),
    ("GenuineIntel-6-55-4", 0, 1, 2), ("GenuineIntel-6-55-4", 1, 1, 3),
    ("GenuineIntel-6-6A-4", 1, 0, 1), ("AuthenticAMD-23-1-1", 1, 0, 1),
    ("AuthenticAMD-23-1-1", 1, 1, 2), ("AuthenticAMD-26-2-1", 1, 0, 2),
    ("AuthenticAMD-26-2-1", 1, 1, 3)])
def test_the_default_set_takes_the_fewest_groups(tmp_path, cpu_id, smt, watchdog, turns):
    reply = probe(root=x86_machine(tmp_path, cpu_id, smt=smt, watchdog=watchdog), select="default")
    assert reply["plan"]["turns"] == turns
    assert any({"cycles", "instructions"} <= set(group) for group in groups_of(reply))
