"""Sending 8-bit pictures to the device, where they are resized into the network's input."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from PIL import Image

from cldarknet.graph.model import Preprocess
from cldarknet.graph.tensors import ALIGNMENT, Shape
from cldarknet.kernels.detect.copying import copy_all
from cldarknet.kernels.detect.placement import centre_square, place_picture
from cldarknet.kernels.target import Target, View
from cldarknet.media.images.reader import Picture
from cldarknet.media.planes import PlanarPicture
from cldarknet.runtime.queue import Buffer, Launch
from cldarknet.runtime.transfers import Upload

# `ahead` is beside the device's work on earlier batches, and the others are in the queue's order.
# With `awaited`, the caller leaves the pixels alone until it has their results.
When = Literal["queued", "ahead", "awaited"]

_SPARE_BYTE = 1  # the last pixel, too, is loaded as four bytes
_PICTURE = struct.Struct("I13i8fif")  # Picture in cl/common/pictures.cl
_START = struct.Struct("I")
# Its ColourMatrix, as FFmpeg rounds it, by whether the planes are BT.709 and full range.
_MATRICES = {
    (False, False): (16, 9539, 13075, -3209, -6660, 16525),
    (False, True): (0, 8192, 11485, -2819, -5850, 14516),
    (True, False): (16, 9539, 14686, -1747, -4366, 17305),
    (True, True): (0, 8192, 12901, -1534, -3835, 15201),
}


@dataclass(frozen=True)
class Settings:
    preprocess: Preprocess
    score_threshold: float = 0.0
    overlap_threshold: float = 0.0
    across_classes: bool = False  # these three are Postprocess's
    margin: int = 0
    most_boxes: int | None = None
    classes: tuple[int, ...] | None = None  # those that are wanted, which alone count as boxes

    @property
    def cuts_on_host(self) -> bool:
        return (self.preprocess.fit, self.preprocess.placement) == ("crop", "yolov5")


def send_pictures(
    upload: Upload, pictures: Sequence[Picture], shape: Shape, settings: Settings, when: When
) -> None:
    """Upload the records that describe them, and then their pixels.

    What exceeds the largest buffer is shrunk first. Boxes are fractions, so they stay right.
    """
    if settings.cuts_on_host:
        pictures = [Picture(centre_square(one.pixels), one.is_bgr) for one in pictures]
    start = _PICTURE.size * len(pictures)
    room = max(upload.largest - start - _SPARE_BYTE, 3 * len(pictures))
    while (size := sum(picture.nbytes for picture in pictures)) > room:
        pictures = [_shrunk(picture, math.ceil(math.sqrt(size / room))) for picture in pictures]
    places, records = [], list[bytes]()
    for picture in pictures:
        description = _description(picture.size, picture.is_bgr, _matrix(picture), shape, settings)
        records += _START.pack(start), description
        for part in picture.parts:
            places.append((start, part))
            start += part.size
    head, ahead = b"".join(records), when == "ahead"
    if when == "awaited" and len(places) == 1 and upload.is_quicker_direct(places[0][1]):
        upload.send_directly(head, places[0][1], _SPARE_BYTE)
        return
    staged = upload.stage(start + _SPARE_BYTE)
    staged.data[: len(head)] = head
    copies = [(np.ndarray(part.shape, np.uint8, staged, at), part) for at, part in places]
    copy_all(copies, size, lambda done: upload.send_up_to(len(head) + done, ahead))
    upload.send(ahead)


def stage_thresholds(upload: Upload, size: tuple[int, int], settings: Settings) -> None:
    """Lay out one record with no pixels, for NMS alone."""
    _PICTURE.pack_into(
        upload.stage(_PICTURE.size).data, 0, 0, *size, *[0] * 17, *_thresholds(settings)
    )


def resize_launch(pictures: Buffer, y: View, preprocess: Preprocess, target: Target) -> Launch:
    whole_rows = target.profile.is_serial
    items = y.pixels // y.shape.width if whole_rows else y.pixels
    group, arguments = target.group(target.profile.group, items), (*y.arguments, pictures)
    if preprocess.interpolation == "darknet":
        program = y.program("detect/resize.cl", WIDTH=ALIGNMENT, WHOLE_ROWS=whole_rows)
        return Launch(program, "resize", (items,), group, arguments)
    program = y.program(
        "detect/resize_bytes.cl",
        WIDTH=ALIGNMENT,
        WHOLE_ROWS=whole_rows,
        ANTIALIASED=preprocess.interpolation == "pillow",
    )
    colours = float(preprocess.fill), float(preprocess.scale), preprocess.is_bgr
    return Launch(program, "resize_bytes", (items,), group, (*arguments, *colours))


def _shrunk(picture: Picture, factor: int) -> Picture:
    width, height = (max(side // factor, 1) for side in picture.size)
    smaller = Image.fromarray(picture.pixels).resize((width, height), Image.Resampling.BOX)
    return Picture(np.asarray(smaller), picture.is_bgr)


@lru_cache(64)
def _description(
    size: tuple[int, int], is_bgr: bool, matrix: tuple[int, ...], shape: Shape, settings: Settings
) -> bytes:
    """A picture's record after its start."""
    (width, height), at = size, place_picture(size, shape, settings.preprocess)
    step = width / at.width, height / at.height
    if settings.preprocess.interpolation == "darknet":  # which aligns the corner pixels' centres
        step = (width - 1) / max(at.width - 1, 1), (height - 1) / max(at.height - 1, 1)
    left, top, across, down = at.frame
    return _PICTURE.pack(
        *(0, width, height, is_bgr, *matrix),
        *(at.left, at.top, at.width, at.height, *step),
        *(left / shape.width, top / shape.height, shape.width / across, shape.height / down),
        *_thresholds(settings),
    )[_START.size :]


def _matrix(picture: Picture) -> tuple[int, ...]:
    if isinstance(picture, PlanarPicture):
        return _MATRICES[picture.planes.is_bt709, picture.planes.is_full_range]
    return (0,) * 6


def _thresholds(settings: Settings) -> tuple[float, ...]:
    nms = settings.overlap_threshold, settings.across_classes, settings.margin
    return settings.score_threshold, *nms
