"""The heads of our own export, measured from what its tail makes of random logits."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from cldarknet.graph.operations import Activate, Head
from cldarknet.graph.tensors import Tensor
from cldarknet.models.onnx.activations import logistic
from cldarknet.models.onnx.nodes import Array
from cldarknet.models.onnx.tail import Tail
from cldarknet.models.onnx.views import Builder


def darknet_heads(tail: Tail, builder: Builder, nms_beta: float | None) -> list[Head]:
    """Add them to the graph, in the order of the output `boxes`. Empty if one is unknown."""
    boxes, scores, heads = tail.values["boxes"][0], tail.values["scores"][0], []
    while len(boxes):
        readings = (
            h for x, logits in tail.logits.items() for h in _readings(x, logits, boxes, scores)
        )
        if (head := next(readings, None)) is None:
            return []
        if head.activated:
            x = builder.add(Activate(head.inputs, Tensor(head.output.shape), "logistic")).tensor
            head = replace(head, inputs=(x,))
        heads.append(replace(head, nms_beta=nms_beta))
        builder.add(heads[-1])
        boxes, scores = boxes[head.boxes :], scores[head.boxes :]
    return heads


def _readings(x: Tensor, logits: Array, boxes: Array, scores: Array) -> Iterator[Head]:
    """The heads of this input that give the first of these boxes and scores."""
    classes, y = scores.shape[1], Tensor(x.shape)
    for step in (1, 2):
        anchors, rest = divmod(x.shape.channels, 4 * step + 1 + classes)
        if rest or x.shape.pixels * anchors > len(boxes):
            continue
        entries = logits.T.reshape(x.shape.pixels, anchors, -1)
        squashed, raw_classes = logistic(entries), entries[..., 4 * step + 1 :]
        confidence = squashed[..., 4 * step, None]
        if step == 2:
            confidence = confidence * (1 - squashed[..., 1:8:2].mean(axis=2, keepdims=True))
        head = Head(
            (x,),
            y,
            "yolo" if step == 1 else "gaussian",
            classes,
            (x.shape.height, x.shape.width),
            (),
        )
        offsets, sizes = squashed[..., : 2 * step : step], entries[..., 2 * step : 4 * step : step]
        for own, units, shares in (
            (head, np.exp(sizes), logistic(raw_classes)),
            (replace(head, activated=True), np.exp(logistic(sizes)), logistic(raw_classes)),
            (
                replace(head, activated=True, squared_sizes=True),
                logistic(sizes) ** 2,
                logistic(raw_classes),
            ),
            (replace(head, kind="region", softmax=True), np.exp(sizes), _softmax(raw_classes)),
            (replace(head, kind="region"), np.exp(sizes), raw_classes),
        ):
            yield from _fitted(own, offsets, units, confidence * shares, boxes, scores)
    # YOLOv1's is one flat vector, whose size tells the grid.
    side = (
        round(((x.shape.size - 5 * len(boxes)) / classes) ** 0.5)
        if x.shape.size > 5 * len(boxes)
        else 0
    )
    if side and x.shape.size == side**2 * classes + 5 * len(boxes) and len(boxes) % side**2 == 0:
        ends = np.cumsum([side**2 * classes, len(boxes)])
        raw_classes, confidence, entries = np.split(logits.ravel(), ends)
        raw_classes, entries = raw_classes.reshape(side**2, 1, -1), entries.reshape(side**2, -1, 4)
        for is_squared, is_softmax in product((False, True), repeat=2):
            own = Head(
                (x,),
                y,
                "grid",
                classes,
                (side, side),
                (),
                squared_sizes=is_squared,
                softmax=is_softmax,
            )
            shares = confidence.reshape(side**2, -1, 1) * (
                _softmax(raw_classes) if is_softmax else raw_classes
            )
            yield from _fitted(
                own, entries[..., :2], entries[..., 2:] ** (1 + is_squared), shares, boxes, scores
            )


def _fitted(
    head: Head, offsets: Array, units: Array, expected: Array, boxes: Array, scores: Array
) -> Iterator[Head]:
    """The head with its anchors and scales, if it has any. The arrays are [cell][anchor][...]."""
    count = len(units) * units.shape[1]
    if not np.allclose(expected.reshape(count, -1), scores[:count], atol=1e-5):
        return
    centres, sizes = np.split(boxes[:count].reshape(*units.shape[:2], 4).astype(float), 2, axis=2)
    anchors, grid = np.median(sizes / units, axis=0), np.array(head.grid[::-1])
    # From the middle of its cell, a centre is scale * (offset - 0.5) + shift * size.
    middles = np.indices(head.grid)[::-1].reshape(2, -1).T[:, None] + 0.5
    terms = np.column_stack(((offsets - 0.5).ravel(), (sizes * grid).ravel()))
    moves = (centres * grid - middles).ravel()
    scale, shift = factors = np.linalg.lstsq(terms, moves, rcond=None)[0].round(4)
    if np.allclose(anchors * units, sizes, rtol=1e-4) and np.allclose(
        terms @ factors, moves, atol=1e-2
    ):
        pairs = tuple(map(tuple, anchors.tolist()))
        yield replace(head, anchors=pairs, scale_x_y=float(scale), centre_shift=float(shift))


def _softmax(x: Array) -> Array:
    return np.asarray(np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True))
