"""Vendors' files load unchanged, and agree with independent evaluators on seeded counts."""
import ast
import functools
import hashlib
import json
import math
import random
import re
import uuid

import pytest

from oracles import evaluate_gpa, evaluate_perf, parse_perf, read_gpa
from probing import METRICS, compute, probe, shared

TIMES = {"duration_time", "user_time", "system_time"}
GPU_CONSTANTS = {"num_shader_engines": 6, "num_shader_arrays": 12, "num_simds": 192, "num_cus": 96,
                 "num_prim_pipes": 3, "su_clocks_prim": 2, "max_waves": 32, "ts_freq": 1e8}
# Distinct metrics. Zen 4's files define two of theirs twice.
PERF_FOLDERS = {"x86/skylakex": 263, "x86/sapphirerapids": 297, "x86/alderlake": 309,
                "x86/amdzen3": 13, "x86/amdzen4": 73, "x86/amdzen5": 63,
                "arm64/arm/neoverse-n2-v2": 45}


def random_rows(names, count=11):
    """Later rows have more zeros, for the divisions and conditions."""
    chance = random.Random(1)
    return [{name: chance.randrange(1, 10 ** chance.randrange(2, 10)) * (chance.random() > row / 20)
             for name in names} for row in range(count)]


def entries(folder):
    for path in sorted(folder.glob("*.json")):
        content = json.loads(path.read_text())
        yield from content if isinstance(content, list) else ()


def perf_metrics(folder):
    standard = {entry.get("MetricName"): entry for entry in entries(folder.parents[1])}
    merged = [{**standard.get(entry.get("ArchStdEvent", 0), {}), **entry}
              for entry in entries(folder)]
    return {(entry["MetricName"], entry["Unit"] if "cpu_" in entry.get("Unit", "") else None): entry
            for entry in merged if "MetricExpr" in entry}


def column_of(name, pmu):
    return (f"{pmu}/{name}/" if pmu and "/" not in name and name not in TIMES else name).lower()


def assert_agrees(got, expected, name):
    if math.isnan(expected):
        assert got["status"] == "unavailable", name
    else:
        assert got["value"] == pytest.approx(expected, rel=1e-12), (name, got)


@pytest.mark.parametrize("switch", [0, 1])
@pytest.mark.parametrize("name", PERF_FOLDERS)
def test_every_perf_metric(name, switch):
    folder = shared("metrics/perf") / name
    metrics = perf_metrics(folder)
    assert len(metrics) >= PERF_FOLDERS[name]
    constants = {"smt_on": switch, "core_wide": switch, "has_pmem": switch, "num_cores": 56,
                 "num_dies": 4, "num_packages": 2, "num_cpus_online": 112, "num_cpus": 112,
                 "system_tsc_freq": 2.1e9, "slots": 5}
    parse = functools.cache(parse_perf)
    columns = sorted({column_of(node.value, pmu) for (_, pmu), entry in metrics.items()
                      for key in ("MetricExpr", "MetricThreshold") if entry.get(key)
                      for node in ast.walk(parse(entry[key]))
                      if isinstance(getattr(node, "value", None), str) and node.value[0] != "#"})
    rows = random_rows(columns)
    revision = 3 * switch
    hardware = {"id": f"0x00000000410fd49{revision}", "pmus": [], "constants": constants}
    reply = probe(hardware, catalog=None, load=[folder], columns=columns,
                  rows=[list(row.values()) for row in rows])
    assert len(reply["values"][0]) == len(metrics)
    for row, values in zip(rows, reply["values"]):
        @functools.cache
        def value_of(text, pmu):
            def lookup(word, function=None):
                if function:
                    return float(function != "strcmp_cpuid_str" or revision >= int(word[-1]))
                if word[0] == "#":
                    return constants[word[1:].lower()]
                used = metrics.get((word, pmu)) or metrics.get((word, None))
                return value_of(used["MetricExpr"], pmu) if used else row[column_of(word, pmu)]
            return evaluate_perf(parse(text), lookup)

        for (metric, pmu), entry in metrics.items():
            got = values[f"{pmu}/{metric}/" if pmu else metric]
            scale = float(re.match(r"[\d.]+(e-?\d+)?", entry.get("ScaleUnit", "1"))[0])
            assert_agrees(got, value_of(entry["MetricExpr"], pmu) * scale, metric)
            flag = value_of(entry.get("MetricThreshold") or "0", pmu)
            assert got["flagged"] == (got["value"] is not None and flag != 0 and flag == flag)


