"""A machine with four AMD GPUs: the kernel's files, and the double of rocprofiler-sdk."""

import json
import struct
from pathlib import Path

from harness import BUILD, ROOT, program

MIB = 1 << 20
VERSIONS = {"gfx90a": 90010, "gfx942": 90402, "gfx950": 90500, "gfx1100": 110000}
VALU = "SQ_INSTS_VALU_"
HIP_JOB = program("hip_job")

# fp64_monitor's own example: five kernels, each run 105 times on 16,384 wavefronts. Two add, two
# multiply and two fuse. Its totals come to 114 instructions a wavefront, 42 of them the VALU's.
WAVES = 105 * 1048576 // 64
TRIADS = [f"{VALU}{kind}_F64={2 * WAVES}" for kind in ("ADD", "MUL", "FMA")] + [
    f"SQ_INSTS_VALU={42 * WAVES}", f"SQ_INSTS={114 * WAVES}"]


def catalog_events(chip):
    """The block of each."""
    files = [ROOT / f"catalog/gpu/amd/{name}.json" for name in ("cdna", chip)]
    return {name: event["block"] for file in files if file.exists()
            for name, event in json.loads(file.read_text())["events"].items()}


def write(path, content):
    """All at once, since a recorder may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name("draft")
    draft.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
    draft.rename(path)


def metrics_table(joules, revision=5):
    """The kernel's gpu_metrics, in version 1.revision."""
    table = bytearray(struct.pack("<HBB", 120, 1, revision) + b"\xff" * 116)
    struct.pack_into("<Q", table, 88 if revision == 5 else 24, joules << 16)
    return bytes(table)


class Machine:
    def __init__(self, chip="gfx942", rocm=7, lacking=(), name="amd"):
        self.root = Path(name).resolve()
        nodes = self.root / "sys/class/kfd/kfd/topology/nodes"
        write(nodes / "0/gpu_id", 0)
        write(nodes / "0/properties", "cpu_cores_count 8")
        # Node 1 is a GPU that the job's cgroup denies.
        write(nodes / "1/gpu_id", 99)
        for gpu in range(4):
            write(nodes / f"{gpu + 8}/gpu_id", 100 + gpu)
            write(nodes / f"{gpu + 8}/properties",
                  f"gfx_target_version {VERSIONS[chip]}\nlocation_id {256 * (gpu + 1)}\ndomain 0\n"
                  f"drm_render_minor {128 + gpu}\nunique_id {0xf0a0 + gpu << 48}\n"
                  "max_engine_clk_fcompute 2100")
            self.set(gpu, product_name="AMD Instinct", gpu_busy_percent=25,
                     mem_info_vram_total=65536 * MIB, mem_info_vram_used=(gpu + 1) * 100 * MIB,
                     mem_info_gtt_total=4096 * MIB, mem_info_gtt_used=8 * MIB,
                     gpu_metrics=metrics_table(1000), **{"hwmon/hwmon3/power1_input": 150_000_000})
        write(self.root / "counters", "\n".join(
            f"{name} {block}" for name, block in catalog_events(chip).items()
            if name not in lacking))
        self.env = {"FLOPSIGHT_SYSROOT": str(self.root), "AMD_DOUBLE": str(self.root),
                    "LD_LIBRARY_PATH": str(BUILD / f"tests/doubles/rocm{rocm}")}

    def file(self, gpu, name):
        return self.root / f"sys/class/drm/renderD{128 + gpu}/device" / name

    def set(self, gpu, **files):
        for name, content in files.items():
            write(self.file(gpu, name), content)
