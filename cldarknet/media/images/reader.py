"""From whatever a user calls a picture to upright 8-bit pixels."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from cldarknet.base.addresses import is_address, without_secrets
from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.base.limits import MOST_PIXELS
from cldarknet.media.images import pages, samples
from cldarknet.media.images.alpha import flattened, flattened_samples, on_white_unless_padded
from cldarknet.media.images.opening import FOR_SEVERAL, check_size, open_image, seekable, too_large

if TYPE_CHECKING:
    from cldarknet.media.images.origin import Origin

Pixels = NDArray[np.uint8]  # [height][width][3]
Bytes = bytes | bytearray | memoryview
Encoded = StrPath | Bytes | BinaryIO  # a picture's file, or what is in it
AnyImage = Encoded | Image.Image | NDArray[np.uint8]

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .pnm .tga .jp2 .avif "
    ".heic .heif".split()
)
_TURNS: dict[object, Image.Transpose] = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_END = b"\xff\xd9"


class Picture:
    """Pixels as a predictor takes them."""

    origin: "Origin | None" = None

    def __init__(self, pixels: Pixels, is_bgr: bool = False) -> None:
        self._pixels, self.is_bgr = pixels, is_bgr
        self.size: tuple[int, int] = pixels.shape[1], pixels.shape[0]
        self.parts: tuple[NDArray[np.uint8], ...] = (pixels,)  # what a device is sent

    @property
    def pixels(self) -> Pixels:
        return self._pixels

    @property
    def nbytes(self) -> int:
        return sum(part.size for part in self.parts)


def as_pixels(image: AnyImage) -> Pixels:
    if isinstance(image, np.ndarray):
        pixels = _three_channels(image)
        check_size(pixels.shape[0] * pixels.shape[1], MOST_PIXELS, "the picture")
    elif isinstance(image, Image.Image):
        pixels = _decode(image, "the picture", samples.DeepColour(image), MOST_PIXELS)
    elif isinstance(image, str | os.PathLike | Bytes) or hasattr(image, "read"):
        pixels = read_image(image)
    else:
        kinds = "a path, bytes, an open file, a PIL image or a uint8 array"
        raise CldarknetError(f"a picture is {kinds}, not {type(image).__name__}.")
    if not pixels.size:
        raise CldarknetError("the picture has no pixels.")
    return pixels


def read_image(image: Encoded, most_pixels: int = MOST_PIXELS, name: str | None = None) -> Pixels:
    """The one picture in a file or in bytes, which need not be trusted.

    One of more than `most_pixels` is refused before it is decoded. Errors call it `name`.
    """
    with open_picture(image, most_pixels, name) as file:
        if (count := len(file.pages)) > 1:
            raise CldarknetError(
                f"{file.name} has {count:,} {file.unit}s, and all after the first would not be "
                f"looked at. {FOR_SEVERAL}"
            )
        return file.read(0)


def read_header(path: StrPath) -> tuple[tuple[int, int], Image.Transpose | None]:
    """Without decoding it: a picture's upright size, and the turn that makes it upright."""
    with file_errors("read", path), Path(path).open("rb") as file:
        image = open_image(file, str(path), MOST_PIXELS)
        # Pillow would decode a PNG to look for EXIF after its pixels, and turns a TIFF by itself.
        has_turn = image.format != "TIFF" and (image.format != "PNG" or "exif" in image.info)
        turn = _TURNS.get(_tag(image, ExifTags.Base.Orientation)) if has_turn else None
    is_sideways = turn in (_TURNS[5], _TURNS[6], _TURNS[7], _TURNS[8])
    return (image.height, image.width) if is_sideways else image.size, turn


class PictureFile:
    """An open file of one picture or several. It is decoded by content, whatever its suffix."""

    def __init__(self, file: BinaryIO, name: str, most_pixels: int) -> None:
        self._file, self.name, self._most_pixels = file, name, most_pixels
        self.image = open_image(file, name, most_pixels)
        self.pages = pages.page_numbers(self.image, name)
        if self.image.format in ("TIFF", "GIF") and self.image.tell():  # left at a damaged page
            self.image = open_image(file, name, most_pixels)
        self.is_animation = self.image.format in pages.ANIMATED_FORMATS
        self.unit = "frame" if self.is_animation else "page"
        self._deep_colour = samples.DeepColour(self.image)

    def read(self, index: int) -> Pixels:
        number = index if self.is_animation else index + 1  # as they are numbered in results
        name = f"{self.unit} {number} of {self.name}" if len(self.pages) > 1 else self.name
        try:
            if self.image.tell() != self.pages[index]:
                self.image.seek(self.pages[index])
        except pages.PAGE_DAMAGE as error:
            raise CldarknetError(f"{name} is damaged: {error}") from error
        try:
            return _decode(self.image, name, self._deep_colour, self._most_pixels)
        except CldarknetError as error:
            if (whole := _with_end_marker(self.image, self._file, error, name)) is None:
                raise
            return whole


