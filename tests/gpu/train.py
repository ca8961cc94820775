"""A transformer's training loop: train.py MODE STEPS [BATCH]. Prints one line of JSON.

MODE is eager, compile, graph, profiled, shared (one of two processes), jax, or range (eager, with
a profiler's range around all steps but the first). With DETERMINISTIC set, runs repeat exactly.
"""

import hashlib
import json
import os
import statistics
import sys
import time

MODE, STEPS = sys.argv[1], int(sys.argv[2])
BATCH = int(sys.argv[3]) if len(sys.argv) > 3 else 16
DETERMINISTIC = "DETERMINISTIC" in os.environ


def settled_seconds(step, wait):
    """The median over the second half of the run, in batches of ten steps."""
    times = []
    for done in range(0, STEPS, 10):
        start, size = time.perf_counter(), min(10, STEPS - done)
        for _ in range(size):
            step()
        wait()
        times.append((time.perf_counter() - start) / size)
    return statistics.median(times[len(times) // 2:])


def run_jax():
    import jax
    import jax.numpy as jnp
    side = 4096
    matrix = jax.random.normal(jax.random.key(0), (side, side), jnp.bfloat16)
    layer = jax.jit(lambda x: jnp.tanh(x @ x.T / side))
    for _ in range(STEPS):
        matrix = layer(matrix)
    return {"checksum": hashlib.sha256(jax.device_get(matrix).tobytes()).hexdigest()}


def run_torch():
    import torch
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(DETERMINISTIC)
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    plain = model = torch.nn.TransformerEncoder(layer, 2 if MODE == "compile" else 6)
    model.cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, capturable=MODE == "graph")
    batch = torch.randn(BATCH, 512, 1024, device="cuda", dtype=torch.bfloat16)
    result = {}

    def step():
        optimizer.zero_grad()
        model(batch).float().square().mean().backward()
        optimizer.step()

    if MODE == "compile":
        model = torch.compile(model)
    if MODE == "shared":
        # NCCL refuses two ranks on one GPU.
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    if MODE == "graph":
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            stream.wait_stream(torch.cuda.default_stream())
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
    if MODE == "range":
        step()
        torch.cuda.synchronize()
        torch.cuda.profiler.start()
    run = graph.replay if MODE == "graph" else step
    result["settled_seconds"] = settled_seconds(run, torch.cuda.synchronize)
    if MODE == "range":
        torch.cuda.profiler.stop()
    if MODE == "profiled":
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            step()
            torch.cuda.synchronize()
        result["own_kernels"] = sum(event.device_type.name == "CUDA" for event in profile.events())
    weights = torch.cat([weight.detach().flatten() for weight in plain.parameters()])
    result["checksum"] = hashlib.sha256(weights.view(torch.int16).cpu().numpy()).hexdigest()
    return result


print(json.dumps(run_jax() if MODE == "jax" else run_torch()), flush=True)
