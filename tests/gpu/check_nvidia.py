#!/usr/bin/env python3
"""Checks GPU FLOPs on a real H100 or H200, and prints the figures of docs/gpu-nvidia.md.

    tests/gpu/check_nvidia.py [CHECK...]

It needs root, nvcc, Nsight Compute, PyTorch and JAX. TEST_FLOPSIGHT names the command if it is not
build/bin/flopsight, and TEST_KERNELS a build of kernels.cu. Wrong counts fail; times do not.
"""

import csv
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
FLOPSIGHT = os.environ.get("TEST_FLOPSIGHT", HERE.parents[1] / "build/bin/flopsight")
SCRATCH = Path(os.environ.get("TEST_SCRATCH") or tempfile.mkdtemp())
KERNELS = Path(os.environ.get("TEST_KERNELS", SCRATCH / "kernels"))
TRAIN = [sys.executable, HERE / "train.py"]
REPEATABLE = {"DETERMINISTIC": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
BF16_COUNTER = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"
SAME_COUNTERS = ",".join(
    [f"sm__sass_thread_inst_executed_op_{size}{operation}_pred_on.sum"
     for size in "dfh" for operation in ("add", "mul", "fma")]
    + [f"sm__ops_path_tensor_src_{kind}.sum"
       for kind in ("fp64", "tf32_dst_fp32", "bf16_dst_fp32", "fp16", "fp8", "int8")])
NCU = ["ncu", "--clock-control", "none"]
failures = []


class Run:
    """A finished job: what it printed, how long it took and, under flopsight, its report."""

    def __init__(self, *command, options=None, prefix=(), env=None):
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH, prefix=Path(command[0]).name[:7] + "-"))
        self.folder.chmod(0o777)
        wrapper = [] if options is None else [FLOPSIGHT, "run", "-o", self.folder, *options, "--"]
        start = time.perf_counter()
        done = subprocess.run([str(word) for word in (*prefix, *wrapper, *command)], text=True,
                              capture_output=True, env={**os.environ, **(env or {})}, timeout=300)
        self.seconds, self.stdout = time.perf_counter() - start, done.stdout
        if done.returncode:
            raise RuntimeError(f"{command} gave {done.returncode}: {done.stderr[-1500:]}")
        lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
        self.said = json.JSONDecoder().raw_decode(lines[-1])[0] if lines else {}
        if wrapper:
            self.read_report()

    def read_report(self):
        self.report = json.loads(
            subprocess.check_output([FLOPSIGHT, "report", self.folder, "--format", "json"]))
        self.value = {name: metric["value"] for name, metric in self.report["metrics"].items()}
        self.kernels = {row["kernel"]: row for row in self.report["tables"]["gpu_kernels"]}
        self.warnings = " ".join(self.report["warnings"])

    def coverage(self):
        return ", ".join(f"{part} {self.value['gpu.coverage.' + part]:.1f}%"
                         for part in ("counted", "estimated", "not_covered"))


def profiled(*command, options=(), **settings):
    return Run(*command, options=options, **settings)


def expect(what, holds, detail=""):
    print(f"{'ok  ' if holds else 'FAIL'} {what} {detail}", flush=True)
    if not holds:
        failures.append(what)


def expect_near(what, counted, expected, tolerance=0.001):
    error = float("nan") if counted is None else (counted - expected) / (expected or 1)
    expect(what, abs(error) <= tolerance, f"{100 * error:+.4f}%")


def expect_in_range(what, run, metric, expected):
    low, value, high = (run.value.get(metric + part) or 0 for part in (".low", "", ".high"))
    expect(what, low <= expected <= high,
           f"{value / expected - 1:+.1%}, range {low / expected - 1:+.1%} to "
           f"{high / expected - 1:+.1%}")


def expect_same_result(what, run, *command, **settings):
    expect(f"{what}: same bits", run.said["checksum"] == Run(*command, **settings).said["checksum"])


def check_vectors():
    run = profiled(KERNELS, "vectors", 100)
    elements = run.said["elements"]
    for bits in (64, 32):
        for name, parts in {"fma": (0, 0, 2), "both": (1, 1, 0), "add": (1, 0, 0),
                            "multiply": (0, 1, 0)}.items():
            row = run.kernels[f"{name}{bits}"]
            expect_near(f"{name}{bits}", row[f"fp{bits}"], sum(parts) * elements)
            split = [row[f"{operation}_flops"] for operation in ("add", "multiply", "fma")]
            if split != [part * elements for part in parts]:
                expect(f"{name}{bits} by operation", False, split)
    expect_near("sparse product", run.kernels["sparse_product"]["fp64"], 2 * run.said["nonzeros"])
    expect_near("FP16 vectors", run.value["gpu.flops.fp16"], 2 * run.said["half_fmas"])
    expect_near("triad's DRAM bytes", run.kernels["fma64"]["dram_bytes"], 24 * elements, 0.1)
    expect_same_result("vectors", run, KERNELS, "vectors", 100)


