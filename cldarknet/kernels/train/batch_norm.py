"""Batch norm while training: the launches of cl/train/batch_norm.cl."""

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cldarknet.graph.tensors import divide_up
from cldarknet.graph.training import InputGradient, MeasuredConvolution, Normalize
from cldarknet.kernels.conv.choice import choose_method
from cldarknet.kernels.ops.common import activation_constants, launch, views_of
from cldarknet.kernels.target import View
from cldarknet.kernels.train.target import Parts, TrainingTarget
from cldarknet.runtime.queue import Buffer, Launch

_STATE_ROWS = 6
_ITEM_PIXELS = 4


def measured_launches(conv: MeasuredConvolution, target: TrainingTarget) -> list[Launch]:
    """A method whose store cannot gather the statistics is followed by a pass that does."""
    measuring = replace(target, moments=target.folded)
    method, norm = choose_method(conv, measuring), _Norm(conv.norm, target)
    launches = method.launches(conv, measuring)
    if not (count := method.moment_parts(conv, measuring)):
        return [*launches, *norm.statistics()]
    folding, parts = target.fold(norm.program, (target.folded, count), norm.x)
    return [*launches, *folding, norm.finish_statistics(parts, is_pivoted=False)]


def normalize_launches(op: Normalize, target: TrainingTarget) -> list[Launch]:
    norm = _Norm(op, target)
    applying = norm.in_runs("apply_batch_norm", views_of(op, target))
    return [applying] if op.is_measured else [*norm.statistics(), applying]


def gradient_launches(op: InputGradient, of: Normalize, target: TrainingTarget) -> list[Launch]:
    (dy, x, dx), norm = views_of(op, target), _Norm(of, target)
    sums, parts = target.channel_sums(norm.program, "sum_gradients", [dy, x], norm.state)
    # Rolling statistics do not depend on x, so a frozen layer's means of the gradient stay zero.
    means = norm.new_state("unread") if of.is_frozen else norm.state
    arguments = *parts, x.arguments[1], means, target.parameters.gradients, norm.starts
    finish = target.per_channel(norm.program, "finish_gradients", x.shape.channels, *arguments)
    return [*sums, finish, norm.in_runs("batch_norm_gradient", [dy, x, dx])]


class _Norm:
    """What one layer's launches share."""

    def __init__(self, op: Normalize, target: TrainingTarget) -> None:
        self._op, self._target = op, target
        self.x = target.views[op.inputs[0]]
        self._width = target.width(self.x.shape.padded_channels)
        self._sharers = target.profile.nms_group  # of one channel
        constants = activation_constants(op.activation)
        sizes = {"WIDTH": self._width, "ITEM_PIXELS": _ITEM_PIXELS, "CHANNEL_ITEMS": self._sharers}
        self.program = self.x.program("train/batch_norm.cl", **sizes, **constants)
        self.state = self.new_state("state")
        arrays = op.biases, op.scales, op.rolling_mean, op.rolling_variance
        self.starts = struct.pack("4i", *(array.start for array in arrays))

    def new_state(self, name: str) -> Buffer:
        shape = _STATE_ROWS, self.x.shape.padded_channels
        return self._target.constant((self._op.output, name), lambda: np.zeros(shape, np.float32))

    def statistics(self) -> list[Launch]:
        if self._op.is_frozen:
            return [self.finish_statistics((None, 0), is_pivoted=False)]
        sums, parts = self._target.channel_sums(self.program, "sum_channels", [self.x], True)
        return [*sums, self.finish_statistics(parts, is_pivoted=True)]

    def finish_statistics(self, parts: Parts | tuple[None, int], is_pivoted: bool) -> Launch:
        x, values = self.x, self._target.parameters.values
        arguments = *parts, is_pivoted, *x.arguments, self.state, values, self.starts
        items = self._sharers, x.shape.channels
        return Launch(self.program, "finish_statistics", items, self._sharers, arguments)

    def in_runs(self, kernel: str, views: Sequence[View]) -> Launch:
        runs = divide_up(self.x.pixels, _ITEM_PIXELS)
        items = runs * self.x.shape.padded_channels // self._width
        return launch(self._target, self.program, kernel, items, views, self.state)
