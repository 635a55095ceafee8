"""Recognising a picture's format, and refusing what is unsafe to decode."""

import io
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import MOST_PIXELS
from cldarknet.base.text import impostor
from cldarknet.media.images import pages
from cldarknet.media.images.headers import stated_pixels

JPEG_START = b"\xff\xd8"
FOR_SEVERAL = (
    "`detect`, `faces`, `classify` and `stream` take them all. Or save each as a file of its own."
)

# Pillow opens more, and hands some of those, such as PostScript, to another program. The first six
# spare it from loading the rest, and TGA comes last because it has no signature.
_FORMATS = "JPEG PNG BMP DIB GIF PPM WEBP TIFF JPEG2000 AVIF ICO PCX PSD QOI SGI SUN TGA".split()
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# Pillow's own guard would refuse a 200-megapixel photo. One that the caller has set is kept.
if Image.MAX_IMAGE_PIXELS == 2**30 // 4 // 3:
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS


def open_image(file: BinaryIO, name: str, most_pixels: int) -> Image.Image:
    """Read its header, and none of its pixels."""
    file.seek(0)
    if not (start := file.read(100)):
        raise CldarknetError(f"{name} is empty.")
    if pages.is_heif_sequence(start):
        raise CldarknetError(f"{name} is a sequence, whose frames were not read. {FOR_SEVERAL}")
    if start[4:12] in _HEIC_BRANDS and not _enable_heic():
        raise CldarknetError(f"{name} is a HEIC picture. To read it: pip install pillow-heif")
    check_size(stated_pixels(file), most_pixels, name)
    try:
        return Image.open(file, formats=[*_FORMATS, "HEIF"] if "HEIF" in Image.OPEN else _FORMATS)
    except UnidentifiedImageError:
        raise CldarknetError(f"{name} is {_what_it_is(start)}.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large(name, most_pixels) from None
    except pages.DAMAGE as error:
        raise CldarknetError(f"{name} is damaged: {error}") from error


def seekable(file: BinaryIO) -> BinaryIO:
    """Without the zeros that may end an unfinished download: a JPEG's decoder would show them."""
    if not (hasattr(file, "seekable") and file.seekable()):
        file = io.BytesIO(file.read())
    file.seek(0)
    is_padded = False
    if file.read(2) == JPEG_START:
        file.seek(-1, os.SEEK_END)
        is_padded = file.read() == b"\0"
    file.seek(0)
    return io.BytesIO(file.read().rstrip(b"\0")) if is_padded else file


def looks_like_picture(path: Path) -> bool:
    """For a file whose suffix does not say. A pipe is not looked into, which would empty it."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(stated_pixels(file) or Image.open(file))
    except Image.DecompressionBombError:
        return True
    except pages.DAMAGE:
        return False


def check_size(pixels: int, most_pixels: int, name: str) -> None:
    if pixels > most_pixels:
        raise too_large(name, most_pixels)


def too_large(name: str, most_pixels: int) -> CldarknetError:
    limit = f"{most_pixels / 1e6:.3g} megapixels"
    return CldarknetError(f"{name} is too large: the limit is {limit}. Shrink it, or cut it up.")


def _what_it_is(start: bytes) -> str:
    if start.startswith(_TIFF_STARTS):
        return "damaged, or a kind of TIFF that cannot be read. Save it in 8 or 16 bits"
    for kind, (_, has_signature) in Image.OPEN.items():
        is_foreign = kind not in (*_FORMATS, "HEIF") and len(start) >= 16
        if is_foreign and has_signature and has_signature(start[:16]) is True:
            return f"in {kind} format. Save it as JPEG or PNG"
    return impostor(start.decode("latin-1")) or "not a picture, or its start is damaged"


@cache
def _enable_heic() -> bool:
    if find_spec("pillow_heif") is None:
        return False
    import pillow_heif

    pillow_heif.register_heif_opener()
    return True