def check_products():
    run = profiled(KERNELS, "products", 100)
    for metric, products in {"flops.fp64": 1, "flops.tf32": 1, "flops.fp16": 1, "flops.bf16": 3,
                             "flops.fp8": 1, "ops.int8": 1}.items():
        expect_near(f"cuBLAS {metric}", run.value[f"gpu.{metric}"],
                    products * run.said["product_flops"])
    expect_same_result("products", run, KERNELS, "products", 100)


def check_varying():
    for options in ([], ["--exact=gpu"]):
        run = profiled(KERNELS, "varying", 1000, options=options)
        expect_in_range(f"varying work {options}", run, "gpu.flops.fp64", run.said["fp64"])


def check_graph():
    run = profiled(KERNELS, "graph", 1000)
    launches = [run.kernels[name]["launches"] for name in ("fma64", "add64", "fma32")]
    expect("graph: 3,000 kernels", launches == [1000] * 3, launches)
    for precision in ("fp64", "fp32"):
        expect_in_range(f"graph {precision}", run, f"gpu.flops.{precision}", run.said[precision])
    expect_same_result("graph", run, KERNELS, "graph", 1000)
    peaks = [profiled(KERNELS, "graph", count).value["memory.peak_bytes"] >> 20
             for count in (20000, 100000)]
    expect("graph: flat memory", peaks[1] < peaks[0] + 32, f"{peaks} MiB")


def check_meetings():
    for options in ([], ["--exact=gpu"]):
        run = profiled(KERNELS, "meetings", 200, options=options)
        expect(f"kernels that wait {options}",
               run.said["runs"] == run.kernels["meet"]["launches"] == 600, f"{run.seconds:.1f} s")


def check_choices():
    uuid = subprocess.check_output(["nvidia-smi", "-i", "0", "--query-gpu=uuid",
                                    "--format=csv,noheader"], text=True).strip()
    run = profiled(KERNELS, "loop", 100, env={"CUDA_VISIBLE_DEVICES": uuid[:12]},
                   options=["--gpus", "0", "--counters", "fp64,int,sm__ctas_launched.sum"])
    expect("GPU by UUID prefix", run.report["tables"]["gpu_work"][0]["gpu"] == 0)
    expect_near("raw counter", run.kernels["chain"]["sm__ctas_launched.sum"], 4096 * 100)
    doctor = subprocess.run([FLOPSIGHT, "doctor", "--format=json"], text=True, capture_output=True)
    for finding in json.loads(doctor.stdout):
        if finding["name"].lower().startswith("gpu"):
            expect(f"doctor: {finding['name']}", finding["verdict"] == "yes", finding["detail"])
    listed = json.loads(subprocess.check_output([FLOPSIGHT, "list", "gpus", "--format=json"]))
    expect("list gpus", listed[0]["uuid"] == uuid, listed[0])


def check_kill():
    run = profiled("true")
    run.folder = SCRATCH / "killed"
    job = subprocess.Popen([FLOPSIGHT, "run", "-o", run.folder, KERNELS, "loop", "100000"],
                           start_new_session=True)
    time.sleep(6)
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    for pid in (job.pid, *map(int, children)):
        os.kill(pid, signal.SIGKILL)
    job.wait()
    run.read_report()
    launches = run.kernels["fma64"]["launches"]
    expect("KILL after 6 s", not run.report["job"]["complete"] and launches > 0,
           f"{run.value['gpu.seconds.kernels']:.1f} s of kernels")
    expect_near("KILL: counts", run.kernels["fma64"]["fp64"], 2 * 2**25 * launches)


