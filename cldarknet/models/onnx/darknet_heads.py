"""The heads of our own export, measured from what its tail makes of random logits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np

from cldarknet.graph.operations import Activate, Head
from cldarknet.graph.tensors import Tensor
from cldarknet.models.onnx.activations import logistic
from cldarknet.models.onnx.nodes import Array
from cldarknet.models.onnx.tail import Tail
from cldarknet.models.onnx.views import Builder


@dataclass(frozen=True)
class _Guess:
    """A head without its anchors and scales, and what it gives. Arrays are [cell][anchor][...]."""

    head: Head
    offsets: Array  # of the centres within their cells
    units: Array  # the sizes over their anchors
    scores: Array


def darknet_heads(tail: Tail, builder: Builder, nms_beta: float | None) -> list[Head]:
    """Add them to the graph, in the order of the output `boxes`. Empty if one is unknown."""
    inputs = dict(tail.logits)
    for x, logits in tail.logits.items():  # the last convolution may have this activation
        inputs[builder.add(Activate((x,), Tensor(x.shape), "logistic")).tensor] = logistic(logits)
    boxes, scores, heads = tail.values["boxes"][0], tail.values["scores"][0], []
    while len(boxes):
        guesses = (
            guess
            for x, values in inputs.items()
            for guess in chain(_of_map(x, values, scores), _of_vector(x, values, scores))
        )
        if (head := next(filter(None, (_fitted(g, boxes, scores) for g in guesses)), None)) is None:
            return []
        heads.append(replace(head, nms_beta=nms_beta))
        builder.add(heads[-1])
        boxes, scores = boxes[head.boxes :], scores[head.boxes :]
    return heads


def _of_map(x: Tensor, values: Array, scores: Array) -> Iterator[_Guess]:
    classes, grid = scores.shape[1], (x.shape.height, x.shape.width)
    for step, activated in product((1, 2), (False, True)):
        anchors, rest = divmod(x.shape.channels, 4 * step + 1 + classes)
        if rest or x.shape.pixels * anchors > len(scores):
            continue
        raw = values.T.reshape(x.shape.pixels, anchors, -1)
        entries = raw if activated else logistic(raw)
        offsets, sizes = entries[..., : 2 * step : step], raw[..., 2 * step : 4 * step : step]
        confidence, first_class = entries[..., 4 * step, None], 4 * step + 1
        if step == 2:
            confidence = confidence * (1 - entries[..., 1:8:2].mean(axis=2, keepdims=True))
        head = Head((x,), Tensor(x.shape), "yolo", classes, grid, (), activated=activated)
        head = head if step == 1 else replace(head, kind="gaussian")
        usual = _Guess(head, offsets, np.exp(sizes), confidence * entries[..., first_class:])
        yield usual
        yield replace(usual, head=replace(head, squared_sizes=True), units=sizes**2)
        for softmax in (False, True):
            shares = _softmax(raw[..., first_class:]) if softmax else raw[..., first_class:]
            region = replace(head, kind="region", softmax=softmax)
            yield replace(usual, head=region, scores=confidence * shares)


def _of_vector(x: Tensor, values: Array, scores: Array) -> Iterator[_Guess]:
    """YOLOv1's head, whose grid follows from its length."""
    boxes, classes = scores.shape
    side = math.isqrt(max(x.shape.size - 5 * boxes, 0) // classes)
    if not side or x.shape.size != side**2 * classes + 5 * boxes or boxes % side**2:
        return
    parts = np.split(values.ravel(), np.cumsum([side**2 * classes, boxes]))
    raw, confidence, entries = (
        part.reshape(side**2, -1, width) for part, width in zip(parts, (classes, 1, 4), strict=True)
    )
    head = Head((x,), Tensor(x.shape), "grid", classes, (side, side), ())
    for squared, softmax in product((False, True), repeat=2):
        yield _Guess(
            replace(head, squared_sizes=squared, softmax=softmax),
            entries[..., :2],
            entries[..., 2:] ** (2 if squared else 1),
            confidence * (_softmax(raw) if softmax else raw),
        )


def _fitted(guess: _Guess, boxes: Array, scores: Array) -> Head | None:
    """With the anchors and scales that give the first of these boxes, if any do."""
    head, units, (cells, count, _) = guess.head, guess.units, guess.units.shape
    if not np.allclose(guess.scores.reshape(cells * count, -1), scores[: cells * count], atol=1e-5):
        return None
    centres, sizes = np.split(boxes[: cells * count].reshape(cells, count, 4), 2, axis=2)
    anchors, grid = sizes.sum(axis=0, dtype=float) / units.sum(axis=0), np.array(head.grid[::-1])
    # From the middle of its cell, a centre is scale * (offset - 0.5) + shift * size.
    middles = np.indices(head.grid)[::-1].reshape(2, -1).T[:, None] + 0.5
    terms = np.column_stack(((guess.offsets - 0.5).ravel(), (sizes * grid).ravel()))
    moves = (centres * grid - middles).ravel()
    if not np.isfinite(terms).all() or not np.allclose(anchors * units, sizes, 1e-4, 1e-6):
        return None
    scale, shift = np.linalg.lstsq(terms, moves, rcond=None)[0].round(4).tolist()
    if not np.allclose(terms @ (scale, shift), moves, atol=1e-2):
        return None
    pairs = tuple(map(tuple, anchors.tolist()))
    return replace(head, anchors=pairs, scale_x_y=scale, centre_shift=shift)


def _softmax(x: Array) -> Array:
    return np.asarray(np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True))
