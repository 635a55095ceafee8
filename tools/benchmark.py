"""Time cldarknet and the peers that are installed, in one run. See docs/performance.md."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from tempfile import TemporaryDirectory

import click
import numpy as np
import pyopencl as cl

from cldarknet import Detector, Network
from cldarknet.bench import (
    busy_threshold,
    sample_picture,
    time_calls,
    training_steps,
    weights_or_random,
)
from cldarknet.errors import StrPath, megabytes
from cldarknet.models import find_model
from cldarknet.network.architecture import Architecture
from cldarknet.network.executor import Executor
from cldarknet.network.gemm import product_graph
from cldarknet.resources import SAMPLE_PHOTO
from cldarknet.runtime.device import Device
from cldarknet.runtime.devices import select_device
from tools import peers

Calls = Mapping[str, Callable[[], object]]

_ROUNDS = 5
_PLAIN_GEMM = """
kernel void multiply(global const float *a, global const float *b, global float *c, const int n)
{
    const int column = get_global_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int k = 0; k < n; k++)
        sum = mad(a[row * n + k], b[k * n + column], sum);
    c[row * n + column] = sum;
}
"""


def race(calls: Calls) -> dict[str, float]:
    """Median seconds. The contestants take turns, so that a busy spell hurts all alike."""
    rounds = [[time_calls(call, 0.5).median for call in calls.values()] for _ in range(_ROUNDS)]
    return dict(zip(calls, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def time_gemm(device: Device, side: int) -> None:
    a, b = np.random.default_rng(0).standard_normal((2, side, side), np.float32)
    executor = Executor(product_graph(b), device)
    queue, (_, plan) = executor.queue, executor.bind(side)
    ours = executor.forward(a[:, :, None, None])[0][:, :, 0, 0]
    np.testing.assert_allclose(ours, a @ b, atol=1e-6 * side)
    buffers = [queue.constant(matrix) for matrix in (a, b, a)]
    plain = cl.Kernel(cl.Program(device.context, _PLAIN_GEMM).build(), "multiply")
    plain.set_args(*(buffer.handle for buffer in buffers), np.int32(side))

    def tuned() -> None:
        plan.run()
        queue.finish()

    calls: dict[str, Callable[[], object]] = {
        "cldarknet": tuned,
        "one output per work-item": lambda: cl.enqueue_nd_range_kernel(
            queue.handle, plain, (side, side), None
        ).wait(),
    }
    if torch := peers.cuda_torch():
        left, right = torch.tensor(a).cuda(), torch.tensor(b).cuda()
        calls["cuBLAS"] = lambda: (left @ right, torch.cuda.synchronize())
    print(f"GEMM {side}^3 on {device}")
    for name, seconds in race(calls).items():
        print(f"  {2 * side**3 / seconds / 1e12:9.3f} TFLOP/s  {name}")


def time_network(network: Architecture, weights: StrPath, real: bool, on: list[Device]) -> None:
    picture = sample_picture((network.input.width, network.input.height))
    calls: dict[str, Callable[[], object]] = {}
    for device in on:
        detector = Detector(cfg=network.cfg, weights=weights, device=device)
        thresh = 0.25 if real else busy_threshold(detector, picture)
        details = f"{len(detector(picture, thresh))} boxes, {megabytes(detector.device_memory)}"
        calls[f"cldarknet on {device}, {details}"] = partial(detector, picture, thresh)
    x = picture.transpose(2, 0, 1)[None] / 255
    ours = peers.objectness(network, Network(network.cfg, weights, device=on[0]).forward(x))
    for build in (peers.opencv, peers.pytorch):
        if peer := build(network, weights, picture):
            np.testing.assert_allclose(peer.objectness, ours, atol=5e-3, err_msg=peer.name)
            calls[peer.name] = peer.call
    for name, seconds in race(calls).items():
        print(f"  {1e3 * seconds:9.2f} ms  {name}")


def time_training(network: Architecture, weights: StrPath, batch: int, device: Device) -> None:
    with training_steps(network, weights, batch, device) as (step, learner):
        seconds, memory = race({"": step})[""], megabytes(learner.queue.allocated)
    print(f"  {1e3 * seconds:9.2f} ms  a training step of {batch} pictures on {device}, {memory}")


def time_start(network: Architecture, weights: StrPath, device: Device) -> None:
    """The whole command, first with empty kernel caches and then with full ones."""
    files = "--cfg", str(network.cfg), "--weights", str(weights), str(SAMPLE_PHOTO)
    with TemporaryDirectory() as folder:
        options = "--device", str(device.index), "--output", folder, "--thresh", "0.5"
        caches = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
        command = sys.executable, "-m", "cldarknet", "detect", *files, *options
        times = []
        for _ in range(4):
            start = time.perf_counter()
            subprocess.run(command, env=os.environ | caches, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    cold, warm = times[0], statistics.median(times[1:])
    print(f"  start to first result: {cold:.1f} s cold, {warm:.2f} s warm on {device}")


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@click.option("--device", "specs", multiple=True, help="Repeat it to compare devices.")
@click.option("--gemm", "side", type=int, help="The matrices' side.  [default: 4096; CPUs 1024]")
@click.option("--train", "batch", type=int, help="Also time a training step of this batch.")
def main(
    models: tuple[str, ...], specs: tuple[str, ...], side: int | None, batch: int | None
) -> None:
    chosen = [select_device(spec) for spec in specs or [None]]
    for device in chosen:
        print(f"{device}, driver {device.driver}, {device.compute_units} compute units")
        time_gemm(device, side or (4096 if device.kind == "gpu" else 1024))
    for model in map(find_model, models or ("yolov4-tiny", "yolov4")):
        network, real = Architecture(model.cfg), model.is_downloaded
        print(
            f"{model.name} {network.input}, fp32, batch 1, {'real' if real else 'random'} weights"
        )
        with weights_or_random(network, model.fetch() if real else None) as weights:
            time_network(network, weights, real, chosen)
            for device in chosen:
                time_start(network, weights, device)
                if batch:
                    time_training(network, weights, batch, device)


if __name__ == "__main__":
    main()