def check_unprivileged():
    SCRATCH.chmod(0o777)
    run = profiled(KERNELS, "loop", 100,
                   prefix=["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])
    setting = [line for line in open("/proc/driver/nvidia/params") if "ProfilingAdmin" in line]
    expect("unprivileged", run.kernels["fma64"]["launches"] == 100,
           f"{setting}: {run.coverage()} {run.warnings}")


def bf16_by_ncu(*arguments, **settings):
    output = Run(*NCU, "--csv", "--print-units", "base", "--metrics", BF16_COUNTER, *arguments,
                 **settings).stdout.splitlines()
    rows = csv.DictReader(line for line in output if line.startswith('"'))
    return sum(float(row["Metric Value"].replace(",", "")) for row in rows)


def check_torch():
    step = bf16_by_ncu("--profile-from-start", "off", *TRAIN, "range", 3) / 3
    for mode, steps, more in (("eager", 10, 0), ("eager", 100, 0), ("graph", 100, 3)):
        run = profiled(*TRAIN, mode, steps)
        expect_near(f"PyTorch {mode}, {steps} steps ({run.coverage()}) against Nsight Compute",
                    run.value["gpu.flops.bf16"], step * (steps + more), 0.02)


def repeat_exactly(mode):
    run = profiled(*TRAIN, mode, 20, env=REPEATABLE)
    expect_same_result(f"PyTorch {mode} ({run.coverage()})", run, *TRAIN, mode, 20, env=REPEATABLE)


def check_repeatable():
    repeat_exactly("eager")
    repeat_exactly("graph")


def check_compiled():
    repeat_exactly("compile")


def check_jax():
    untuned = {"XLA_FLAGS": "--xla_gpu_autotune_level=0"}
    run = profiled(*TRAIN, "jax", 200, env=untuned)
    expect_near(f"JAX ({run.coverage()}) against Nsight Compute", run.value["gpu.flops.bf16"],
                100 * bf16_by_ncu(*TRAIN, "jax", 2, env=untuned), 0.02)
    expect_same_result("JAX", run, *TRAIN, "jax", 200, env=untuned)


def check_own_profiler():
    run, alone = profiled(*TRAIN, "profiled", 20), Run(*TRAIN, "profiled", 20)
    expect("PyTorch's profiler", "stepped back" in run.warnings
           and run.said["own_kernels"] == alone.said["own_kernels"] > 0,
           f"{run.said['own_kernels']} kernels against {alone.said['own_kernels']}")


def check_shared():
    run = profiled(sys.executable, "-m", "torch.distributed.run", "--standalone",
                   "--nproc-per-node=2", TRAIN[1], "shared", 20)
    ranks = [row["bf16"] for row in run.report["tables"]["gpu_ranks"]]
    expect("two processes share the GPU", run.stdout.count(run.said["checksum"]) == 2,
           f"BF16 by rank {ranks}; {run.coverage()} {run.warnings}")


def compare_times(what, *command, rounds=1, with_ncu=True):
    pairs = [(Run(*command), profiled(*command)) for _ in range(rounds)]
    steps = [statistics.median(pair[side].said["settled_seconds"] for pair in pairs)
             for side in (0, 1)]
    walls = [statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1)]
    added = walls[1] - walls[0]
    print(f"time {what}: settled {steps[0] * 1e6:.2f} to {steps[1] * 1e6:.2f} us "
          f"({steps[1] / steps[0] - 1:+.2%}); whole run {walls[0]:.2f} s, added {added:.2f} s")
    if with_ncu:
        ncu = Run(*NCU, "--filter-mode", "per-launch-config", "-c", "1", "--metrics", SAME_COUNTERS,
                  *command)
        print(f"     Nsight Compute: settled {ncu.said['settled_seconds'] * 1e6:.2f} us, added "
              f"{ncu.seconds - walls[0]:.2f} s, {(ncu.seconds - walls[0]) / added:.1f} times ours")


def check_kernel_times():
    compare_times("fixed cost", KERNELS, "loop", 40, rounds=3, with_ncu=False)
    compare_times("kernel loop", KERNELS, "loop", 10000)
    compare_times("tiny kernels", KERNELS, "tiny", 1000000, rounds=3, with_ncu=False)


def check_torch_times():
    compare_times("PyTorch, bound by the GPU", *TRAIN, "eager", 200, 32)


def check_host_bound_times():
    compare_times("PyTorch, bound by the host", *TRAIN, "eager", 300, 8, with_ncu=False)


def main():
    checks = {name[6:]: check for name, check in globals().items() if name.startswith("check_")}
    if not KERNELS.exists():
        subprocess.check_call(["nvcc", "-std=c++17", "-O2", "-arch=native", HERE / "kernels.cu",
                               "-o", KERNELS, "-lcublas", "-lcublasLt"])
    subprocess.check_call(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"])
    for name in sys.argv[1:] or checks:
        try:
            checks[name]()
        except Exception as error:  # The other checks are still worth their time on the GPU.
            expect(name, False, repr(error))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
