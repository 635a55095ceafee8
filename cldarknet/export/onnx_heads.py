"""A head's output and its boxes in ONNX's operators, as cl/detect/decode.cl computes them."""

import numpy as np

from cldarknet.export.onnx_nodes import Value
from cldarknet.graph.operations import Head


def activated(head: Head, x: Value) -> Value:
    shape, anchors = head.output.shape, len(head.anchors)
    if head.kind == "grid":
        if not head.softmax:
            return x
        flat, end = x.reshaped(shape.size), _cells(head) * head.classes
        classes = flat.part(1, 0, end).reshaped(-1, head.classes).then("Softmax", axis=2)
        return x.nodes.join([classes.reshaped(end), flat.part(1, end, shape.size)], 1).shaped(shape)

    # Masks treat all the channels at once, where slices would take a dozen nodes.
    step, entry = _step(head), np.tile(np.arange(_entries(head)), anchors)[:, None, None]
    raw_classes = range(5, _entries(head)) if head.kind == "region" else ()
    is_raw = np.isin(entry, (2 * step, 3 * step, *raw_classes))
    if not head.activated:
        x = x.then("Sigmoid") * ~is_raw + x * is_raw
    is_centre = np.isin(entry, (0, step))
    x = x * np.where(is_centre, head.scale_x_y, 1.0)
    x = x + np.where(is_centre, (1 - head.scale_x_y) / 2, 0.0)
    if not head.softmax:
        return x
    x = x.reshaped(anchors, _entries(head), _cells(head))
    classes = x.part(2, 5, _entries(head)).then("Softmax", axis=2)
    return x.nodes.join([x.part(2, 0, 5), classes], 2).shaped(shape)


def decoded(head: Head, y: Value) -> tuple[Value, Value]:
    """From its output to [box][x, y, width, height] and [box][class], by cell and then anchor."""
    (centres, sizes), scores = (_read_grid if head.kind == "grid" else _read_map)(head, y)
    if head.squared_sizes:
        sizes = sizes * sizes
    elif head.kind != "grid":
        sizes = sizes.then("Exp")
    sizes = sizes * np.tile(head.anchors, (_cells(head), 1))
    corners = np.indices(head.grid, float)[::-1].reshape(2, -1).T.repeat(len(head.anchors), 0)
    centres = (centres + corners) / np.array(head.grid[::-1], float)
    if head.centre_shift:
        centres = centres + sizes * head.centre_shift
    return y.nodes.join([centres, sizes], 2), scores


def _read_map(head: Head, y: Value) -> tuple[tuple[Value, Value], Value]:
    step, entries = _step(head), _entries(head)
    rows = y.then("Transpose", perm=(0, 2, 3, 1)).reshaped(head.boxes, entries)
    confidence = rows.part(2, 4 * step, 4 * step + 1)
    if head.kind == "gaussian":
        confidence = confidence * (rows.part(2, 1, 8, 2).then("ReduceMean", axes=[2]) * -1 + 1)
    box = rows.part(2, 0, 2 * step, step), rows.part(2, 2 * step, 4 * step, step)
    return box, rows.part(2, 4 * step + 1, entries) * confidence


def _read_grid(head: Head, y: Value) -> tuple[tuple[Value, Value], Value]:
    cells, flat = _cells(head), y.reshaped(-1)
    first, second = cells * head.classes, cells * head.classes + head.boxes
    classes = flat.part(1, 0, first).reshaped(cells, 1, head.classes)
    confidence = flat.part(1, first, second).reshaped(cells, len(head.anchors), 1)
    boxes = flat.part(1, second, second + 4 * head.boxes).reshaped(head.boxes, 4)
    scores = (classes * confidence).reshaped(head.boxes, head.classes)
    return (boxes.part(2, 0, 2), boxes.part(2, 2, 4)), scores


def _cells(head: Head) -> int:
    return head.grid[0] * head.grid[1]


def _step(head: Head) -> int:
    """From one coordinate to the next. A Gaussian head has their uncertainties in between."""
    return 2 if head.kind == "gaussian" else 1


def _entries(head: Head) -> int:
    return 4 * _step(head) + 1 + head.classes
