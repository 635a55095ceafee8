"""Which of today's heads a tail is.

Each known decoding is applied to the tail's random logits, at a few cells. The one whose results
appear among the tail's is the head. cl/detect/dense.cl has the formulas.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np

from cldarknet.base.limits import MOST_ANCHORS
from cldarknet.graph.heads import Channels, DenseHead, Level
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.models.onnx.activations import logistic
from cldarknet.models.onnx.nodes import Array
from cldarknet.models.onnx.tail import Tail

_SIDE = 4  # cells; near the corner, where a stride that was rounded does least harm
_CHECKED = 8  # channels of a tensor: its first and its last few
_EXACT = 2e-3
# In cells. A quantiser rounds the grid, and the least difference between two heads is a half.
_NEAR, _ROUGHLY = 0.03, 0.25


@dataclass(frozen=True)
class _Probe:
    """A few cells of one level."""

    logits: dict[Tensor, Array]  # [channel][cell]
    rows: Array  # [row][cell]: all that the tail has for their boxes
    ends: Array  # the rows that it ends in
    corners: Array  # [x, y][cell]
    stride: Array  # [x, y][1]
    tolerance: float

    def has(self, values: Array, tolerance: float = _EXACT) -> bool:
        if len(values) > _CHECKED:
            values = np.concatenate((values[: _CHECKED // 2], values[-_CHECKED // 2 :]))
        errors = np.abs(values[:, None] - self.rows).mean(axis=2)
        return bool((errors < tolerance).any(axis=1).all())

    def ends_in(self, scores: Array, objectness: Array | None = None) -> bool:
        """Whether it gives these scores, all of them and in their order."""
        for own in [scores] if objectness is None else [scores, scores * objectness]:
            starts = np.flatnonzero(np.abs(self.ends - own[0]).max(axis=1) < _EXACT)
            blocks = (self.ends[start : start + len(own)] for start in starts)
            if any(
                rows.shape == own.shape and np.allclose(rows, own, 0, _EXACT) for rows in blocks
            ):
                return True
        return False

    def has_points(self, *points: Array) -> bool:
        """Each is [x, y][cell], in cells."""
        pixels = np.concatenate([one * self.stride for one in points])
        return self.has(pixels, self.tolerance * self.stride.max())

    def has_box(self, centre: Array, size: Array) -> bool:
        return self.has_points(centre, size) or self.has_points(
            centre - size / 2, centre + size / 2
        )


def dense_head(tail: Tail, shape: Shape, is_quantised: bool) -> DenseHead | None:
    grids = sorted({(x.shape.height, x.shape.width) for x in tail.logits}, reverse=True)
    cells, before, heads = sum(rows * columns for rows, columns in grids), 0, []
    for rows, columns in grids:
        tensors = [x for x in tail.logits if (x.shape.height, x.shape.width) == (rows, columns)]
        corners = np.indices((min(rows, _SIDE), min(columns, _SIDE))).reshape(2, -1)[::-1]
        picks = corners[1] * columns + corners[0]
        probe = _Probe(
            logits={x: tail.logits[x][:, picks] for x in tensors},
            rows=_rows(tail.computed, cells, before + picks),
            ends=_rows(tail.ends, cells, before + picks, may_be_padded=True),
            corners=corners,
            stride=np.array([[shape.width / columns], [shape.height / rows]]),
            tolerance=_ROUGHLY if is_quantised else _NEAR,
        )
        readings = (
            _anchored(tail, probe, cells, before, picks)
            if len(tensors) == 1
            else _free(tail, probe)
        )
        if (head := next(readings, None)) is None:
            return None
        heads.append(head)
        before += rows * columns
    if len({replace(head, levels=()) for head in heads}) != 1:
        return None
    return replace(heads[0], levels=tuple(head.levels[0] for head in heads))


def _rows(arrays: Sequence[Array], boxes: int, picks: Array, may_be_padded: bool = False) -> Array:
    """The values at these places of every axis that has one for each box.

    A dynamic file may put rows of zeros after the boxes, so that its top-k finds enough.
    """
    lengths = range(boxes, 2**31 if may_be_padded else boxes + 1)
    parts = [
        np.moveaxis(values.take(picks, axis), axis, -1).reshape(-1, len(picks))
        for values in arrays
        for axis in range(values.ndim)
        if values.shape[axis] in lengths and values.dtype == np.float32
    ]
    return np.asarray(np.nan_to_num(np.concatenate([np.empty((0, len(picks))), *parts])))


def _free(tail: Tail, probe: _Probe) -> Iterator[DenseHead]:
    """Heads without anchors. Channels do not tell the roles: 64 may be bins or classes."""
    orders = list(permutations(probe.logits)) if len(probe.logits) <= 3 else []
    for boxes, scores, *third in orders:
        bins, rest = divmod(boxes.shape.channels, 4)
        if rest:
            continue
        level = Level(boxes=Channels(boxes), scores=Channels(scores))
        head = DenseHead(levels=(level,), classes=scores.shape.channels, boxes="sides", bins=bins)
        sides = probe.logits[boxes]
        if bins > 1:
            weights = np.exp(sides.reshape(4, bins, -1))
            sides = (weights * np.arange(bins)[:, None]).sum(axis=1) / weights.sum(axis=1)
        if third:
            yield from _yolox(head, level, probe, third[0])
        if not probe.ends_in(logistic(probe.logits[scores])):
            continue
        if not third:
            is_right = probe.has_box(
                probe.corners + 0.5 + (sides[2:] - sides[:2]) / 2, sides[2:] + sides[:2]
            )
            yield from [head] if is_right else []
            continue
        head = replace(head, levels=(replace(level, extras=Channels(third[0])),))
        yield from _with_extras(head, tail, probe, sides, probe.logits[third[0]])


def _with_extras(
    head: DenseHead, tail: Tail, probe: _Probe, sides: Array, extras: Array
) -> Iterator[DenseHead]:
    middle, offset, size = probe.corners + 0.5, (sides[2:] - sides[:2]) / 2, sides[2:] + sides[:2]
    if len(extras) == 1:
        for is_raw, angle in ((False, (logistic(extras) - 0.25) * np.pi), (True, extras)):
            turned = np.cos(angle) * offset + np.sin(angle) * offset[::-1] * [[-1], [1]]
            if probe.has(angle) and probe.has_points(middle + turned, size):
                yield replace(head, is_oriented=True, has_raw_extras=is_raw)
    if not probe.has_box(middle + offset, size):
        return
    if tail.prototypes and tail.prototypes.shape.channels == len(extras) and probe.has(extras):
        yield replace(head, prototypes=tail.prototypes)
    for values, is_raw in product((3, 2), (False, True)):
        if len(extras) % values:
            continue
        points = extras.reshape(-1, values, extras.shape[1])
        places = points[:, :2] + middle if is_raw else 2 * points[:, :2] + probe.corners
        if probe.has_points(*places) and (values == 2 or probe.has(logistic(points[:, 2]))):
            yield replace(
                head, keypoints=len(points), keypoint_values=values, has_raw_extras=is_raw
            )


def _yolox(head: DenseHead, level: Level, probe: _Probe, objectness: Tensor) -> Iterator[DenseHead]:
    """Its usual export leaves the boxes undecoded."""
    raw, logits = probe.logits[level.boxes.tensor], probe.logits[objectness]
    if (len(raw), len(logits)) != (4, 1) or not probe.has(logistic(logits)):
        return
    if not probe.ends_in(logistic(probe.logits[level.scores.tensor]), logistic(logits)):
        return
    is_undecoded = len(probe.rows) % (5 + head.classes) == 0 and probe.has(raw)
    if is_undecoded or probe.has_box(probe.corners + raw[:2], np.exp(raw[2:])):
        yield replace(
            head, boxes="exponents", levels=(replace(level, objectness=Channels(objectness)),)
        )


def _anchored(
    tail: Tail, probe: _Probe, cells: int, before: int, picks: Array
) -> Iterator[DenseHead]:
    """YOLOv5's. Its boxes are listed by level, then anchor, then cell."""
    ((x, logits),) = probe.logits.items()
    coefficients = tail.prototypes.shape.channels if tail.prototypes else 0
    for count in range(1, min(len(logits) // (6 + coefficients), MOST_ANCHORS) + 1):
        if len(logits) % count:
            continue
        places = [
            (count * cells, count * before + k * x.shape.pixels + picks) for k in range(count)
        ]
        probes = [
            replace(probe, rows=_rows(tail.computed, *own), ends=_rows(tail.ends, *own))
            for own in places
        ]
        values = logits.reshape(count, -1, len(picks))
        classes = values.shape[1] - 5 - coefficients
        anchors = tuple(_anchors(probes, logistic(values[:, : 5 + classes])))
        if len(anchors) == count:
            level = Level(
                boxes=Channels(x),
                objectness=Channels(x, 4),
                scores=Channels(x, 5),
                extras=Channels(x, 5 + classes) if coefficients else None,
                anchors=anchors,
            )
            yield DenseHead(
                levels=(level,), classes=classes, boxes="anchors", prototypes=tail.prototypes
            )


def _anchors(probes: Sequence[_Probe], outputs: Array) -> Iterator[tuple[float, float]]:
    """Those that fit. An anchor is what a row of sizes is a multiple of its formula by."""
    for probe, own in zip(probes, outputs, strict=True):
        centre, units = probe.corners + 2 * own[:2] - 0.5, (2 * own[2:4]) ** 2
        if not (
            probe.has(own[4:5]) and probe.ends_in(own[5:], own[4]) and probe.has_points(centre)
        ):
            return
        ratios = probe.rows / (units * probe.stride)[:, None]
        spread = ratios.std(axis=2) / np.maximum(np.abs(ratios.mean(axis=2)), 1e-9)
        spread[ratios.min(axis=2) <= 0] = np.inf
        if spread.min(axis=1).max() < _EXACT:
            width, height = ratios[range(2), spread.argmin(axis=1)].mean(axis=1).tolist()
            yield width, height
