"""From whatever a user calls a picture to upright 8-bit pixels."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from cldarknet.base.addresses import is_address, without_secrets
from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.base.limits import MOST_PIXELS
from cldarknet.base.text import impostor
from cldarknet.media.images import pages, samples
from cldarknet.media.images.alpha import flattened, flattened_samples, on_white_unless_padded

Pixels = NDArray[np.uint8]  # [height][width][3]
AnyImage = StrPath | Image.Image | NDArray[np.uint8]

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .pnm .tga .jp2 .avif "
    ".heic .heif".split()
)
# Pillow opens more, and hands some of those, such as PostScript, to another program.
_FORMATS = frozenset(
    "JPEG MPO PNG BMP DIB GIF WEBP TIFF PPM TGA JPEG2000 AVIF HEIF ICO PCX PSD QOI SGI SUN".split()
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
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_FOR_SEVERAL = (
    "`detect`, `faces`, `classify` and `stream` take them all. Or save each as a file of its own."
)
_TOO_LARGE = (
    f"is too large: the limit is {MOST_PIXELS / 1e6:.0f} megapixels. Shrink it, or cut it up."
)

# Pillow's own guard would refuse a 200-megapixel photo. One that the caller has set is kept.
if Image.MAX_IMAGE_PIXELS == 2**30 // 4 // 3:
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS


class Picture:
    """Pixels as a predictor takes them."""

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
        _check_size(pixels.shape[0] * pixels.shape[1], "the picture")
    elif isinstance(image, Image.Image):
        pixels = _decode(image, "the picture", samples.DeepColour(image))
    elif isinstance(image, str | os.PathLike):
        pixels = read_image(image)
    else:
        kinds = "a path, a PIL image or a uint8 array"
        raise CldarknetError(f"a picture is {kinds}, not {type(image).__name__}.")
    if not pixels.size:
        raise CldarknetError("the picture has no pixels.")
    return pixels


def read_image(path: StrPath) -> Pixels:
    """The one picture in a file."""
    with open_picture(path) as file:
        if (count := len(file.pages)) > 1:
            raise CldarknetError(
                f"{path} has {count:,} {file.unit}s, and all after the first would not be looked "
                f"at. {_FOR_SEVERAL}"
            )
        return file.read(0)


def read_header(path: StrPath) -> tuple[tuple[int, int], Image.Transpose | None]:
    """Without decoding it: a picture's upright size, and the turn that makes it upright."""
    with file_errors("read", path), Path(path).open("rb") as file:
        image = _open(file, path)
        # Pillow would decode a PNG to look for EXIF after its pixels, and turns a TIFF by itself.
        has_turn = image.format != "TIFF" and (image.format != "PNG" or "exif" in image.info)
        turn = _TURNS.get(_tag(image, ExifTags.Base.Orientation)) if has_turn else None
    is_sideways = turn in (_TURNS[5], _TURNS[6], _TURNS[7], _TURNS[8])
    return (image.height, image.width) if is_sideways else image.size, turn


class PictureFile:
    """An open file of one picture or several. It is decoded by content, whatever its suffix."""

    def __init__(self, file: BinaryIO, path: StrPath) -> None:
        self._file, self._path = file, path
        self.image = _open(file, path)
        self.pages = pages.page_numbers(self.image, path)
        if self.image.format in ("TIFF", "GIF") and self.image.tell():  # left at a damaged page
            self.image = _open(file, path)
        self.is_animation = self.image.format in pages.ANIMATED_FORMATS
        self.unit = "frame" if self.is_animation else "page"
        self._deep_colour = samples.DeepColour(self.image)

    def read(self, index: int) -> Pixels:
        number = index if self.is_animation else index + 1  # as they are numbered in results
        name = f"{self.unit} {number} of {self._path}" if len(self.pages) > 1 else self._path
        try:
            if self.image.tell() != self.pages[index]:
                self.image.seek(self.pages[index])
        except pages.PAGE_DAMAGE as error:
            raise CldarknetError(f"{name} is damaged: {error}") from error
        try:
            return _decode(self.image, name, self._deep_colour)
        except CldarknetError as error:
            if (whole := _with_end_marker(self.image, self._file, error, name)) is None:
                raise
            return whole


