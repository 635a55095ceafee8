"""Decoding today's heads, choosing among their boxes, and masks. All is in pixels of the input."""

import numpy as np

from tests.reference.operations import logistic, softmax


def decode(head, values, width):
    """From one picture's tensors to [box][x y w h angle], [box][class] and [box][extra]."""
    levels = [_level(head, level, values, width) for level in head.levels]
    return [np.concatenate(parts) for parts in zip(*levels, strict=True)]


def _level(head, level, values, width):
    def rows(part, count):
        planes = values[part.tensor].reshape(part.tensor.shape.channels, -1)
        return planes.T.reshape(level.count, -1)[:, part.start :][:, :count]

    shape = level.boxes.tensor.shape
    stride, angle = width / shape.width, np.zeros((level.count, 1))
    corners = np.indices((shape.height, shape.width))[::-1].reshape(2, -1).T
    corners, raw = corners.repeat(len(level.anchors), 0), rows(level.boxes, 4 * head.bins)
    extras = rows(level.extras, None) if level.extras else angle
    if head.is_oriented:
        angle = extras if head.has_raw_extras else (logistic(extras) - 0.25) * np.pi
    if head.boxes == "anchors":
        centres = corners + 2 * logistic(raw[:, :2]) - 0.5
        sizes = (2 * logistic(raw[:, 2:])) ** 2 * np.tile(level.anchors, (shape.pixels, 1))
    elif head.boxes == "exponents":
        centres, sizes = corners + raw[:, :2], np.exp(raw[:, 2:])
    else:
        if head.bins > 1:
            raw = softmax(raw.reshape(-1, 4, head.bins), 2) @ np.arange(head.bins)
        offset = (raw[:, 2:] - raw[:, :2]) / 2 @ [[1], [1j]] * np.exp(1j * angle)
        centres = corners + 0.5 + np.hstack((offset.real, offset.imag))
        sizes = raw[:, :2] + raw[:, 2:]
    scores = logistic(rows(level.scores, head.classes))
    if level.objectness:
        scores = scores * logistic(rows(level.objectness, 1))
    if head.keypoints:
        points = extras.reshape(level.count, head.keypoints, -1)
        offsets = points[..., :2] + 0.5 if head.has_raw_extras else 2 * points[..., :2]
        seen = logistic(points[..., 2:]) if head.keypoint_values == 3 else 1 + 0 * points[..., :1]
        extras = np.dstack((stride * (corners[:, None] + offsets), seen))
    return np.hstack((stride * centres, stride * sizes, angle)), scores, extras


def oriented_overlap(a, b):
    """Of two boxes as Gaussians: one less their Hellinger distance."""

    def covariance(box):
        cos, sin = np.cos(box[4]), np.sin(box[4])
        turn = np.array([[cos, -sin], [sin, cos]])
        return turn @ np.diag(box[2:4] ** 2 / 12) @ turn.T

    apart, own = a[:2] - b[:2], [covariance(a), covariance(b)]
    unlike = np.linalg.det(sum(own)) / (4 * np.sqrt(np.linalg.det(own).prod()))
    distance = apart @ np.linalg.solve(sum(own), apart) / 4 + np.log(unlike) / 2
    return 1 - np.sqrt(1 - np.exp(-max(distance, 0)))


def enlarged(plane, height, width):
    """Bilinear, with pixels' centres at halves."""
    for axis, count in ((0, height), (1, width)):
        known = np.arange(plane.shape[axis])
        wanted = (np.arange(count) + 0.5) * len(known) / count - 0.5
        plane = np.apply_along_axis(lambda v, w=wanted, k=known: np.interp(w, k, v), axis, plane)
    return plane
