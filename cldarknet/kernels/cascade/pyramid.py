"""The scales at which a cascade looks at a picture, chosen as OpenCV chooses them."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.graph.tensors import divide_up

Size = tuple[int, int]  # width, height

_WHOLES = "first_tile tiles_across columns rows step width height first_tap box_width box_height"
# Level in cl/cascade/pyramid.cl.
LEVEL = np.dtype([*((name, "i4") for name in _WHOLES.split()), ("scale", "f4")])


@dataclass(frozen=True)
class Scales:
    factor: float = 1.1
    min_size: Size = (0, 0)
    max_size: Size = (0, 0)  # a side of 0 means no limit


@dataclass(frozen=True)
class Pyramid:
    levels: NDArray[Any]  # the smallest first: it holds the most hits, which take the longest
    taps: NDArray[np.int32]
    tiles: int


def pyramid_of(picture: Size, window: Size, scales: Scales, tile: Size) -> Pyramid | None:
    """`tile` is in windows. A picture smaller than the window has no pyramid."""
    chosen = _chosen_scales(picture, window, scales)[::-1]
    if not chosen.size:
        return None
    levels = np.zeros(chosen.size, LEVEL)
    levels["scale"], levels["step"] = chosen, np.where(chosen >= 2, 1, 2)
    levels["box_width"], levels["box_height"] = _boxes(window, chosen).T
    sizes = np.rint(np.array(picture, np.float32) / chosen[:, None]).astype(int)
    levels["width"], levels["height"] = sizes.T
    across, down = np.maximum(sizes + 1 - window, 0).T
    step = levels["step"]
    # OpenCV shares the rows among stripes and rounds down, which can lose the last row.
    stripes = max(divide_up(int(across[-1]), 32), 1)
    in_stripes = np.maximum(-(-(down // step) // stripes), 1) * stripes
    levels["columns"], levels["rows"] = -(-across // step), np.minimum(-(-down // step), in_stripes)

    levels["tiles_across"] = -(-levels["columns"] // tile[0])
    tiles = levels["tiles_across"].astype(int) * -(-levels["rows"] // tile[1])
    levels["first_tile"] = tiles.cumsum() - tiles
    levels["first_tap"] = sizes.sum(axis=1).cumsum() - sizes.sum(axis=1)
    taps = _taps(np.tile(picture, chosen.size), sizes.ravel())
    return Pyramid(levels, taps, int(tiles.sum())) if tiles.any() else None


def _chosen_scales(picture: Size, window: Size, scales: Scales) -> NDArray[np.float32]:
    def fits(scale: float) -> bool:
        return round(window[0] * scale) <= picture[0] and round(window[1] * scale) <= picture[1]

    powers = itertools.accumulate(itertools.repeat(scales.factor), lambda a, b: a * b, initial=1.0)
    every = np.fromiter(itertools.takewhile(fits, powers), np.float32)
    boxes = _boxes(window, every)
    most = scales.max_size if all(scales.max_size) else picture
    wanted = ((scales.min_size <= boxes) & (boxes <= most)).all(axis=1)
    if wanted.any() or not every.size:
        return every.compress(wanted)
    # With no scale in the range, OpenCV takes the nearest to its lower end.
    return every[[((boxes - np.array(scales.min_size, float)) ** 2).sum(axis=1).argmin()]]


def _boxes(window: Size, scales: NDArray[np.float32]) -> NDArray[np.int_]:
    return np.rint(scales[:, None] * np.array(window, np.float32)).astype(int)


def _taps(sources: NDArray[np.int_], lengths: NDArray[np.int_]) -> NDArray[np.int32]:
    """For several axes in a row: each pixel's centre in the source, in 256ths of a pixel."""
    pixels = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    centres = np.repeat(1 / (lengths / sources), lengths) * (pixels + 0.5) - 0.5
    return np.array(np.rint(256 * centres.clip(0, np.repeat(sources - 1, lengths))), np.int32)
