"""The samples of a picture that has more than 8 bits, all of them.

Pillow holds deep grey, but keeps only the high bytes of colour. Told that a PNG or a TIFF has the
other byte order, it gives the low ones. OpenCV would need libraries that servers lack, and FFmpeg,
which takes the rarer formats, reads no tiled TIFF.
"""

import io
import sys
from functools import cached_property
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from cldarknet.media.images.depth import Samples
from cldarknet.media.pyav import require_pyav

_TAGS = ExifTags.Base
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
# libtiff returns the machine's byte order, which Pillow overlooks for these.
_NATIVE = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}
_CODECS = {"PPM": "ppm", "JPEG2000": "jpeg2000", "SGI": "sgi"}  # FFmpeg's names
_STRIP_TAGS = _TAGS.StripOffsets, _TAGS.StripByteCounts
_TILE_TAGS = _TAGS.TileOffsets, _TAGS.TileByteCounts
_LAYOUT = "ImageWidth ImageLength Compression Predictor RowsPerStrip TileWidth TileLength".split()
_JPEG2000_SIZES = b"\xff\x4f\xff\x51"


def is_deep_grey(image: Image.Image) -> bool:
    is_signed = image.mode == "L" and _tiff_tag(image, _TAGS.SampleFormat) == (2,)
    return image.mode.startswith(("I", "F")) or is_signed


def grey_samples(image: Image.Image) -> Samples:
    if getattr(image, "use_load_libtiff", False) and (mode := _NATIVE.get(raw_mode(image))):
        _set_raw_mode(image, mode)
    samples = np.asarray(image)[:, :, None]
    if image.format == "TIFF" and image.mode in ("L", "I"):  # Pillow has one sign for each
        sign = "i" if _tiff_tag(image, _TAGS.SampleFormat) == (2,) else "u"
        return samples.view(f"{sign}{samples.itemsize}")
    return samples


def is_negative(image: Image.Image) -> bool:
    """Whether 0 is white. Pillow sees to that only up to 8 bits."""
    return _tiff_tag(image, _TAGS.PhotometricInterpretation) == 0


def is_deep_colour(image: Image.Image) -> bool:
    """Once Pillow has loaded a picture, it has only 8 bits."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PPM":
        return tiles[0][0] != "raw" and bool(tiles[0][3][1] > 255)
    if image.format == "JPEG2000":
        start = _content(image, 2**16).partition(_JPEG2000_SIZES)[2]
        return start[38:39] == b"\x0f"  # Pillow scales other depths rightly
    is_deep_tiff = _tiff_tag(image, _TAGS.BitsPerSample) in ((16,) * 3, (16,) * 4)
    return is_deep_tiff or tiles[0][0] == "SGI16" or ";16" in raw_mode(image)


def tile_pixels(image: Image.Image) -> int:
    """A TIFF is decoded by whole tiles, which may be far larger than the picture."""
    width, height = (_tiff_tag(image, tag) for tag in (_TAGS.TileWidth, _TAGS.TileLength))
    return width * height if isinstance(width, int) and isinstance(height, int) else 0


def raw_mode(image: Image.Image) -> str:
    """Pillow's name for the layout of a file's pixels, until they are loaded."""
    arguments = tiles[0][3] if (tiles := getattr(image, "tile", None)) else ""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


class DeepColour:
    """Reads the page that `image` is on, and leaves `image` unloaded."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image

    @cached_property
    def _content(self) -> bytes:
        return _content(self._image)

    @cached_property
    def _halves(self) -> list[Image.Image]:
        return [Image.open(io.BytesIO(self._content)) for _ in range(2)]

    def samples(self) -> tuple[Samples, Image.Image]:
        """RGB or RGBA, and a picture whose tags say how they are still to be turned."""
        image = self._image
        if image.format in _CODECS:
            return self._from_ffmpeg(), Image.Image()
        if _tiff_tag(image, _TAGS.PlanarConfiguration) == 2:
            return np.dstack([*map(self._plane, range(len(image.mode)))]), image
        high, low = self._halves
        for half in high, low:
            half.seek(image.tell())
        if (mode := raw_mode(high)) == "LA;16B":
            _set_raw_mode(high, "RGBA")
            return np.asarray(high).view(">u2")[:, :, [0, 0, 0, 1]], high
        _set_raw_mode(high, mode.replace("a", "A"))
        _set_raw_mode(low, mode.replace("a", "A")[:-1] + _OTHER_ORDER[mode[-1]])
        return np.asarray(high).astype(np.uint16) << 8 | np.asarray(low), high

    @property
    def is_premultiplied(self) -> bool:
        return _tiff_tag(self._image, _TAGS.ExtraSamples) == (1,)

    def _plane(self, channel: int) -> Samples:
        """One channel of a TIFF that stores them apart, wrapped up as a grey TIFF of its own."""
        old = self._image.tag_v2  # type: ignore[attr-defined]
        new = TiffImagePlugin.ImageFileDirectory_v2(prefix=old.prefix)
        new.update({tag.value: old[tag] for tag in _TAGS if tag.name in _LAYOUT and tag in old})
        new.update({_TAGS.BitsPerSample: 16, _TAGS.PhotometricInterpretation: 1})
        places, sizes = _TILE_TAGS if _TAGS.TileOffsets in old else _STRIP_TAGS
        count = len(old[places]) // old[_TAGS.SamplesPerPixel]
        own = slice(channel * count, (channel + 1) * count)
        new[places], new[sizes] = old[places][own], old[sizes][own]
        if places == _TAGS.TileOffsets:  # Pillow itself moves strips past the new tags
            start = 8 + len(new.tobytes(8))
            new[places] = [start + place for place in old[places][own]]
        new.save(file := io.BytesIO())
        file.write(self._content)
        return np.asarray(Image.open(file))

    def _from_ffmpeg(self) -> Samples:
        require_pyav(f"16-bit colour in a {self._image.format} picture")
        import av  # only when it is needed: see video/reader.py

        codec: Any = av.CodecContext.create(_CODECS[str(self._image.format)], "r")
        # It reads the size anew, perhaps from another header, and rounds the width up.
        codec.options = {"max_pixels": str((self._image.width + 64) * self._image.height)}
        try:
            (frame,) = codec.decode(av.Packet(self._content)) + codec.decode(None)
        except av.FFmpegError as error:
            raise ValueError(error.strerror) from error
        layout = "rgba64le" if self._image.mode == "RGBA" else "rgb48le"
        return np.asarray(frame.reformat(format=layout, threads=1).to_ndarray())


def _content(image: Any, size: int = -1) -> bytes:
    file: IO[bytes] = image.fp
    assert file is not None  # as Pillow says that a picture was closed
    place = file.tell()
    file.seek(0)
    content = file.read(size)
    file.seek(place)
    return content


def _set_raw_mode(image: Any, mode: str) -> None:
    for number, tile in enumerate(image.tile):
        fields = *tile[:3], mode if isinstance(tile[3], str) else (mode, *tile[3][1:])
        image.tile[number] = tile._make(fields)


def _tiff_tag(image: Image.Image, tag: int) -> object:
    return getattr(image, "tag_v2", {}).get(tag)
