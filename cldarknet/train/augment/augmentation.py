"""Darknet's augmentation as random numbers: where each photo goes, and where its boxes then lie.

A mini-batch has four places for photos in each picture, of which mosaic uses all, and mixup and
cutmix two. Arrays here are [picture][place], with x and y last. The device does the pixels.

A resumed run draws its numbers again from the seed, so the order of the draws must never change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cldarknet.formats.darknet.cfg import Section
from cldarknet.formats.labels import Boxes
from cldarknet.kernels.train.augment import SAMPLE
from cldarknet.kernels.train.target import TRUTH
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.ranges import check_ranges

Array = NDArray[Any]

_FACTOR = 0.001, 1000  # 1 changes nothing
_IS_AFTER_CUT = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)  # of each quadrant, in x and y
_MIXUP, _CUTMIX, _MOSAIC, _CUTMIX_OR_MOSAIC = 1, 2, 3, 4  # as `mixup` numbers them
_BACKGROUND_BLUR, _CLASSIFIER_BLUR = 17, 15  # the sizes that blur=1 stands for
_MOST_NOISE = 127


@dataclass(frozen=True)
class Choice:
    """Which photos a mini-batch shows."""

    photos: Array
    is_used: Array

    @property
    def is_mosaic(self) -> Array:
        return self.is_used[:, 3]


def random_scale(generator: Generator, most: float, shape: tuple[int, ...] = ()) -> Array:
    """From 1 to `most` times, or as many times less."""
    factor = 1 + (most - 1) * generator.random(shape)
    return np.where(generator.random(shape) < 0.5, factor, 1 / factor)


def _read_mixing(net: Section, is_classifier: bool) -> int:
    """`mosaic` and `cutmix` override `mixup`."""
    check_ranges(net, {"mixup": (0, _CUTMIX_OR_MOSAIC)})
    mixing, key = net.integer("mixup", 0), "mixup"
    if net.flag("cutmix"):
        mixing, key = _CUTMIX_OR_MOSAIC if net.flag("mosaic") else _CUTMIX, "cutmix"
    elif net.flag("mosaic"):
        mixing = _MOSAIC
    if not is_classifier and mixing == _CUTMIX:
        raise net.error("cutmix is only for classifiers. Use mosaic=1 for a detector.", key)
    if not is_classifier and mixing == _CUTMIX_OR_MOSAIC:
        net.warn("as in Darknet, a detector gets mosaic in the place of cutmix.", key)
        return _MOSAIC
    return mixing


class Augmentation:
    def __init__(self, architecture: Architecture) -> None:
        net, self._shape = architecture.net, architecture.input
        self._is_classifier = not architecture.heads
        head = net if self._is_classifier else architecture.heads[-1].section
        self._jitter, self._resize = head.real("jitter", 0.2), head.real("resize", 1)
        self._most_boxes, self._letterbox = head.integer("max", 200, 1), architecture.letterbox
        self._growth = 1.4 if head.real("random", 0) == 1 else head.real("random", 0)
        self._size_step = net.integer("resize_step", 32, 1)
        self._flip, self._hue = net.integer("flip", 1) != 0, net.real("hue", 0)
        self._saturation, self._exposure = net.real("saturation", 1), net.real("exposure", 1)
        self._mixing = _read_mixing(net, self._is_classifier)
        self._blur = net.integer("blur", 0, 0)
        self._noise = min(net.integer("gaussian_noise", 0, 0), _MOST_NOISE) / 255
        self._angle, self._aspect = net.real("angle", 0), net.real("aspect", 1)
        width = self._shape.width
        self._crops = (
            width * net.real("min_ratio", 0) or net.real("min_crop", width),
            width * net.real("max_ratio", 0) or net.real("max_crop", 2 * width),
        )
        if not 0 <= self._jitter < 0.5:
            raise head.error("jitter is from 0 to below 0.5.", "jitter")
        check_ranges(net, dict.fromkeys(("saturation", "exposure", "aspect"), _FACTOR))
        check_ranges(head, {"resize": _FACTOR} | ({"random": _FACTOR} if self._growth else {}))
        if self._is_classifier:
            check_ranges(net, dict.fromkeys(("min_crop", "max_crop"), (1, math.inf)))
            check_ranges(net, dict.fromkeys(("min_ratio", "max_ratio"), _FACTOR))

    @property
    def degrades(self) -> bool:
        """Whether any picture may get blur or noise."""
        return bool(self._blur or self._noise)

    @property
    def largest_size(self) -> tuple[int, int]:
        return self._scaled(max(self._growth, 1 / self._growth) if self._growth else None)

    def size_at(self, step: int, steps: int, seed: int) -> tuple[int, int]:
        """With `random`, a new size every ten steps; the largest for the first ten and last 100."""
        if not self._growth or step <= 10 or step > steps - 100:
            return self.largest_size
        generator = np.random.default_rng([seed, (step - 1) // 10])
        return self._scaled(float(random_scale(generator, self._growth)))

    def _scaled(self, factor: float | None) -> tuple[int, int]:
        own, unit = (self._shape.width, self._shape.height), self._size_step
        if factor is None:
            return own
        width, height = (int(factor * side / unit + 1.5) * unit for side in own)
        return own if factor < 1 and (width > own[0] or height > own[1]) else (width, height)

    def choose(self, generator: Generator, pictures: int, photos: int) -> Choice:
        """With replacement, as Darknet draws them: there are no epochs."""
        most: Array | int = 4 if self._mixing == _MOSAIC else 2 if self._mixing else 1
        if self._mixing == _CUTMIX_OR_MOSAIC:
            most = generator.choice((2, 4), pictures)
        counts = np.where(generator.random(pictures) < 0.5, most, 1)
        return Choice(
            generator.integers(photos, size=(pictures, 4)), np.arange(4) < counts[:, None]
        )

    def arrange(
        self,
        generator: Generator,
        choice: Choice,
        sizes: Array,
        boxes: Sequence[Boxes],
        size: tuple[int, int],
    ) -> tuple[Array, Array, Array]:
        """Return the SAMPLEs, each picture's first truth, and the TRUTHs.

        `sizes` are the chosen photos', and `boxes` those of the used ones, in order.
        """
        canvas, places = np.array(size), choice.photos.shape
        samples = np.zeros(len(sizes), SAMPLE)
        cut = (generator.uniform(0.2, 0.8, (len(sizes), 2)) * canvas).astype(int)
        samples["cut"] = cut = np.where(choice.is_mosaic[:, None], cut, canvas)
        samples["is_mixup"] = choice.is_used[:, 1] & (self._mixing == _MIXUP)
        colour = samples["photos"]["colour"]
        colour[..., 0] = self._hue * generator.uniform(-1, 1, places)
        colour[..., 1] = random_scale(generator, self._saturation, places)
        colour[..., 2] = random_scale(generator, self._exposure, places)
        is_mirrored = (generator.random((*places, 1)) < 0.5) & [self._flip, False]

        if self._is_classifier:
            linear, origin = self._turned_crop(generator, sizes, canvas, is_mirrored)
            is_cutmix = choice.is_used[:, 1] & ~choice.is_mosaic & (self._mixing != _MIXUP)
            samples["patch"][is_cutmix] = _patches(generator, is_cutmix.sum(), canvas)
            starts, truths = _class_truths(choice, samples, boxes, canvas)
        else:
            scale, shift = self._crop(generator, choice, sizes, canvas, is_mirrored, cut)
            starts, truths = self._truths(
                generator, choice, boxes, scale * sizes, shift, canvas, cut
            )
            linear, origin = np.eye(2) / scale[..., None], -shift / scale
        # So far a pixel spans from its number to the next. The kernel counts pixels' centres.
        offset = origin + linear.sum(axis=-1) / 2 - 0.5
        samples["photos"]["to_photo"] = np.concatenate((linear, offset[..., None]), axis=-1)
        samples["photos"]["size"] = sizes
        if self.degrades:
            self._degrade(generator, samples, starts, truths, canvas)
        return samples, starts.astype(np.int32), truths

    def _degrade(
        self, generator: Generator, samples: Array, starts: Array, truths: Array, canvas: Array
    ) -> None:
        """Fill in the samples' blur and noise."""
        count = len(samples)
        samples["noise"] = generator.choice((0, self._noise), count)
        samples["noise_seed"] = generator.integers(2**32, size=count)
        if self._is_classifier:
            size = _CLASSIFIER_BLUR if self._blur == 1 else self._blur
            sizes = generator.choice((0, 0, 0, size), count)
        else:
            # None, the background, or all of it by at most an eighth of the smallest box's side.
            sizes = generator.choice((0, min(self._blur, 1), self._blur), count)
            sides = np.split((truths["xywh"][:, 2:] * canvas).round(3), starts[1:-1])
            most = [own.min() // 8 if own.size else 0 for own in sides]
            sizes = np.where(sizes > 1, np.minimum(sizes, most), sizes)
            samples["sharp"][sizes == 1] = np.column_stack((starts[:-1], starts[1:]))[sizes == 1]
            sizes[sizes == 1] = _BACKGROUND_BLUR
        samples["blur_radius"] = np.minimum(sizes // 2, canvas.min() - 1)

    def _crop(
        self,
        generator: Generator,
        choice: Choice,
        sizes: Array,
        canvas: Array,
        is_mirrored: Array,
        cut: Array,
    ) -> tuple[Array, Array]:
        """A photo's point p lands at scale * p + shift on the canvas."""
        # [before or after]: positive cuts into the photo, and negative goes beyond it.
        margins = self._jitter * generator.uniform(-1, 1, (2, *sizes.shape))
        zoom = self._resize
        low, high = ((1 - zoom) / 2, (1 - 1 / zoom) / 2) if zoom >= 1 else ((1 - 1 / zoom) / 2, 0)
        margins += generator.uniform(low, high, (2, *choice.photos.shape, 1))
        margins = np.trunc(margins * sizes)
        if self._letterbox:
            margins -= ((sizes / canvas).max(axis=-1, keepdims=True) * canvas - sizes) / 2
        extent = np.maximum(sizes - margins.sum(axis=0), sizes / 20)

        is_mosaic = choice.is_mosaic[:, None, None]
        goes_outside = is_mosaic & (generator.random((*choice.photos.shape, 1)) < 0.5)
        outer = np.where(is_mirrored ^ _IS_AFTER_CUT, 0, sizes - extent)
        before, scale = np.where(goes_outside, outer, margins[0]), canvas / extent
        shift = np.where(is_mirrored, canvas + before * scale, -before * scale)
        scale = np.where(is_mirrored, -scale, scale)

        # In a mosaic, each photo's corner that faces the cut is moved up to it, past any padding.
        first, last = np.sort((shift, shift + scale * sizes), axis=0)
        cut = cut[:, None]
        corner = np.where(_IS_AFTER_CUT, first.clip(0, cut), last.clip(cut, canvas))
        return scale, shift + is_mosaic * (cut - corner)

    def _truths(
        self,
        generator: Generator,
        choice: Choice,
        boxes: Sequence[Boxes],
        span: Array,
        shift: Array,
        canvas: Array,
        cut: Array,
    ) -> tuple[Array, Array]:
        """Boxes are clipped to their own quadrant, so none is kept that another photo hides."""
        rows = np.concatenate(boxes)
        picture, place = np.repeat(np.nonzero(choice.is_used), list(map(len, boxes)), axis=1)
        corners = np.array((rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2)).clip(
            0, 1
        )
        corners = np.sort(corners * span[picture, place] + shift[picture, place], axis=0)
        is_after = _IS_AFTER_CUT[place] & choice.is_mosaic[picture, None]
        low, high = corners.clip(is_after * cut[picture], np.where(is_after, canvas, cut[picture]))

        kept = generator.permutation(np.flatnonzero((high - low >= 1).all(axis=1)))
        kept = kept[np.argsort(picture[kept], kind="stable")]
        rank = np.arange(len(kept)) - np.searchsorted(picture[kept], picture[kept])
        kept = kept[rank < self._most_boxes]
        truths = np.zeros(len(kept), TRUTH)
        truths["xywh"] = np.hstack(((low + high) / 2 / canvas, (high - low) / canvas))[kept]
        truths["class_id"] = rows[kept, 0]
        return np.searchsorted(picture[kept], range(len(cut) + 1)), truths

    def _turned_crop(
        self, generator: Generator, sizes: Array, canvas: Array, is_mirrored: Array
    ) -> tuple[Array, Array]:
        """The canvas's point c shows the photo's linear @ c + origin."""
        places = sizes.shape[:2]
        stretch = np.stack(
            (random_scale(generator, self._aspect, places), np.ones(places)), axis=-1
        )
        least, most = sorted(self._crops)
        short_side = generator.uniform(least, most, (*places, 1))
        scale = stretch * short_side / (sizes * stretch).min(axis=-1, keepdims=True)
        angle = np.radians(self._angle) * generator.uniform(-1, 1, places)
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.stack((cos, -sin, sin, cos), axis=-1).reshape(*places, 2, 2)
        linear = turn / scale[..., None] * np.where(is_mirrored, -1, 1)[..., None, :]
        room = np.maximum(sizes - canvas / scale, 0)
        centre = (sizes + room * generator.uniform(-1, 1, sizes.shape)) / 2
        return linear, centre - linear @ (canvas / 2)


def _patches(generator: Generator, count: int, canvas: Array) -> Array:
    """Cutmix's rectangles, each by two corners."""
    extent = (generator.uniform(0.3, 0.8, (count, 2)) * canvas).astype(int)
    corner = generator.integers(canvas - extent)
    return np.stack((corner, corner + extent), axis=1)


def _class_truths(
    choice: Choice, samples: Array, labels: Sequence[Boxes], canvas: Array
) -> tuple[Array, Array]:
    """A truth for each photo, whose area is that photo's share of the picture."""
    cut, patch = samples["cut"][:, None], samples["patch"]
    extents = np.where(_IS_AFTER_CUT, canvas - cut, cut) / canvas
    extents[~choice.is_mosaic, 1] = ((patch[:, 1] - patch[:, 0]) / canvas)[~choice.is_mosaic]
    extents[samples["is_mixup"] != 0, 1] = 0.5, 1
    truths = np.zeros(len(labels), TRUTH)
    truths["xywh"][:, 2:] = extents[choice.is_used]
    truths["class_id"] = [rows[0, 0] for rows in labels]
    return np.cumsum([0, *choice.is_used.sum(axis=1)]), truths
