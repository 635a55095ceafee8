"""A mask as polygons, whose points are the pixels along its edge."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cldarknet.media.opencv import import_opencv
from cldarknet.results.masks import Patch

Polygon = NDArray[np.int64]  # [point][x, y], in pixels of the picture


def outlines(patch: Patch) -> list[Polygon]:
    """One for each piece of the mask, the largest first. Holes have none."""
    if not patch.pixels.any():
        return []
    cv2 = import_opencv("writing a mask as polygons")
    pixels = patch.pixels.astype(np.uint8, order="C")
    pieces, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    origin = np.array([patch.left, patch.top], np.int64)
    return [piece[:, 0] + origin for piece in sorted(pieces, key=cv2.contourArea, reverse=True)]


def joined(polygons: Sequence[Polygon]) -> Polygon:
    """One polygon, which goes to each further piece and back along a line without area."""
    whole = polygons[0] if polygons else np.zeros((0, 2), np.int64)
    for piece in polygons[1:]:
        # Comparing all pairs of points would take seconds for a speckled mask.
        entry = _nearest(piece, whole[_nearest(whole, piece[0])])
        fork = _nearest(whole, piece[entry])
        whole = np.concatenate((whole[: fork + 1], piece[entry:], piece[: entry + 1], whole[fork:]))
    return whole


def _nearest(polygon: Polygon, point: NDArray[np.int64]) -> int:
    return int(((polygon[:, 0] - point[0]) ** 2 + (polygon[:, 1] - point[1]) ** 2).argmin())
