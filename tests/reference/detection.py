"""Resizing, decoding and NMS. A box is a row: class, score, centre x, centre y, width, height."""

import numpy as np


def rgb_of_planes(y, u, v, is_bt709, is_full_range):
    """From 4:2:0, as FFmpeg does it on x86: factors in 8,192ths, and products rounded down."""
    red, blue = (0.2126, 0.0722) if is_bt709 else (0.299, 0.114)
    black, luma, chroma = (0, 1, 1) if is_full_range else (16, 255 / 219, 255 / 224)
    red_v, blue_u, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    u, v = (plane.repeat(2, 0).repeat(2, 1).astype(int) - 128 for plane in (u, v))

    def times(samples, factor):
        return samples * round(8192 * factor) >> 13

    greens = times(u, -blue_u * blue / green) + times(v, -red_v * red / green)
    colours = np.dstack((times(v, red_v), greens, times(u, blue_u)))
    return (times(y.astype(int) - black, luma)[..., None] + colours).clip(0, 255).astype(np.uint8)


def resize(planes, width, height):
    """Bilinear, with the corners aligned."""
    for axis, count in ((1, height), (2, width)):
        known = np.arange(planes.shape[axis])
        wanted = np.linspace(0, known[-1], count)
        planes = np.apply_along_axis(lambda v, w=wanted, k=known: np.interp(w, k, v), axis, planes)
    return planes


def fitted_size(pixels, width, height, letterbox):
    rows, columns, _ = pixels.shape
    if not letterbox:
        return width, height
    if width / columns < height / rows:
        return width, max(rows * width // columns, 1)
    return max(columns * height // rows, 1), height


def network_input(pixels, width, height, letterbox=False):
    columns, rows = fitted_size(pixels, width, height, letterbox)
    left, top = (width - columns) // 2, (height - rows) // 2
    canvas = np.full((pixels.shape[2], height, width), 0.5)
    planes = pixels.transpose(2, 0, 1) / 255
    canvas[:, top : top + rows, left : left + columns] = resize(planes, columns, rows)
    return canvas


def decode(head, output, threshold):
    """From one picture's head output to its candidates, in Darknet's order."""
    cells, count = head.grid[0] * head.grid[1], len(head.anchors)
    if head.kind == "grid":
        ends = np.cumsum([cells * head.classes, cells * count])
        classes, confidence, boxes = np.split(output.ravel(), ends)
        scores = confidence.reshape(cells, count, 1) * classes.reshape(cells, 1, -1)
        boxes = boxes.reshape(cells, count, 4)
    else:
        entries = output.reshape(count, -1, cells).transpose(2, 0, 1)
        step = 2 if head.kind == "gaussian" else 1
        boxes, objectness = entries[..., : 4 * step : step], entries[..., 4 * step, None]
        scores = objectness * entries[..., 4 * step + 1 :] * (objectness > threshold)
        if head.kind == "gaussian":
            scores *= 1 - entries[..., 1:8:2].mean(2, keepdims=True)
    sizes = boxes[..., 2:]
    sizes = sizes**2 if head.squared_sizes else sizes if head.kind == "grid" else np.exp(sizes)
    sizes = sizes * np.array(head.anchors)
    corners = np.stack(np.divmod(np.arange(cells), head.grid[1])[::-1], axis=1)[:, None]
    centres = (corners + boxes[..., :2]) / head.grid[::-1] + head.centre_shift * sizes
    cell, anchor, class_id = np.nonzero(scores > threshold)
    columns = class_id, scores[cell, anchor, class_id], centres[cell, anchor], sizes[cell, anchor]
    return np.column_stack(columns)


def measure(box, others, beta):
    """IoU or, with beta, DIoU."""
    box, others = box[:, None], others.T.copy()  # NumPy is slow along an axis of two values
    low, high = box[:2] - box[2:] / 2, box[:2] + box[2:] / 2
    lows, highs = others[:2] - others[2:] / 2, others[:2] + others[2:] / 2
    shared = (np.minimum(high, highs) - np.maximum(low, lows)).clip(0).prod(0)
    iou = shared / (box[2:].prod() + others[2:].prod(0) - shared)
    if beta is None:
        return iou
    diagonal = ((np.maximum(high, highs) - np.minimum(low, lows)) ** 2).sum(0)
    return iou - (((box[:2] - others[:2]) ** 2).sum(0) / diagonal) ** beta


def suppress(rows, threshold, beta=None):
    rows = rows[np.argsort(-rows[:, 1], kind="stable")]
    if threshold == np.inf:
        return rows
    alive = np.ones(len(rows), bool)
    for index, row in enumerate(rows):
        if alive[index]:
            rivals = np.flatnonzero(alive & (rows[:, 0] == row[0]))
            rivals = rivals[rivals > index]
            alive[rivals[measure(row[2:], rows[rivals, 2:], beta) > threshold]] = False
    return rows[alive]
