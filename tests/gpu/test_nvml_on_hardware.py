"""A PyTorch training loop on a real Hopper or later GPU, checked against PyTorch and nvidia-smi.

TEST_FLOPSIGHT names the command if it is not build/bin/flopsight. Run with: pytest -s tests/gpu
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

FLOPSIGHT = os.environ.get("TEST_FLOPSIGHT", Path(__file__).parents[2] / "build/bin/flopsight")

TRAINING = """
import time, torch
layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda()
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(32, 512, 1024, device="cuda")
end = time.time() + 6
while time.time() < end:
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
print(torch.cuda.max_memory_reserved())
"""


@pytest.mark.parametrize("sampler", ["auto", "timer"])
def test_training_loop(tmp_path, sampler):
    meter = subprocess.Popen(["nvidia-smi", "-i", "0", "--query-gpu=power.draw", "-lms", "100",
                              "--format=csv,noheader,nounits"], stdout=subprocess.PIPE, text=True)
    job = [FLOPSIGHT, "run", "-o", tmp_path, "--sampler", sampler, "--gpus", "0", sys.executable,
           "-c", TRAINING]
    reserved = int(subprocess.check_output(job, timeout=120))
    meter.terminate()
    watts = statistics.mean(map(float, meter.communicate()[0].split()))
    report = json.loads(subprocess.check_output([FLOPSIGHT, "report", tmp_path, "--format=json"]))
    value = {name: metric["value"] for name, metric in report["metrics"].items()}
    joules = watts * report["job"]["wall_seconds"]
    print(f"nvidia-smi: {joules:.0f} J; PyTorch reserved {reserved / 2**30:.2f} GiB")

    assert value["energy.gpu"] == pytest.approx(joules, rel=0.1)
    # The CUDA context takes memory that PyTorch does not count.
    assert reserved < value["gpu.memory.peak_bytes"] < reserved + (2 << 30)
    assert value["gpu.busy.tensor"] > 3 and value["gpu.busy.dram"] > 3
    assert value["gpu.busy.fp64"] < 1
    assert value["samples.count"] > 100
