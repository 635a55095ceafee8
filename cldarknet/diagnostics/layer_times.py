"""Where a network's time goes, by the device's own clock."""

import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.graph.model import Model
from cldarknet.graph.operations import Attention, Convolution, Copy, Operation
from cldarknet.kernels.ceilings import Ceilings, measure_ceilings
from cldarknet.kernels.conv.choice import choose_method
from cldarknet.kernels.target import Target
from cldarknet.network.executor import Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Plan
from cldarknet.tasks.pipeline import BoxPipeline, ScorePipeline

_RUNS = 7


@dataclass(frozen=True)
class LayerTime:
    layer: int  # the last of those that were fused into it
    method: str
    output: str
    seconds: float
    flops: int  # of the plain method, however few Winograd's needs
    bytes: int  # inputs, weights and output, each moved once

    def share_of(self, ceilings: Ceilings) -> float:
        """Of whichever ceiling it is nearer to."""
        return max(self.flops / ceilings.flops, self.bytes / ceilings.bytes) / self.seconds


def time_layers(
    model: Model, device: Device, precision: str, batch: int
) -> tuple[list[LayerTime], Ceilings]:
    options = Options(profiling=True, precision=precision)
    pipeline = ScorePipeline if model.task == "classify" else BoxPipeline
    executor = pipeline(model.graph, device, options).executor
    if batch > executor.max_batch:
        raise CldarknetError(f"{device} runs this at batches up to {executor.max_batch:,}.")
    binding, shape = executor.binding(batch), model.input
    target, plan = binding.target, Plan(executor.queue, binding.launches)
    executor.forward(np.full((batch, shape.channels, shape.height, shape.width), 0.5, "f4"), plan)
    seconds = iter(np.median([plan.profile() for _ in range(_RUNS)], axis=0).tolist())
    rows, layer = [], 0
    for op, launches in zip(executor.schedule.operations, binding.by_operation, strict=True):
        own = max(sum(islice(seconds, len(launches))), 1e-9)
        method = re.sub("(?<=.)(?=[A-Z])", " ", type(op).__name__).lower()
        if isinstance(op, Convolution):
            method = str(choose_method(op, target))
        parts = [op] if isinstance(op, Attention) else op.convolutions
        flops, moved = batch * sum(part.flops for part in parts), _bytes(op, target)
        layer = model.graph.layer_of.get(op.output, layer)  # what was split has none of its own
        rows.append(LayerTime(layer, method, str(op.output.shape), own, flops, moved))
    return rows, measure_ceilings(target, executor.dtype)


def _bytes(op: Operation, target: Target) -> int:
    y = target.views[op.output]
    if isinstance(op, Copy):
        return 2 * y.dtype.size * op.count * y.pixels
    weights = sum(conv.weights.size for conv in op.convolutions)
    maps = sum(target.views[tensor].values for tensor in (*op.inputs, op.output))
    return y.dtype.size * (weights + maps)
