"""The geometry of augmentation: where each photo goes, and where its labels then lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cldarknet.formats.labels import Boxes
from cldarknet.kernels.train.target import TRUTH

Array = NDArray[Any]

_IS_AFTER_CUT = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)  # of each quadrant, in x and y


def random_scale(generator: Generator, most: float, shape: tuple[int, ...] = ()) -> Array:
    """From 1 to `most` times, or as many times less."""
    factor = 1 + (most - 1) * generator.random(shape)
    return np.where(generator.random(shape) < 0.5, factor, 1 / factor)


@dataclass(frozen=True)
class Layout:
    """Arrays are [picture][place], with x and y last. Truths come with each picture's first."""

    generator: Generator
    is_used: Array
    sizes: Array  # of the photos
    is_mirrored: Array
    cut: Array  # [picture]: where a mosaic's quadrants meet, or else the canvas's far corner
    canvas: Array

    @property
    def is_mosaic(self) -> Array:
        return self.is_used[:, 3]

    def jittered_crop(self, jitter: float, zoom: float, letterbox: bool) -> tuple[Array, Array]:
        """A photo's point p lands at scale * p + shift on the canvas."""
        generator, sizes, canvas = self.generator, self.sizes, self.canvas
        # [before or after]: positive cuts into the photo, and negative goes beyond it.
        margins = jitter * generator.uniform(-1, 1, (2, *sizes.shape))
        low, high = ((1 - zoom) / 2, (1 - 1 / zoom) / 2) if zoom >= 1 else ((1 - 1 / zoom) / 2, 0)
        margins += generator.uniform(low, high, (2, *self.is_used.shape, 1))
        margins = np.trunc(margins * sizes)
        if letterbox:
            margins -= ((sizes / canvas).max(axis=-1, keepdims=True) * canvas - sizes) / 2
        extent = np.maximum(sizes - margins.sum(axis=0), sizes / 20)

        is_mosaic, is_mirrored = self.is_mosaic[:, None, None], self.is_mirrored
        goes_outside = is_mosaic & (generator.random((*self.is_used.shape, 1)) < 0.5)
        outer = np.where(is_mirrored ^ _IS_AFTER_CUT, 0, sizes - extent)
        before, scale = np.where(goes_outside, outer, margins[0]), canvas / extent
        shift = np.where(is_mirrored, canvas + before * scale, -before * scale)
        scale = np.where(is_mirrored, -scale, scale)

        # In a mosaic, each photo's corner that faces the cut is moved up to it, past any padding.
        first, last = np.sort((shift, shift + scale * sizes), axis=0)
        cut = self.cut[:, None]
        corner = np.where(_IS_AFTER_CUT, first.clip(0, cut), last.clip(cut, canvas))
        return scale, shift + np.where(is_mosaic, cut - corner, 0)

    def box_truths(
        self, boxes: Sequence[Boxes], span: Array, shift: Array, most: int
    ) -> tuple[Array, Array]:
        """Boxes are clipped to their own quadrant, so none is kept that another photo hides."""
        rows = np.concatenate(boxes)
        picture, place = np.repeat(np.nonzero(self.is_used), list(map(len, boxes)), axis=1)
        centres, halves = rows[:, 1:3], rows[:, 3:] / 2
        corners = np.array((centres - halves, centres + halves)).clip(0, 1)
        corners = np.sort(corners * span[picture, place] + shift[picture, place], axis=0)
        canvas, cut = self.canvas, self.cut[picture]
        is_after = _IS_AFTER_CUT[place] & self.is_mosaic[picture, None]
        low, high = corners.clip(np.where(is_after, cut, 0), np.where(is_after, canvas, cut))

        kept = self.generator.permutation(np.flatnonzero((high - low >= 1).all(axis=1)))
        kept = kept[np.argsort(picture[kept], kind="stable")]
        rank = np.arange(len(kept)) - np.searchsorted(picture[kept], picture[kept])
        kept = kept[rank < most]
        truths = np.zeros(len(kept), TRUTH)
        truths["xywh"] = np.hstack(((low + high) / 2 / canvas, (high - low) / canvas))[kept]
        truths["class_id"] = rows[kept, 0]
        return np.searchsorted(picture[kept], range(len(self.cut) + 1)), truths

    def turned_crop(
        self, aspect: float, degrees: float, crops: Sequence[float]
    ) -> tuple[Array, Array]:
        """The canvas's point c shows the photo's linear @ c + origin."""
        generator, sizes, canvas = self.generator, self.sizes, self.canvas
        places = sizes.shape[:2]
        stretch = np.stack((random_scale(generator, aspect, places), np.ones(places)), axis=-1)
        short_side = generator.uniform(min(crops), max(crops), (*places, 1))
        scale = stretch * short_side / (sizes * stretch).min(axis=-1, keepdims=True)
        angle = np.radians(degrees) * generator.uniform(-1, 1, places)
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.stack((cos, -sin, sin, cos), axis=-1).reshape(*places, 2, 2)
        linear = turn / scale[..., None] * np.where(self.is_mirrored, -1, 1)[..., None, :]
        room = np.maximum(sizes - canvas / scale, 0)
        centre = (sizes + room * generator.uniform(-1, 1, sizes.shape)) / 2
        return linear, centre - linear @ (canvas / 2)

    def class_truths(self, labels: Sequence[Boxes], samples: Array) -> tuple[Array, Array]:
        """A truth for each photo, whose area is that photo's share of the picture."""
        canvas, cut, patch = self.canvas, self.cut[:, None], samples["patch"]
        extents = np.where(_IS_AFTER_CUT, canvas - cut, cut) / canvas
        extents[~self.is_mosaic, 1] = ((patch[:, 1] - patch[:, 0]) / canvas)[~self.is_mosaic]
        extents[samples["is_mixup"] != 0, 1] = 0.5, 1
        truths = np.zeros(len(labels), TRUTH)
        truths["xywh"][:, 2:] = extents[self.is_used]
        truths["class_id"] = [rows[0, 0] for rows in labels]
        return np.cumsum([0, *self.is_used.sum(axis=1)]), truths
