"""Darknet's augmentation as random numbers: the cfg's options, and what is drawn from them.

A mini-batch has four places for photos in each picture, of which mosaic uses all, and mixup and
cutmix two. Arrays here are [picture][place], with x and y last. The device does the pixels.

A resumed run draws its numbers again from the seed, so the order of the draws must never change.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from cldarknet.formats.darknet.cfg import Section
from cldarknet.formats.labels import Boxes
from cldarknet.kernels.train.augment import SAMPLE
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.layer import check_ranges
from cldarknet.train.augment.layout import Array, Layout, random_scale

_FACTOR = 0.001, 1000  # 1 changes nothing
_MIXUP, _CUTMIX, _MOSAIC, _CUTMIX_OR_MOSAIC = 1, 2, 3, 4  # as `mixup` numbers them
_BACKGROUND_BLUR, _CLASSIFIER_BLUR = 17, 15  # the sizes that blur=1 stands for
_MOST_NOISE = 127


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
    def adds_blur_or_noise(self) -> bool:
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

    def choose(self, generator: Generator, pictures: int, photos: int) -> tuple[Array, Array]:
        """Each place's photo, and whether it is used. As in Darknet, there are no epochs."""
        most: Array | int = 4 if self._mixing == _MOSAIC else 2 if self._mixing else 1
        if self._mixing == _CUTMIX_OR_MOSAIC:
            most = generator.choice((2, 4), pictures)
        counts = np.where(generator.random(pictures) < 0.5, most, 1)
        return generator.integers(photos, size=(pictures, 4)), np.arange(4) < counts[:, None]

    def arrange(
        self,
        generator: Generator,
        is_used: Array,
        sizes: Array,
        boxes: Sequence[Boxes],
        size: tuple[int, int],
    ) -> tuple[Array, Array, Array]:
        """Return the SAMPLEs, each picture's first truth, and the TRUTHs.

        `sizes` are the chosen photos', and `boxes` those of the used ones, in order.
        """
        canvas, places, is_mosaic = np.array(size), is_used.shape, is_used[:, 3]
        samples = np.zeros(len(sizes), SAMPLE)
        cut = (generator.uniform(0.2, 0.8, (len(sizes), 2)) * canvas).astype(int)
        samples["cut"] = cut = np.where(is_mosaic[:, None], cut, canvas)
        samples["is_mixup"] = is_used[:, 1] & (self._mixing == _MIXUP)
        colour = samples["photos"]["colour"]
        colour[..., 0] = self._hue * generator.uniform(-1, 1, places)
        colour[..., 1] = random_scale(generator, self._saturation, places)
        colour[..., 2] = random_scale(generator, self._exposure, places)
        is_mirrored = (generator.random((*places, 1)) < 0.5) & [self._flip, False]
        layout = Layout(generator, is_used, sizes, is_mirrored, cut=cut, canvas=canvas)

        if self._is_classifier:
            linear, origin = layout.turned_crop(self._aspect, self._angle, self._crops)
            is_cutmix = is_used[:, 1] & ~is_mosaic & (self._mixing != _MIXUP)
            samples["patch"][is_cutmix] = _patches(generator, is_cutmix.sum(), canvas)
            starts, truths = layout.class_truths(boxes, samples)
        else:
            scale, shift = layout.jittered_crop(self._jitter, self._resize, self._letterbox)
            starts, truths = layout.box_truths(boxes, scale * sizes, shift, self._most_boxes)
            linear, origin = np.eye(2) / scale[..., None], -shift / scale
        # So far a pixel spans from its number to the next. The kernel counts pixels' centres.
        offset = origin + linear.sum(axis=-1) / 2 - 0.5
        samples["photos"]["to_photo"] = np.concatenate((linear, offset[..., None]), axis=-1)
        samples["photos"]["size"] = sizes
        if self.adds_blur_or_noise:
            self._draw_blur_and_noise(generator, samples, starts, truths, canvas)
        return samples, starts.astype(np.int32), truths

    def _draw_blur_and_noise(
        self, generator: Generator, samples: Array, starts: Array, truths: Array, canvas: Array
    ) -> None:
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


def _patches(generator: Generator, count: int, canvas: Array) -> Array:
    """Cutmix's rectangles, each by two corners."""
    extent = (generator.uniform(0.3, 0.8, (count, 2)) * canvas).astype(int)
    corner = generator.integers(canvas - extent)
    return np.stack((corner, corner + extent), axis=1)
