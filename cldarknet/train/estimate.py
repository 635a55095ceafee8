"""How long a run will take on a device, without building its kernels or making a step.

A step's arithmetic and feature maps are counted, and set against the device's measured ceilings.
"""

import time
from collections.abc import Sequence

import numpy as np

from cldarknet.data.dataset import THREADS, Example
from cldarknet.graph.tensors import DType
from cldarknet.kernels.ceilings import Ceilings, measure_ceilings
from cldarknet.kernels.target import Target, profile_for
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Buffer, Queue
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.augment.loader import Loader
from cldarknet.train.config import TrainConfig

# Fitted to timed steps.
_GPU_SHARE, _CPU_SHARE = 1.0, 0.55  # of the arithmetic ceiling; Winograd's savings count too
_TRIPS = 26  # of each convolution's output through memory, or their worth in time
_LAYER_SECONDS = 70e-6  # in each mini-batch, however small

_PASSES = 3  # forward, and the gradients of the input and of the weights
_SAMPLED_STEPS = 200
_UNITS = ("day", 86_400), ("hour", 3600), ("minute", 60)


def estimate_seconds(architecture: Architecture, train: Sequence[Example], device: Device) -> float:
    """For the cfg's steps in fp32, once the kernels are built. `train` must have its sizes."""
    config, queue = TrainConfig(architecture), Queue(device)
    target = Target(queue, profile_for(device), Buffer(queue))
    share = _GPU_SHARE if device.kind == "gpu" else _CPU_SHARE
    computing = step_seconds(config, measure_ceilings(target, DType.FP32), share)
    return config.steps * max(computing, _decoding_seconds(config, train, target))


def step_seconds(config: TrainConfig, ceilings: Ceilings, share: float) -> float:
    """The mean over a run, whose sizes and frozen layers may change."""
    architecture, augmentation = config.architecture, Augmentation(config.architecture)
    layers, pixels = architecture.layers, architecture.input.width * architecture.input.height
    flops = np.array([layer.flops for layer in layers], float)
    maps = np.array([4 * layer.output.size if layer.flops else 0 for layer in layers], float)
    learning = _PASSES * flops / (share * ceilings.flops) + _TRIPS * maps / ceilings.bytes

    def picture_seconds(step: int) -> float:
        width, height = augmentation.size_at(step, config.steps, 0)
        frozen = learning[: config.phase(step).frozen_below].sum()  # these only run forward
        return float(learning.sum() - frozen + frozen / _PASSES) * width * height / pixels

    steps = np.linspace(1, config.steps, _SAMPLED_STEPS, dtype=int).tolist()
    picture = sum(map(picture_seconds, steps)) / len(steps)
    return config.batch * picture + config.subdivisions * len(layers) * _LAYER_SECONDS


def roughly(seconds: float) -> str:
    """Such as "about 40 minutes", with no more digits than an estimate deserves."""
    for unit, length in _UNITS:
        if (count := seconds / length) >= 1.5:
            return f"about {round(count, 0 if count < 15 else -1):,.0f} {unit}s"
    return "about a minute"


def _decoding_seconds(config: TrainConfig, train: Sequence[Example], target: Target) -> float:
    """For a step. Photos that the device cannot keep are decoded for each, beside the computing."""
    augmentation = Augmentation(config.architecture)
    loader = Loader(train, augmentation, target, depth=1)
    if loader.cache_bytes:
        return 0
    with loader:
        began = time.perf_counter()
        loader.mini_batch([0], 2 * THREADS, augmentation.largest_size)
        return (time.perf_counter() - began) * config.batch / (2 * THREADS)
