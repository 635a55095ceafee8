"""How far the whole scene has moved between two frames, as when a camera shakes or pans.

It is the peak of the correlation between the directions of their edges, outside the objects' boxes.
"""

import numpy as np

from cldarknet.media.images.reader import Picture
from cldarknet.media.planes import PlanarPicture
from cldarknet.results.overlap import Array

_CELLS = np.array([96, 72])  # across and down; each is the mean of 2x2 samples
_FAINT = 32.0  # an edge of 4 grey levels from cell to cell, which is mostly noise
_LEAST_AGREEMENT = 0.05  # a share of the cells; a bare wall says nothing
_UNCHANGED = 0.85  # of the edges, which spares a fixed camera the search
_FIXED = 0.5  # if this much of the peak has not moved, a bus is passing a fixed camera
# Of a pattern that repeats, the nearest match counts.
_NEARNESS = 1 - np.hypot(*np.meshgrid(*map(np.fft.fftfreq, _CELLS.tolist())))


class Camera:
    def __init__(self) -> None:
        self._edges: Array | None = None

    def shift(self, picture: Picture | None, boxes: Array) -> Array:
        """In pixels, since the last call; 0 in doubt. `boxes` are centres and sizes."""
        earlier, edges = self._edges, _edges(picture, boxes) if picture else None
        self._edges = edges
        if picture is None or earlier is None or edges is None:
            return np.zeros(2)
        if (edges * earlier.conj()).real.sum() >= _UNCHANGED * (edges * edges.conj()).real.sum():
            return np.zeros(2)
        spectrum = np.fft.fft2(edges) * np.fft.fft2(earlier).conj()
        agreement = np.fft.ifft2(spectrum).real / _CELLS.prod()
        peak = np.array(np.unravel_index((agreement * _NEARNESS).argmax(), agreement.shape))[::-1]
        if (best := agreement[peak[1], peak[0]]) < _LEAST_AGREEMENT:
            return np.zeros(2)
        if agreement[0, 0] > _FIXED * best and agreement[0, 0] >= _around(agreement, 0, 0).max():
            peak[:] = 0
        before, centre, after = _around(agreement, *peak).T
        fraction = (after - before) / np.maximum(4 * centre - 2 * (before + after), 1e-3)
        cells = (peak + _CELLS // 2) % _CELLS - _CELLS // 2 + fraction.clip(-0.5, 0.5)
        return np.asarray(cells * picture.size / _CELLS)


def _around(agreement: Array, x: int, y: int) -> Array:
    """The three values across, and the three down."""
    steps = np.arange(-1, 2)
    return np.array([agreement[y, (x + steps) % _CELLS[0]], agreement[(y + steps) % _CELLS[1], x]])


def _edges(picture: Picture, boxes: Array) -> Array:
    """Complex numbers, whose size is near 1 on a clear edge."""
    columns, rows = (
        ((np.arange(2 * count) + 0.5) * side / (2 * count)).astype(int)
        for count, side in zip(_CELLS, picture.size, strict=True)
    )
    grey = picture.planes.y if isinstance(picture, PlanarPicture) else picture.pixels[..., 1]
    samples = grey[rows][:, columns].astype(np.float32)
    pairs, edges = samples[::2] + samples[1::2], np.zeros(_CELLS[::-1], np.complex64)
    sums = pairs[:, ::2] + pairs[:, 1::2]
    edges.real[:, 1:-1], edges.imag[1:-1] = sums[:, 2:] - sums[:, :-2], sums[2:] - sums[:-2]
    edges *= 1 / (np.abs(edges) + _FAINT)
    centres, reach = boxes[:, :2] * _CELLS / picture.size, boxes[:, 2:] * _CELLS / picture.size / 2
    corners = np.hstack((centres - reach - 1, centres + reach + 2)).clip(0).astype(int)
    for left, top, right, bottom in corners.tolist():
        edges[top:bottom, left:right] = 0
    return np.asarray(edges)
