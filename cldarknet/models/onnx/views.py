"""Tensors as ONNX sees them: reshaped, transposed and cut.

Nodes that only move values are not matched against patterns. They are run on the numbers of the
values, and what comes out says what they did together, in whichever way they were spelt.
"""

from collections.abc import Iterator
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

    def constant(self, values: Array | float, shape: Shape) -> View:
        y = Tensor(shape)
        planes = np.broadcast_to(np.asarray(values, np.float32), View(y, 1).sides)[0]
        return self.add(ops.Constant((), y, Parameter(planes)))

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
        channels = np.unravel_index(picks[0, :, 0, 0], whole.shape)[1]
        if np.array_equal(picks, whole[:, channels]):
            return self.pick(x, tuple(channels.tolist()))
        for operation, numbers in _rearrangements(x, y, whole, picks):
            if np.array_equal(picks.ravel(), numbers.ravel()):
                return self.add(operation).tensor
        raise UnreadableError("takes values that were rearranged in a way that cldarknet has not")


def numbers_of(sides: tuple[int, ...]) -> Array:
    if (count := int(np.prod(sides, dtype=object))) > limits.MOST_COMPUTED_VALUES:
        raise UnreadableError(f"rearranges more than {limits.MOST_COMPUTED_VALUES:,} values")
    return np.arange(count, dtype=np.int32).reshape(sides)


def _rearrangements(
    x: Tensor, y: Tensor, whole: Array, picks: Array
) -> Iterator[tuple[ops.Operation, Array]]:
    """Operations that may give `y`, each with the numbers of `whole` in the order of its output."""
    (batch, depth, height, width), (_, _, rows, columns) = whole.shape, picks.shape
    step, spread = max(round(width / columns), 1), max(columns // width, 1)
    window = ops.Window((1, 1), (step, step))
    if depth == y.shape.channels:
        sampled = whole[..., ::step, ::step][..., :rows, :columns]
        yield ops.Pool((x,), y, "max", window), sampled
        top, left = (height - rows) // 2, (width - columns) // 2
        yield ops.Crop((x,), y, 1.0, 0.0), whole[..., top : top + rows, left : left + columns]
    if (height, width) == (step * rows, step * columns):
        _, channels, tops, lefts = np.unravel_index(picks[0, :, 0, 0], whole.shape)
        blocks = whole.reshape(batch, depth, rows, step, columns, step).transpose(0, 3, 5, 1, 2, 4)
        if depth <= _FEW_CHANNELS and max(*tops, *lefts) < step:  # Focus, in any order
            weights = np.zeros((len(channels), depth, step, step), np.float32)
            weights[range(len(channels)), channels, tops, lefts] = 1
            window = replace(window, size=(step, step))
            focus = ops.Convolution((x,), y, Parameter(weights), None, window)
            yield focus, blocks[:, tops, lefts, channels]
        yield ops.Reorg((x,), y, step), blocks
        if depth % step**2 == 0:
            misread = whole.reshape(batch, -1, height, step, width, step)
            yield ops.Reorg((x,), y, step, scrambled=True), misread.transpose(0, 3, 5, 1, 2, 4)
    if (rows, columns) == (spread * height, spread * width) and depth % spread**2 == 0:
        blocks = whole.reshape(batch, spread, spread, -1, height, width)
        yield ops.Reorg((x,), y, spread, to_depth=False), blocks.transpose(0, 3, 4, 1, 5, 2)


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
