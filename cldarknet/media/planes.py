"""A video's frame as its decoder gives it, which is half the bytes of RGB."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cldarknet.media.images.reader import Picture, Pixels


class Planes(NamedTuple):
    """Upright 8-bit 4:2:0 with even sides. Rows may have gaps between them."""

    y: NDArray[np.uint8]  # [height][width]
    u: NDArray[np.uint8]  # [height / 2][width / 2], as is v
    v: NDArray[np.uint8]
    is_bt709: bool  # or else BT.601
    is_full_range: bool


class PlanarPicture(Picture):
    """The device converts its colours. The host does so only if its `pixels` are asked for."""

    is_bgr = False

    def __init__(self, planes: Planes, to_rgb: Callable[[], Pixels]) -> None:
        self.planes, self.size = planes, (planes.y.shape[1], planes.y.shape[0])
        self.parts = planes.y, planes.u, planes.v
        self.is_used = False  # its `pixels` have been asked for
        self._to_rgb = to_rgb
        self._rgb: Pixels | None = None

    @property
    def pixels(self) -> Pixels:
        self.is_used = True
        return self.convert()

    def convert(self) -> Pixels:
        if self._rgb is None:  # before Python 3.12, cached_property would convert one at a time
            self._rgb = self._to_rgb()
        return self._rgb

    def __reduce__(self) -> tuple[type[Picture], tuple[Pixels]]:
        """PyAV's frames cannot be pickled."""
        return Picture, (self.pixels,)