@contextmanager
def open_picture(
    image: Encoded, most_pixels: int = MOST_PIXELS, name: str | None = None
) -> Iterator[PictureFile]:
    """A file that is already open is read from its start if it can be, and is left open."""
    name = name or name_of(image)
    with file_errors("read", name), _as_file(image, name) as file:
        yield PictureFile(seekable(file), name, most_pixels)


def name_of(image: Encoded) -> str:
    path = image if isinstance(image, str | os.PathLike) else getattr(image, "name", None)
    return os.fsdecode(path) if isinstance(path, str | os.PathLike) else "the data"


def binary_file(data: Bytes | BinaryIO, name: str) -> BinaryIO:
    if isinstance(data, Bytes):
        return io.BytesIO(bytes(data))
    if getattr(data, "closed", False) or not isinstance(data.read(0), bytes):
        raise CldarknetError(f'{name} is not open for reading bytes. Open it with mode "rb".')
    return data


def _as_file(image: Encoded, name: str) -> AbstractContextManager[BinaryIO]:
    if not isinstance(image, str | os.PathLike):
        return nullcontext(binary_file(image, name))
    if is_address(path := os.fspath(image)):
        problem = "is an address, not a picture's file. `detect` and Detector.stream take those."
        raise CldarknetError(f"{without_secrets(path)} {problem}")
    return Path(path).open("rb")


def _with_end_marker(
    image: Image.Image, file: BinaryIO, error: CldarknetError, name: str
) -> Pixels | None:
    """Some cameras leave out a JPEG's last two bytes. Return its pixels if no more is missing.

    Given the marker, libjpeg paints the blocks that it lacks mid-grey, and the last is a corner.
    """
    is_cut = "truncated" in str(error.__cause__)
    if not is_cut or image.format != "JPEG" or image.info.get("progressive"):
        return None
    file.seek(0)
    mended = open_image(io.BytesIO(file.read() + _JPEG_END), name, MOST_PIXELS)
    pixels = _decode(mended, name, samples.DeepColour(mended), MOST_PIXELS)
    corner = np.array(mended.getpixel((mended.width - 1, mended.height - 1)))
    return None if np.isin(corner, (127, 128)).all() else pixels


def _decode(
    image: Image.Image, name: str, deep_colour: samples.DeepColour, most_pixels: int
) -> Pixels:
    check_size(max(image.width * image.height, samples.tile_pixels(image)), most_pixels, name)
    try:
        return _upright_rgb(image, deep_colour)
    except MemoryError:
        raise CldarknetError(f"there is not enough memory to decode {name}.") from None
    except Image.DecompressionBombError:
        raise too_large(name, most_pixels) from None
    except AssertionError:
        raise CldarknetError(f"{name} was closed before it was loaded.") from None
    except pages.PAGE_DAMAGE as error:
        raise CldarknetError(f"{name} is damaged: {error}") from error


def _upright_rgb(image: Image.Image, deep_colour: samples.DeepColour) -> Pixels:
    key = image.info.get("transparency")
    if samples.is_deep_colour(image):
        values, image = deep_colour.samples()
        pixels = flattened_samples(values, key, deep_colour.is_premultiplied)
    elif samples.is_deep_grey(image):
        pixels = flattened_samples(samples.grey_samples(image), key, False)
        pixels = ~pixels if samples.is_negative(image) else pixels
    else:
        pixels = flattened(image)
    # ImageOps.exif_transpose also rewrites the other tags, and fails on odd ones.
    if (turn := _TURNS.get(_tag(image, ExifTags.Base.Orientation))) is None:
        return pixels
    return np.asarray(Image.fromarray(pixels).transpose(turn))


def _tag(image: Image.Image, tag: int) -> object:
    try:
        return image.getexif().get(tag)
    except (*pages.DAMAGE, struct.error):
        return None


def _three_channels(array: NDArray[np.uint8]) -> Pixels:
    channels = array[:, :, None] if array.ndim == 2 else array
    if array.dtype != np.uint8 or channels.ndim != 3 or channels.shape[2] not in (1, 3, 4):
        raise CldarknetError(
            "a picture's array is uint8, with shape (height, width) or (height, width, 1, 3 or 4); "
            f"this one is {array.dtype} with shape {array.shape}."
        )
    if channels.shape[2] == 4:
        return on_white_unless_padded(array)
    return np.broadcast_to(channels, (*array.shape[:2], 3)) if channels.shape[2] == 1 else array
