"""Detections as training labels: Darknet's for boxes, and Ultralytics' for the other tasks."""

import numpy as np
from numpy.typing import NDArray

from cldarknet.results.detections import Detections, clipped, relative_boxes
from cldarknet.results.outlines import joined, outlines


def label_text(found: Detections, size: tuple[int, int], digits: int = 6) -> str:
    """An object that has several classes gets only its best."""
    lines: dict[tuple[bytes, bytes], str] = {}
    for class_id, box, shape in zip(found.class_id, found.xyxy, _shapes(found, size), strict=True):
        if shape is not None:
            words = str(class_id), *(f"{value:.{digits}f}" for value in shape.ravel().tolist())
            lines.setdefault((box.tobytes(), shape.tobytes()), " ".join(words) + "\n")
    return "".join(lines.values())


def _shapes(found: Detections, size: tuple[int, int]) -> list[NDArray[np.float64] | None]:
    """What follows each row's class, in fractions of the picture. None if it has no extent."""
    sides = np.array(size, np.float64)
    if found.masks is not None:
        polygons = (joined(outlines(patch)) for patch in found.masks.patches())
        return [polygon / sides if len(polygon) >= 3 else None for polygon in polygons]
    rows = relative_boxes(clipped(found, size), size)
    is_usable = rows[:, 2:].min(axis=1) > 0
    if found.corners is not None:
        rows = found.corners / sides
        is_usable &= np.isfinite(rows).all(axis=(1, 2))
    elif found.keypoints is not None:
        points = found.keypoints / np.append(sides, 1)
        points[~np.isfinite(points).all(axis=2)] = 0  # which labels a point as absent
        rows = np.hstack((rows, points.reshape(len(rows), 3 * points.shape[1])))
    return [row if usable else None for row, usable in zip(rows, is_usable, strict=True)]
