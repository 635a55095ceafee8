"""Which of the pictures in one file are its pages or frames, rather than previews or masks."""

import itertools
import struct
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from PIL import ExifTags, Image

from cldarknet.base.errors import StrPath

ANIMATED_FORMATS = "GIF", "PNG", "WEBP", "AVIF"
# What Pillow's decoders raise for a damaged file, and besides for a page whose tags are wrong.
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError)
PAGE_DAMAGE = (*DAMAGE, LookupError, TypeError, struct.error, Image.DecompressionBombError)
_REDUCED_OR_MASK = 0b101  # in a TIFF's NewSubfileType


def page_numbers(image: Any, path: StrPath) -> Sequence[int]:
    """What to seek. A page that is damaged is listed, so that reading it reports that."""
    if image.format == "TIFF":
        return _tiff_pages(image) if image.is_animated else [0]
    if image.format == "MPO" and PurePath(path).suffix.lower() == ".mpo":
        # These are a stereo camera's views. In a .jpg they are previews, depth or gain maps.
        kinds = (entry["Attribute"]["MPType"] for entry in image.mpinfo[0xB002])
        return [number for number, kind in enumerate(kinds) if "Thumbnail" not in kind] or [0]
    if image.format not in (*ANIMATED_FORMATS, "HEIF"):
        return [0]
    try:
        count = image.n_frames
    except PAGE_DAMAGE:  # a GIF is read through to count
        return range(max(image.tell() + 1, 2))
    # An APNG may start with a stand-in, for programs that cannot play it.
    return range(1 if image.info.get("default_image") and count > 2 else 0, count)


def is_heif_sequence(start: bytes) -> bool:
    """Such a file is a video, of which pillow-heif sees at most the cover."""
    brands = start[8 : int.from_bytes(start[:4], "big")] if start[4:8] == b"ftyp" else b""
    return b"msf1" in brands and b"avis" not in brands


def _tiff_pages(image: Any) -> list[int]:
    pages = []
    for number in itertools.count():
        try:
            image.seek(number)
        except EOFError:
            break
        except PAGE_DAMAGE:
            if image.tell() != number:  # otherwise its tags were read, though not understood
                pages.append(number)
                break
        kind = image.tag_v2.get(ExifTags.Base.NewSubfileType)
        is_extra = isinstance(kind, int) and kind & _REDUCED_OR_MASK
        if not is_extra and image.tag_v2.get(ExifTags.Base.SubfileType) != 2:
            pages.append(number)
    return pages or [0]
