"""Tensors as ONNX sees them: reshaped, transposed and cut.

Nodes that only move values are not matched against patterns. They are run on the numbers of the
values, and what comes out says what they did together, in whichever way they were spelt.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from cldarknet.base import limits
from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Parameter, Shape, Tensor
from cldarknet.models.onnx.nodes import Array, UnreadableError

_FEW_CHANNELS = 4  # a picture's, among whose pixels a convolution can pick cheaply


@dataclass(frozen=True, eq=False)
class View:
    """`scale` times the values of a batch of `tensor` that `picks` names, counted in NCHW order."""

    tensor: Tensor
    batch: int  # the one that the file is made for
    picks: Array | None = None  # None: the tensor as it is
    scale: float = 1.0

    @property
    def sides(self) -> tuple[int, ...]:
        shape = self.tensor.shape
        whole = self.batch, shape.channels, shape.height, shape.width
        return whole if self.picks is None else self.picks.shape

    @property
    def numbers(self) -> Array:
        return numbers_of(self.sides) if self.picks is None else self.picks


@dataclass(frozen=True, eq=False)
class Pick(ops.Operation):
    """Some of the input's channels, in any order. `sort_filters` replaces it."""

    channels: tuple[int, ...]


@dataclass
class Builder:
    """A graph in the making. What is added and then not needed is dropped at the end."""

    batch: int
    parameters: dict[str, Parameter]  # by name, shared by the graphs for other sizes
    operations: list[ops.Operation] = field(default_factory=list)
    _picked: dict[tuple[Tensor, tuple[int, ...]], Tensor] = field(default_factory=dict)

    def add(self, operation: ops.Operation) -> View:
        shape = operation.output.shape
        if min(shape.channels, shape.height, shape.width) < 1:
            raise UnreadableError("has nothing left of a picture of this size")
        if shape.padded_size > limits.MOST_MAP_VALUES or shape.channels > limits.MOST_CHANNELS:
            raise UnreadableError(f"makes a map of {shape}, which is past the limit")
        self.operations.append(operation)
        return View(operation.output, self.batch)

    def pick(self, x: Tensor, channels: tuple[int, ...]) -> Tensor:
        if channels == tuple(range(x.shape.channels)):
            return x
        if (x, channels) not in self._picked:
            y = Tensor(replace(x.shape, channels=len(channels)))
            self._picked[x, channels] = self.add(Pick((x,), y, channels)).tensor
        return self._picked[x, channels]

    def scaled(self, x: Tensor, scale: Array | float, shift: Array | float) -> View:
        """As a batch norm, which a pass folds into the convolution before it."""
        values = shift, scale, 0, 1 - ops.BATCH_NORM_EPSILON
        arrays = (np.broadcast_to(one, x.shape.channels).astype(np.float32) for one in values)
        return self.add(ops.BatchNorm((x,), Tensor(x.shape), *map(Parameter, arrays)))

    def tensor_of(self, value: object) -> Tensor:
        """A view as a map of its own. Rows of (batch, values) count as maps of one pixel."""
        if not isinstance(value, View):
            raise UnreadableError("takes something that is not a map of the picture")
        x = value.tensor if value.picks is None else self._rearranged(value.tensor, value.picks)
        return x if value.scale == 1 else self.scaled(x, value.scale, 0).tensor

    def _rearranged(self, x: Tensor, picks: Array) -> Tensor:
        picks = picks.reshape(*picks.shape, 1, 1) if picks.ndim == 2 else picks
        if picks.ndim != 4 or len(picks) != self.batch or not picks.size:
            raise UnreadableError(f"takes values of shape {picks.shape}, which is not a map's")
        whole, y = View(x, self.batch).numbers, Tensor(Shape(*picks.shape[1:]))
        _, channels, tops, lefts = np.unravel_index(picks[0, :, 0, 0], whole.shape)
        if np.array_equal(picks, whole[:, channels]):
            return self.pick(x, tuple(channels.tolist()))
        stride = max(x.shape.width // y.shape.width, 1)
        if x.shape.channels <= _FEW_CHANNELS and max(*tops, *lefts) < stride:  # Focus
            corners = list(zip(channels, tops, lefts, strict=True))
            parts = [whole[:, c, top::stride, left::stride] for c, top, left in corners]
            if all(map(np.array_equal, parts, picks.swapaxes(0, 1))):
                weights = np.zeros((len(corners), x.shape.channels, stride, stride), np.float32)
                weights[range(len(corners)), channels, tops, lefts] = 1
                window = ops.Window((stride, stride), (stride, stride))
                return self.add(ops.Convolution((x,), y, Parameter(weights), None, window)).tensor
        if picks.size == whole.size:
            spread = max(y.shape.width // x.shape.width, 1)
            for reorg in (
                ops.Reorg((x,), y, stride),
                ops.Reorg((x,), y, stride, scrambled=True),
                ops.Reorg((x,), y, spread, to_depth=False),
            ):
                if np.array_equal(picks.ravel(), _reorganised(whole, reorg).ravel()):
                    return self.add(reorg).tensor
        top, left = (x.shape.height - y.shape.height) // 2, (x.shape.width - y.shape.width) // 2
        if np.array_equal(
            picks, whole[..., top : top + y.shape.height, left : left + y.shape.width]
        ):
            return self.add(ops.Crop((x,), y, 1.0, 0.0)).tensor
        raise UnreadableError("takes values that were rearranged in a way that cldarknet has not")


def numbers_of(sides: tuple[int, ...]) -> Array:
    if (count := int(np.prod(sides, dtype=object))) > limits.MOST_COMPUTED_VALUES:
        raise UnreadableError(f"rearranges more than {limits.MOST_COMPUTED_VALUES:,} values")
    return np.arange(count, dtype=np.int32).reshape(sides)


def _reorganised(x: Array, reorg: ops.Reorg) -> Array:
    """In the right order, though not in the right shape. Empty if the sizes do not allow it."""
    (batch, channels, height, width), s = x.shape, reorg.stride
    if (reorg.scrambled or not reorg.to_depth) and channels % (s * s):
        return x[:0]
    if not reorg.to_depth:
        return x.reshape(batch, s, s, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    if reorg.scrambled:
        height, width = height * s, width * s
    if height % s or width % s:
        return x[:0]
    return x.reshape(batch, -1, height // s, s, width // s, s).transpose(0, 3, 5, 1, 2, 4)


def sort_filters(graph: ops.Graph) -> ops.Graph:
    """Turn each Pick into Slices, which cost nothing.

    Attention picks its queries, keys and values from among each other. If Picks are all that reads
    a convolution, its filters are put in their order, so that each needs just one Slice.
    """
    readers: dict[Tensor, list[ops.Operation | None]] = {y: [None] for y in graph.outputs}
    for op in graph.operations:
        for x in op.inputs:
            readers.setdefault(x, []).append(op)
    operations: list[ops.Operation] = []
    places: dict[Tensor, dict[int, int]] = {}  # where each channel has gone
    for op in graph.operations:
        picks = [one for one in readers.get(op.output, ()) if isinstance(one, Pick)]
        if isinstance(op, Pick):
            moved = places.get(op.inputs[0], {})
            operations += _slices(op, [moved.get(channel, channel) for channel in op.channels])
            continue
        is_free = isinstance(op, ops.Convolution) and op.groups == 1 and not op.has_shortcut
        if isinstance(op, ops.Convolution) and is_free and picks == readers.get(op.output):
            order = [channel for pick in picks for channel in pick.channels]
            is_mixed = any(len(_runs(pick.channels)) > 1 for pick in picks)
            if is_mixed and sorted(order) == list(range(op.output.shape.channels)):
                places[op.output] = {channel: place for place, channel in enumerate(order)}
                biases = op.biases and Parameter(op.biases.values[order])
                op = replace(op, weights=Parameter(op.weights.values[order]), biases=biases)
        operations.append(op)
    return replace(graph, operations=tuple(operations))


def _runs(channels: tuple[int, ...] | list[int]) -> list[Array]:
    return np.split(channels, np.flatnonzero(np.diff(channels) != 1) + 1)


def _slices(pick: Pick, channels: list[int]) -> list[ops.Operation]:
    runs, y = _runs(channels), pick.output
    if len(runs) == 1:
        return [ops.Slice(pick.inputs, y, channels[0])]
    parts = [
        ops.Slice(pick.inputs, Tensor(replace(y.shape, channels=len(run))), int(run[0]))
        for run in runs
    ]
    return [*parts, ops.Concat(tuple(part.output for part in parts), y)]
