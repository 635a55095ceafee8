"""The sizes that a file states, where Pillow spends memory on them before we could ask it.

It decodes an icon as it opens it, and paints the background of an animated PNG or GIF.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

PNG_START = b"\x89PNG\r\n\x1a\n"
_ICON_START = b"\0\0\1\0"


def stated_pixels(file: BinaryIO) -> int:
    """The most that opening the file may allocate; 0 for the other formats."""
    file.seek(0)
    start, most = file.read(8), 0
    sizes = {PNG_START[:4]: _png_sizes, b"GIF8": _gif_sizes, _ICON_START: _icon_sizes}
    with suppress(struct.error, IndexError):  # what is cut off is Pillow's to report
        for width, height in sizes[start[:4]](file) if start[:4] in sizes else ():
            most = max(most, abs(width * height))
    return most


def _next(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _png_sizes(file: BinaryIO) -> Iterator[tuple[int, ...]]:
    """Pillow lets a later header replace the first."""
    while True:
        (length,), kind, place = _next(file, ">I"), file.read(4), file.tell()
        if kind == b"IHDR":
            yield _next(file, ">II")
        elif kind in (b"IDAT", b"IEND") or b"\0" in kind:
            return
        file.seek(place + length + 4)


def _gif_sizes(file: BinaryIO) -> Iterator[tuple[int, ...]]:
    """The screen grows to hold the first frame."""
    file.seek(6)
    width, height, flags = _next(file, "<HHBxx")
    yield width, height
    file.seek(3 << (flags & 7) + 1 if flags & 128 else 0, os.SEEK_CUR)  # the palette
    while (kind := file.read(1)) not in (b",", b";", b""):
        if kind == b"!":
            file.read(1)
            while length := _next(file, "B")[0]:
                file.seek(length, os.SEEK_CUR)
    if kind == b",":
        left, top, across, down = _next(file, "<4H")
        yield max(width, left + across), max(height, top + down)


def _icon_sizes(file: BinaryIO) -> Iterator[tuple[int, ...]]:
    """The table of contents has a byte for each side, but the pictures may be of any size."""
    from PIL.IcoImagePlugin import IcoFile

    file.seek(0)
    place = IcoFile(file).entry[0].offset  # the one that Pillow takes
    file.seek(place)
    if (start := file.read(8)) == PNG_START:
        yield from _png_sizes(file)
    else:
        file.seek(place + 4)
        yield _next(file, "<HH" if start.startswith(b"\x0c\0\0\0") else "<ii")
