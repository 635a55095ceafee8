"""Saving drawn pictures: one to a file, or the pages of a TIFF."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from cldarknet.base.output import OutputError, is_stream
from cldarknet.formats.marks import Drawing, seal
from cldarknet.media.images.reader import Pixels

_QUALITY = 92
_LONGEST_SIDES = {".jpg": 65500, ".jpeg": 65500, ".webp": 16383}


def write_image(drawing: Drawing, pixels: Pixels) -> None:
    suffix, (height, width, _) = drawing.path.suffix.lower(), pixels.shape
    if (longest := _LONGEST_SIDES.get(suffix)) and max(width, height) > longest:
        limit = f"the picture is {width}x{height}, and the format's limit is {longest:,} a side"
        raise OutputError(f"cannot write {drawing.path}: {limit}. Name a .png as the output.")
    options: dict[str, Any]
    if suffix == ".png":
        options = {"pnginfo": PngImagePlugin.PngInfo()}
        options["pnginfo"].add_text("Software", drawing.mark)
    else:
        options = {"quality": _QUALITY, "exif": _exif(drawing)}
    with encoding(drawing) as file:
        Image.fromarray(pixels).save(file, **options)


@contextmanager
def encoding(drawing: Drawing) -> Iterator[io.BytesIO]:
    """A file in memory. In a real one, Pillow overlooks a write that a full disk cuts short."""
    file = io.BytesIO()
    file.name = drawing.path.name  # gives the format
    yield file
    seal(file)
    drawing.write(file.getvalue())


class PageWriter:
    """The TIFF gets its name once it is closed."""

    def __init__(self, drawing: Drawing) -> None:
        if is_stream(drawing.path):
            raise OutputError(f"cannot write {drawing.path}: pages need an ordinary file.")
        self._exif, self._closing = _exif(drawing), ExitStack()
        with self._closing as stack:
            temporary = stack.enter_context(drawing.writing())
            self._file = stack.enter_context(temporary.open("w+b"))
            self._pages = TiffImagePlugin.AppendingTiffWriter(self._file)
            self._closing = stack.pop_all()
        self._is_open = True

    def write(self, pixels: Pixels) -> None:
        page = io.BytesIO()
        Image.fromarray(pixels).save(page, "TIFF", exif=self._exif)
        self._is_open = False
        with self._closing as stack:  # a failure gives up the file
            self._pages.write(page.getvalue())
            self._pages.newFrame()
            self._closing, self._is_open = stack.pop_all(), True

    def close(self) -> None:
        with self._closing:
            if self._is_open:
                seal(self._file)


def _exif(drawing: Drawing) -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = drawing.mark
    return exif