@contextmanager
def open_picture(path: StrPath) -> Iterator[PictureFile]:
    if is_address(name := os.fspath(path)):
        problem = "is an address, not a picture's file. `detect` and Detector.stream take streams."
        raise CldarknetError(f"{without_secrets(name)} {problem}")
    with file_errors("read", path), Path(path).open("rb") as opened:
        file = _without_padding(opened if opened.seekable() else io.BytesIO(opened.read()))
        yield PictureFile(file, path)


def looks_like_picture(path: Path) -> bool:
    """For a file whose suffix does not say. A pipe is not looked into, which would empty it."""
    try:
        if not path.is_file():
            return False
        with Image.open(path):
            return True
    except Image.DecompressionBombError:
        return True
    except pages.DAMAGE:
        return False


def _without_padding(file: BinaryIO) -> BinaryIO:
    """An unfinished download may end in zeros, which a JPEG decoder takes for pixels."""
    is_padded = False
    if file.read(2) == _JPEG_START:
        file.seek(-1, os.SEEK_END)
        is_padded = file.read() == b"\0"
    file.seek(0)
    return io.BytesIO(file.read().rstrip(b"\0")) if is_padded else file


def _open(file: BinaryIO, path: StrPath) -> Image.Image:
    file.seek(0)
    if not (start := file.read(100)):
        raise CldarknetError(f"{path} is empty.")
    if pages.is_heif_sequence(start):
        raise CldarknetError(f"{path} is a sequence, whose frames were not read. {_FOR_SEVERAL}")
    if start[4:12] in _HEIC_BRANDS and not _enable_heic():
        raise CldarknetError(f"{path} is a HEIC picture. To read it: pip install pillow-heif")
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        if start.startswith(_TIFF_STARTS):
            problem = "is damaged, or a kind of TIFF that cannot be read. Save it in 8 or 16 bits."
            raise CldarknetError(f"{path} {problem}") from None
        kind = impostor(start.decode("latin-1")) or "not a picture, or its start is damaged"
        raise CldarknetError(f"{path} is {kind}.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise CldarknetError(f"{path} {_TOO_LARGE}") from None
    except pages.DAMAGE as error:
        raise CldarknetError(f"{path} is damaged: {error}") from error
    if image.format not in _FORMATS:
        raise CldarknetError(f"{path} is in {image.format} format. Save it as JPEG or PNG.")
    return image


def _with_end_marker(
    image: Image.Image, file: BinaryIO, error: CldarknetError, path: StrPath
) -> Pixels | None:
    """Some cameras leave out a JPEG's last two bytes. Return its pixels if no more is missing.

    Given the marker, libjpeg paints the blocks that it lacks mid-grey, and the last is a corner.
    """
    is_cut = "truncated" in str(error.__cause__)
    if not is_cut or image.format != "JPEG" or image.info.get("progressive"):
        return None
    file.seek(0)
    mended = _open(io.BytesIO(file.read() + _JPEG_END), path)
    pixels = _decode(mended, path, samples.DeepColour(mended))
    corner = np.array(mended.getpixel((mended.width - 1, mended.height - 1)))
    return None if np.isin(corner, (127, 128)).all() else pixels


def _check_size(pixels: int, name: StrPath) -> None:
    if pixels > MOST_PIXELS:
        raise CldarknetError(f"{name} {_TOO_LARGE}")


def _decode(image: Image.Image, name: StrPath, deep_colour: samples.DeepColour) -> Pixels:
    _check_size(image.width * image.height, name)
    try:
        return _upright_rgb(image, deep_colour)
    except MemoryError:
        raise CldarknetError(f"there is not enough memory to decode {name}.") from None
    except Image.DecompressionBombError:
        raise CldarknetError(f"{name} {_TOO_LARGE}") from None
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


@cache
def _enable_heic() -> bool:
    if find_spec("pillow_heif") is None:
        return False
    import pillow_heif

    pillow_heif.register_heif_opener()
    return True
