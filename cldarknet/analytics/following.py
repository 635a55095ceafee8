"""Following a box from one frame to the next by its pixels, where a detector has lost it."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from cldarknet.media.images.reader import Pixels
from cldarknet.results.overlap import Array

_WIDTH = 480  # of a thumbnail, at least
_CELLS = 12  # along each side of a box
_FASTEST = 6  # sides a second


class Thumbnail:
    def __init__(self, pixels: Pixels, time: float) -> None:
        self.time, self._step = time, max(pixels.shape[1] // _WIDTH, 1)
        self._image = Image.fromarray(pixels[:: self._step, :: self._step]).convert("L")

    def find(self, box: Array, other: "Thumbnail") -> Array:
        """Where the pixels that `box` holds in the other frame are in this one."""
        reach = min(
            math.ceil(_CELLS * max(_FASTEST * abs(self.time - other.time), 0.5)), 2 * _CELLS
        )
        cell = np.tile(box[2:] - box[:2], 2) / _CELLS
        pattern = other._cells(box, _CELLS)
        around = self._cells(box + reach * cell * (-1, -1, 1, 1), _CELLS + 2 * reach)
        errors = np.abs(sliding_window_view(around, pattern.shape) - pattern).mean(axis=(2, 3))
        shifts = np.indices(errors.shape)[::-1].reshape(2, -1).T - reach
        best = np.argmin(errors.ravel() + np.hypot(*shifts.T) / _CELLS)  # in doubt, it has stayed
        return np.asarray(box + np.tile(shifts[best], 2) * cell)

    def _cells(self, box: Array, count: int) -> Array:
        """What lies outside the picture is black."""
        size, edges = (2 * count, 2 * count), tuple(box / self._step)
        sampled = self._image.transform(
            size, Image.Transform.EXTENT, edges, Image.Resampling.BILINEAR
        )
        return np.asarray(sampled.reduce(2), np.float32)
