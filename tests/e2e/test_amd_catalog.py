"""The AMD catalog against rocprofiler-sdk's own list of counters, and the hardware's limits."""

import collections
import functools
import json
import os
import re
import sys
from pathlib import Path

import pytest

from amd_machine import HIP_JOB, VALU, Machine, catalog_events
from harness import FLOPSIGHT, ROOT, call

CHIPS = ["gfx90a", "gfx942", "gfx950"]
# From aqlprofile's description of gfx9's blocks.
LIMITS = {"SQ": 8, "TCC": 4}
# fp64_monitor's sets, each of which has SQ_INSTS too.
SETS = {
    "fp64": "VALU MFMA VALU_ADD_F64 VALU_MUL_F64 VALU_FMA_F64 VALU_TRANS_F64 VALU_MFMA_F64",
    "fp32": "VALU MFMA VALU_ADD_F32 VALU_MUL_F32 VALU_FMA_F32 VALU_TRANS_F32 VALU_MFMA_F32",
    "fp16": "VALU MFMA VALU_ADD_F16 VALU_MUL_F16 VALU_FMA_F16 VALU_MFMA_F16 VALU_MFMA_BF16",
    "int": "VALU VALU_INT32 VALU_INT64 VMEM_RD VMEM_WR CYCLES_VMEM_RD CYCLES_VMEM_WR",
    "salu": "VALU SALU SMEM BRANCH FLAT LDS",
    "highlevel": "VALU SALU VMEM SMEM LDS BRANCH MFMA",
    "highlevel2": "FLAT GDS EXP_GDS SENDMSG VSKIPPED",
}


@functools.cache
def sdk_blocks(version):
    """The block of each hardware counter, by chip and name."""
    path = Path(os.environ.get("FLOPSIGHT_TEST_DATA", ""), "metrics/rocprofiler-sdk", version)
    if not path.exists():
        pytest.skip("needs rocprofiler-sdk's counter_defs.yaml in FLOPSIGHT_TEST_DATA")
    yaml = pytest.importorskip("yaml")
    listed = yaml.load((path / "counter_defs.yaml").read_text(), yaml.CSafeLoader)
    if version == "0.6":
        return {(chip, name): definition.get("block") for name, counter in listed.items()
                if isinstance(counter, dict)
                for chips, definition in counter["architectures"].items()
                for chip in chips.split("/")}
    return {(chip, counter["name"]): definition.get("block")
            for counter in listed["rocprofiler-sdk"]["counters"]
            for definition in counter["definitions"] for chip in definition["architectures"]}


@pytest.mark.parametrize("version, chip", [("0.6", "gfx90a"), ("0.6", "gfx942"),
                                           *(("1.0", chip) for chip in CHIPS)])
def test_every_counter_is_the_sdks(version, chip):
    ours = catalog_events(chip)
    assert ours == {name: sdk_blocks(version).get((chip, name)) for name in ours}
    text = "".join((ROOT / f"catalog/gpu/amd/{name}.json").read_text() for name in ("cdna", chip))
    used = {name.replace("{B}", bits) for name in re.findall(r"\b(?:SQ|TCC)_[\w{}]*[\w}]", text)
            for bits in ("64", "32", "16")}
    assert used == set(ours)


@pytest.mark.parametrize("chip", CHIPS)
def test_every_set_fits_the_blocks(chip):
    machine, blocks = Machine(chip), catalog_events(chip)
    for name in [*SETS, "flops", "hbm", "default"]:
        result = call(FLOPSIGHT, "run", "--verbose", "--no-analyze", "--gpus", "none", "--counters",
                      name, "true", env=machine.env)
        passes = [line.split(", ") for line in re.findall(r"pass \d+: (.*)", result.stderr)]
        assert passes, result.stderr
        for counters in passes:
            used = collections.Counter(blocks[counter] for counter in counters)
            assert all(count <= LIMITS[block] for block, count in used.items())
        if name in SETS:
            assert [{re.sub("^SQ_INSTS?_?", "", counter) for counter in counters}
                    for counters in passes] == [{"", *SETS[name].split()}]


@pytest.mark.parametrize("has_sdk", [True, False])
def test_list_and_doctor(has_sdk):
    env = {**Machine("gfx950").env, **({} if has_sdk else {"LD_LIBRARY_PATH": ""})}

    def listed(kind):
        rows = json.loads(call(FLOPSIGHT, "list", kind, "--format", "json", env=env).stdout)
        return {row["name"]: row["available"] for row in rows
                if row["description"].startswith("gfx950: ")}
    assert listed("counters") == dict.fromkeys(catalog_events("gfx950"), has_sdk)
    assert listed("sets") == dict.fromkeys([*SETS, "flops", "hbm", "default"], has_sdk)
    findings = " ".join(call(FLOPSIGHT, "doctor", env=env).stdout.split())
    assert ("gfx950 (AMD CDNA 4)" if has_sdk else "add its folder to LD_LIBRARY_PATH") in findings
    assert "measured for 4 of 4" in findings


@pytest.mark.parametrize("fmas, status, verdict", [(10, 0, "ok"), (11, 1, "WRONG")])
def test_the_validation_for_real_hardware_tells_right_from_wrong(fmas, status, verdict):
    kernels = Path("kernels").resolve()
    kernels.write_text(f"""#!/bin/sh
        case $# in
        0) echo triad;;
        1) exec {HIP_JOB} {VALU}FMA_F64={fmas};;
        2) echo gpu.flops.fp64 1280 0;;
        esac""")
    kernels.chmod(0o755)
    result = call(sys.executable, ROOT / "tests/gpu/validate_amd.py", "--flopsight", FLOPSIGHT,
                  "--kernels", kernels, env=Machine().env)
    assert (result.returncode, result.stdout.split()[0]) == (status, verdict)
