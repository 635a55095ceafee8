"""Sending 8-bit pictures to the device, where they are resized into the network's input."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cldarknet.graph.model import Preprocess
from cldarknet.graph.tensors import ALIGNMENT, Shape, divide_up
from cldarknet.kernels.detect.copying import copy_all
from cldarknet.kernels.target import Target, View
from cldarknet.media.images.reader import Picture
from cldarknet.runtime.queue import Buffer, Launch
from cldarknet.runtime.transfers import Upload

_SPARE_BYTE = 1  # the last pixel, too, is loaded as four bytes
_PICTURE = struct.Struct("I7i8f")  # Picture in cl/common/pictures.cl


@dataclass(frozen=True)
class Settings:
    preprocess: Preprocess
    score_threshold: float = 0.0
    overlap_threshold: float = 0.0


def stage_pictures(
    upload: Upload, pictures: Sequence[Picture], shape: Shape, settings: Settings
) -> None:
    """Lay out the pixels, and the records that describe them, for one copy.

    What exceeds the largest buffer is shrunk first. Boxes are fractions, so they stay right.
    """
    start = _PICTURE.size * len(pictures)
    room = max(upload.largest - start - _SPARE_BYTE, 3 * len(pictures))
    while (size := sum(picture.pixels.size for picture in pictures)) > room:
        pictures = [_shrunk(picture, math.ceil(math.sqrt(size / room))) for picture in pictures]
    staged = upload.stage(start + size + _SPARE_BYTE)
    copies = []
    for index, picture in enumerate(pictures):
        pixels, record = picture.pixels, _record(start, picture, shape, settings)
        _PICTURE.pack_into(staged.data, index * _PICTURE.size, *record)
        copies.append((staged[start : start + pixels.size].reshape(pixels.shape), pixels))
        start += pixels.size
    copy_all(copies)


def stage_threshold(upload: Upload, overlap_threshold: float) -> None:
    """Lay out one record with no picture, for NMS alone."""
    _PICTURE.pack_into(upload.stage(_PICTURE.size).data, 0, *[0] * 15, overlap_threshold)


def resize_launch(pictures: Buffer, y: View, target: Target) -> Launch:
    whole_rows = target.profile.is_serial
    program = y.program("detect/resize.cl", WIDTH=ALIGNMENT, WHOLE_ROWS=whole_rows)
    items = y.pixels // y.shape.width if whole_rows else y.pixels
    group = target.group(target.profile.group, items)
    return Launch(program, "resize", (items,), group, (*y.arguments, pictures))


def letterboxed_size(picture: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    (width, height), (most_width, most_height) = picture, room
    if most_width * height < most_height * width:
        return most_width, max(height * most_width // width, 1)
    return max(width * most_height // height, 1), most_height


def _shrunk(picture: Picture, factor: int) -> Picture:
    height, width = (max(side // factor, 1) for side in picture.pixels.shape[:2])
    smaller = Image.fromarray(picture.pixels).resize((width, height), Image.Resampling.BOX)
    return Picture(np.asarray(smaller), picture.is_bgr)


def _fitted_size(width: int, height: int, shape: Shape, settings: Settings) -> tuple[int, int]:
    if settings.preprocess.fit == "crop":
        # Darknet makes the short side the input's width. A tall input may need more.
        short = min(width, height)
        side = max(shape.width, divide_up(shape.height * short, height))
        return width * side // short, height * side // short
    if settings.preprocess.fit == "stretch":
        return shape.width, shape.height
    return letterboxed_size((width, height), (shape.width, shape.height))


def _record(start: int, picture: Picture, shape: Shape, settings: Settings) -> tuple[float, ...]:
    height, width, _ = picture.pixels.shape
    fitted_width, fitted_height = _fitted_size(width, height, shape, settings)
    spare_width, spare_height = shape.width - fitted_width, shape.height - fitted_height
    return (
        *(start, width, height, picture.is_bgr),
        *(int(spare_width / 2), int(spare_height / 2), fitted_width, fitted_height),
        *((width - 1) / max(fitted_width - 1, 1), (height - 1) / max(fitted_height - 1, 1)),
        # Darknet pastes the picture at a whole pixel, but moves boxes back by the true half.
        *(spare_width / 2 / shape.width, spare_height / 2 / shape.height),
        *(shape.width / fitted_width, shape.height / fitted_height),
        *(settings.score_threshold, settings.overlap_threshold),
    )