@pytest.mark.parametrize("name", PERF_FOLDERS)
def test_perf_metrics_find_their_events(name):
    cores = ["cpu_core", "cpu_atom"] if "alderlake" in name else ["cpu"]
    kernel = [f"{core}/{event}" for core in cores for event in (
        "slots", "topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound",
        "topdown-heavy-ops", "topdown-br-mispredict", "topdown-fetch-lat", "topdown-mem-bound")]
    hardware = {"id": "other", "core_pmus": cores, "events": kernel + ["msr/tsc"],
                "pmus": cores + ["msr", "uncore_cha_0", "uncore_cha_1", "uncore_imc_0"],
                "constants": {"smt_on": 1, "slots": 5}}
    listing = probe(hardware, load=[shared("metrics/perf") / name], select="", listing=METRICS)
    assert not {row["reason"].split(": ")[-1] for row in listing["listing"].values()
                if "is named" in (row["reason"] or "")}


@pytest.mark.parametrize("api", ["VK", "DX11", "DX12", "OGLP"])
@pytest.mark.parametrize("chip, equations", [("gfx103", 178), ("gfx11", 135)])
def test_every_gpuperfapi_equation(chip, equations, api):
    path = shared(f"metrics/gpuperfapi/public_counter_definitions_{chip}.txt")
    blocks = list(read_gpa(path.read_text()))
    assert len(blocks) == equations
    blocks = [block for block in blocks if any(label.startswith(api) for label in block[2])]
    columns = sorted({name for block in blocks for _, name in block[3]})
    rows = random_rows(columns)
    reply = probe({"kind": "gpu", "id": chip, "constants": GPU_CONSTANTS}, api=api, load=[path],
                  columns=columns, rows=[list(row.values()) for row in rows], listing=METRICS)
    assert len(reply["listing"]) == len(blocks)
    for name, description, _, counters, equation in blocks:
        digest = hashlib.md5((name + description).encode()).hexdigest()
        assert reply["listing"][name]["uuid"] == str(uuid.UUID(digest))
        for row, values in zip(rows, reply["values"]):
            assert_agrees(values[name], evaluate_gpa(equation, counters, row, GPU_CONSTANTS), name)


@pytest.mark.parametrize("overlay", ["gfx1102", "gfx1150"])
def test_a_chips_counter_names_cover_its_equations(overlay):
    folder = shared("metrics/gpuperfapi")
    files = ["names_vk_gfx11", f"names_vk_gfx11_{overlay}", "definitions_gfx11"]
    listing = probe({"kind": "gpu", "id": overlay, "constants": GPU_CONSTANTS}, api="VK", select="",
                    load=[folder / f"public_counter_{name}.txt" for name in files],
                    listing=METRICS)["listing"]
    assert listing["GPUBusy"]["uuid"] == "b1ba5363-1abc-fe66-2fdd-1fe6ee8989a0"
    assert not {row["reason"] for row in listing.values()} - {None}


def test_random_expressions():
    chance = random.Random(2)

    def expression(depth):
        if depth == 0:
            return chance.choice(["a", "b", "z", "2", ".5", "3.", "1e2", "0"])
        parts = [expression(chance.randrange(depth)) for _ in range(3)]
        return chance.choice(["{} OP {} OP {}", "({}) OP -{}", "({} if {} else {})", "min({}, {})",
                              "max({},{})", "d_ratio({}, {})"]).format(*parts).replace(
            "OP", chance.choice("|^&<>+-*/"), 1).replace("OP", chance.choice("|^&<>+-*/"))

    texts = [expression(4) for _ in range(1000)] + ["a % 4", "-a % b", "7.9 % 2.9", "a % z"]
    counts = {"a": 7, "b": 3, "z": 0}
    values = compute({"id": "other"}, counts, catalog=None,
                     define=[f"m{i}={text}" for i, text in enumerate(texts)])
    for i, text in enumerate(texts):
        assert_agrees(values[f"m{i}"], evaluate_perf(parse_perf(text), counts.get), text)


@pytest.mark.parametrize("kind, equation, expected", [
    ("uint64", "0,1,/,1,*", 6), ("uint64", "1,0,-", 2 ** 64 - 4), ("uint64", "0,1,avg2", 5),
    ("uint64", "0,(0),/", 0), ("uint64", "0,1,1,0,-,ifnotzero", 3),
    ("float64", "(5),0..1,scalarsub2,+", 2), ("float64", "0..1,(2),scalardiv2,-", 2),
    ("float64", "0 1 1 0 VECDIV2 min", 3 / 7), ("float64", "(-4),(-2),(1),(0),comparemax2", -4)])
def test_operations_that_the_vendors_files_do_not_use(tmp_path, kind, equation, expected):
    (tmp_path / "d.txt").write_text(f"name=X\ntype=gpa_{kind}\n[VK]\nA\nB\neqn={equation}\n")
    values = compute({"kind": "gpu", "id": "x"}, {"A": 7, "B": 3}, load=[tmp_path / "d.txt"])
    assert values["X"]["value"] == float(expected)
