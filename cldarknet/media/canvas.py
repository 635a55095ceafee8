"""Something to draw on in place: RGB pixels, or the YUV planes that an encoder takes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Colour = tuple[int, int, int]  # RGB
Rectangle = tuple[int, int, int, int]  # left, top, right, bottom

# BT.709 in the limited range: rows for Y, U and V; columns for R, G, B and 1.
_TO_YUV = np.array(
    [[0.1826, 0.6142, 0.0620, 16], [-0.1006, -0.3386, 0.4392, 128], [0.4392, -0.3989, -0.0403, 128]]
)
_BLUR_CELLS = 4


class Canvas:
    def __init__(self, planes: Sequence[NDArray[np.uint8]], is_yuv: bool) -> None:
        self.height, self.width = planes[0].shape
        self._is_yuv = is_yuv
        self._planes = list(zip(planes, (1, 2, 2) if is_yuv else (1, 1, 1), strict=True))

    @classmethod
    def of_rgb(cls, pixels: NDArray[np.uint8]) -> "Canvas":
        return cls([pixels[:, :, channel] for channel in range(3)], is_yuv=False)

    def fill(self, box: Rectangle, colour: Colour) -> None:
        left, top, right, bottom = box
        for (plane, step), shades in zip(self._planes, _shades(colour, self._is_yuv), strict=True):
            plane[top // step : -(-bottom // step), left // step : -(-right // step)] = shades[0]

    def blur(self, box: Rectangle) -> None:
        """Only the mean colours of a few cells are kept, so no filter can bring the detail back."""
        left, top, right, bottom = box
        for plane, step in self._planes:
            part = plane[top // step : -(-bottom // step), left // step : -(-right // step)]
            if part.size:
                cells = Image.fromarray(part).resize((_BLUR_CELLS,) * 2, Image.Resampling.BOX)
                part[...] = np.asarray(cells.resize(part.shape[::-1], Image.Resampling.BICUBIC))

    def dot(self, rows: NDArray[np.int_], columns: NDArray[np.int_], colour: Colour) -> None:
        rows, columns = rows.clip(0, self.height - 1), columns.clip(0, self.width - 1)
        for (plane, step), shades in zip(self._planes, _shades(colour, self._is_yuv), strict=True):
            plane[rows // step, columns // step] = shades[0]

    def tint(self, left: int, top: int, cover: NDArray[np.uint8], colour: Colour) -> None:
        """`cover` says how much of each pixel the colour hides, from 0 to 255."""
        for (plane, step), shades in zip(self._planes, _shades(colour, self._is_yuv), strict=True):
            part = cover[-top % step :: step, -left % step :: step]
            under = plane[-(-top // step) :, -(-left // step) :][: part.shape[0], : part.shape[1]]
            under[...] = _mixed(under, shades[0], part[: under.shape[0], : under.shape[1]])

    def spray(
        self,
        rows: NDArray[np.int_],
        columns: NDArray[np.int_],
        cover: NDArray[np.uint8],
        colour: Colour,
    ) -> None:
        """As `tint`, for single pixels. One that is named twice gets the greater cover."""
        is_inside = (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)
        order = np.flatnonzero(is_inside)[cover[is_inside].argsort(kind="stable")]
        rows, columns, cover = rows[order], columns[order], cover[order]
        for (plane, step), shades in zip(self._planes, _shades(colour, self._is_yuv), strict=True):
            places = rows // step, columns // step
            plane[places] = _mixed(plane[places], shades[0], cover)

    def write(self, left: int, top: int, ink: NDArray[np.uint8], background: Colour) -> None:
        """`ink` says how much of each pixel the text covers."""
        ramps = _shades(background, self._is_yuv)
        for (plane, step), shades in zip(self._planes, ramps, strict=True):
            patch = shades.take(ink[::step, ::step])
            under = plane[top // step :, left // step :][: patch.shape[0], : patch.shape[1]]
            under[...] = patch[: under.shape[0], : under.shape[1]]


def _mixed(under: NDArray[np.uint8], shade: int, cover: NDArray[np.uint8]) -> NDArray[np.uint8]:
    share = cover.astype(np.uint16)
    return np.asarray((under * (255 - share) + shade * share + 127) // 255, np.uint8)


@lru_cache(1024)
def _shades(colour: Colour, is_yuv: bool) -> NDArray[np.uint8]:
    """[plane][256]: from a colour to whichever of black and white reads better on it."""
    ink = 0 if 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 140 else 255
    ramp = np.linspace((*colour, 1), (ink, ink, ink, 1), 256).T
    return np.ascontiguousarray((_TO_YUV @ ramp if is_yuv else ramp[:3]).round(), np.uint8)
