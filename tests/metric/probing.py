"""Calls the probe, and builds the machines that it is pointed at."""
import json
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["TEST_BUILD_DIR"])
SOURCE = Path(__file__).resolve().parents[2]
CATALOG = BUILD / "share/flopsight/catalog"
COUNTERS, METRICS, SETS = range(3)
INTEL_FORMATS = {"event": "config:0-7", "umask": "config:8-15", "edge": "config:18",
                 "any": "config:21", "inv": "config:23", "cmask": "config:24-31",
                 "offcore_rsp": "config1:0-63", "ldlat": "config1:0-15",
                 "frontend": "config1:0-23"}
AMD_FORMATS = {"event": "config:0-7,32-35", "umask": "config:8-15", "cmask": "config:24-31"}


def shared(relative):
    root = os.environ.get("FLOPSIGHT_TEST_DATA")
    if not root:
        pytest.skip("FLOPSIGHT_TEST_DATA does not name the vendors' files")
    return Path(root) / relative


def probe(hardware=None, root=None, command=(), environment=None, catalog=CATALOG, **request):
    if hardware:
        request["hardware"] = hardware if isinstance(hardware, str) else json.dumps(hardware)
    request["catalog"] = catalog
    environment = {**os.environ, **(environment or {})}
    if root:
        environment["FLOPSIGHT_SYSROOT"] = str(root)
    done = subprocess.run([BUILD / "tests/metric/metric_probe", *command], env=environment,
                          input=json.dumps(request, default=str), text=True,
                          stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def compute(hardware, counts, **request):
    """The values for one row of counts, by metric."""
    reply = probe(hardware, columns=list(counts), rows=[list(counts.values())], **request)
    assert "error" not in reply, reply["error"]
    return reply["values"][0]


def write_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def x86_machine(root, cpu_id, pmus=("cpu",), smt=0, watchdog=0,
                flags="avx512f avx512_fp16 amx_tile"):
    vendor, family, model, stepping = cpu_id.split("-")
    files = {"proc/cpuinfo": f"vendor_id\t: {vendor}\ncpu family\t: {family}\n"
                             f"model\t\t: {int(model, 16)}\nstepping\t: {stepping}\n"
                             f"flags\t\t: {flags}\n",
             "proc/sys/kernel/nmi_watchdog": watchdog, "sys/devices/system/cpu/smt/active": smt,
             "sys/devices/system/cpu/online": "0-3"}
    for number, pmu in enumerate(pmus):
        folder = f"sys/bus/event_source/devices/{pmu}"
        files[f"{folder}/type"] = 4 + 6 * number
        if pmu.startswith("cpu_"):
            files[f"{folder}/cpus"] = number
        for term, bits in (AMD_FORMATS if "AMD" in vendor else INTEL_FORMATS).items():
            files[f"{folder}/format/{term}"] = bits
    return write_tree(root, files)


def groups_of(reply):
    groups = {}
    for slot in reply["plan"]["slots"]:
        groups.setdefault(slot["group"], []).append(slot["name"])
    return list(groups.values())
