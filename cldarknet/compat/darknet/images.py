"""darknet.py's IMAGE: planes of floats from 0 to 1, which scripts may read and write."""

import ctypes
import math
import os
from typing import Any

import numpy as np

from cldarknet.base.arguments import check_count
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.compat.darknet.buffers import check_room
from cldarknet.graph.tensors import Floats
from cldarknet.kernels.detect.placement import letterboxed_size
from cldarknet.media.images.reader import read_image

Filename = bytes | StrPath
FloatPointer = ctypes.POINTER(ctypes.c_float)

_LUMA = np.array([77, 150, 29], np.float32) / 256  # as Darknet's decoder has it


class IMAGE(ctypes.Structure):
    _fields_ = (*((side, ctypes.c_int) for side in "whc"), ("data", FloatPointer))

    def __setattr__(self, name: str, value: Any) -> None:
        """A structure copies only the address, which would outlive the NumPy array behind it."""
        super().__setattr__(name, value)
        if name == "data":
            super().__setattr__("_pointer", value)


def make_image(w: int, h: int, c: int) -> IMAGE:
    sides = check_count("c", c), check_count("h", h), check_count("w", w)
    return _image_of(np.zeros(sides, np.float32))


def load_image(filename: Filename, w: int = 0, h: int = 0, channels: int = 3) -> IMAGE:
    """RGB, or grey with one channel. Without both sides, it keeps its own size."""
    if channels not in (0, 1, 3):
        raise CldarknetError(f"a picture has 1 or 3 channels, not {channels}.")
    planes = read_image(os.fsdecode(filename)).transpose(2, 0, 1).astype(np.float32)
    if channels == 1:
        planes = np.floor(np.tensordot(_LUMA, planes, 1))[None]
    planes /= 255
    return _image_of(resized(planes, w, h) if w and h else planes)


def copy_image_from_bytes(im: IMAGE, data: Any) -> None:
    """From interleaved 8-bit pixels: bytes, an array, or a pointer."""
    planes = planes_of(im)
    if isinstance(data, bytes | bytearray | memoryview | np.ndarray):
        content = data.tobytes() if isinstance(data, memoryview | np.ndarray) else data
    elif data:
        check_room(data, planes.size, _described(im))
        content = ctypes.string_at(data, planes.size)
    else:
        content = b""
    if len(content) != planes.size:
        raise CldarknetError(
            f"{_described(im)} takes {planes.size:,} bytes, not {len(content):,}. "
            "Resize the picture to it first."
        )
    pixels = np.frombuffer(content, np.uint8).reshape(im.h, im.w, im.c)
    np.divide(pixels.transpose(2, 0, 1), np.float32(255), out=planes)


def letterbox_image(im: IMAGE, w: int, h: int) -> IMAGE:
    return _image_of(letterboxed(planes_of(im), w, h))


def rgbgr_image(im: IMAGE) -> None:
    if len(planes := planes_of(im)) >= 3:
        planes[[0, 2]] = planes[[2, 0]]


def free_image(im: IMAGE) -> None:
    """Python frees it, once nothing refers to it."""


def planes_of(im: IMAGE) -> Floats:
    """The image's own memory."""
    if not (isinstance(im, IMAGE) and im.data and min(im.w, im.h, im.c) > 0):
        raise CldarknetError("an image must come from make_image or load_image, or be an IMAGE.")
    return floats_at(im.data, (im.c, im.h, im.w), _described(im))


def floats_at(pointer: Any, shape: tuple[int, ...], purpose: str) -> Floats:
    check_room(pointer, 4 * math.prod(shape), purpose)
    return np.ctypeslib.as_array(pointer, shape)


def pointer_to(values: Floats) -> Any:
    """It keeps the values alive, also as a field of a structure."""
    flat = np.ascontiguousarray(values, np.float32).ravel()
    pointer = FloatPointer()
    pointer.contents = ctypes.c_float.from_buffer(flat.data)
    return pointer


def resized(planes: Floats, width: int, height: int) -> Floats:
    """As cl/detect/resize.cl does for 8-bit pictures: bilinear, with the corners aligned."""
    for axis, count in ((2, check_count("w", width)), (1, check_count("h", height))):
        if (last := planes.shape[axis] - 1) + 1 == count:
            continue
        places = np.arange(count, dtype=np.float32) * np.float32(last / max(count - 1, 1))
        before = np.minimum(places.astype(int), last)
        share = (places - before).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        after = planes.take(np.minimum(before + 1, last), axis)
        planes = (1 - share) * planes.take(before, axis) + share * after
    return planes


def letterboxed(planes: Floats, width: int, height: int) -> Floats:
    room = check_count("w", width), check_count("h", height)
    columns, rows = letterboxed_size((planes.shape[2], planes.shape[1]), room)
    left, top = (width - columns) // 2, (height - rows) // 2
    canvas = np.full((len(planes), height, width), 0.5, np.float32)
    canvas[:, top : top + rows, left : left + columns] = resized(planes, columns, rows)
    return canvas


def _described(im: IMAGE) -> str:
    return f"an image of {im.w}x{im.h}x{im.c}"


def _image_of(planes: Floats) -> IMAGE:
    return IMAGE(*planes.shape[::-1], pointer_to(planes))
