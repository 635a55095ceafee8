"""How a result finds its picture again, although it holds none of its pixels.

A file is read again, if it has not changed. Any other picture may be overwritten by its owner, and
copying it would slow every call, so only a notebook, which will want to show it, gets a copy.
"""

import os
import stat
import sys
import threading
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.media.images.reader import AnyImage, Picture, Pixels, as_pixels, read_image

_KEPT_BYTES = 256 * 10**6  # of a notebook's latest pictures


@dataclass(frozen=True)
class FileOrigin:
    name: str  # as the command would print it
    path: Path  # absolute, since the working folder may change
    version: tuple[int, ...]

    def pixels(self) -> Pixels:
        pixels = read_image(self.path)
        if _version(self.path) != self.version:
            raise CldarknetError(f"{self.name} has changed since these results were made.")
        return pixels


class MemoryOrigin:
    """It leads to the picture for as long as something else keeps that."""

    def __init__(self, picture: Picture | None = None) -> None:
        self._picture = picture and weakref.ref(picture)

    def __reduce__(self) -> tuple[object, ...]:
        return MemoryOrigin, ()

    def pixels(self) -> Pixels:
        if not (picture := self._picture and self._picture()):
            raise CldarknetError("the picture is no longer in memory.")
        return picture.pixels[:, :, ::-1] if picture.is_bgr else picture.pixels


Origin = FileOrigin | MemoryOrigin


class _Latest:
    """Keeps the newest pictures alive."""

    def __init__(self) -> None:
        self._pictures, self._bytes, self._lock = deque[Picture](), 0, threading.Lock()

    def keep(self, picture: Picture) -> MemoryOrigin:
        with self._lock:
            self._pictures.append(picture)
            self._bytes += picture.nbytes
            while self._bytes > _KEPT_BYTES and len(self._pictures) > 1:
                self._bytes -= self._pictures.popleft().nbytes
        return MemoryOrigin(picture)


_latest = _Latest()


def as_picture(image: AnyImage, bgr: bool) -> Picture:
    """What a caller has passed, with its origin."""
    is_array = isinstance(image, np.ndarray)
    file = _file_origin(image) if not is_array and isinstance(image, str | os.PathLike) else None
    picture = Picture(as_pixels(image), bgr and is_array)
    if file:
        picture.origin = file
    elif "ipykernel" in sys.modules:
        pixels = picture.pixels.copy() if is_array else picture.pixels
        picture.origin = _latest.keep(Picture(pixels, picture.is_bgr))
    return picture


def _file_origin(name: StrPath) -> FileOrigin | None:
    path = Path(name)
    return FileOrigin(str(path), path.absolute(), version) if (version := _version(path)) else None


def _version(path: Path) -> tuple[int, ...]:
    """Empty for what cannot be read twice, such as a pipe."""
    with suppress(OSError):
        if stat.S_ISREG((facts := path.stat()).st_mode):
            return facts.st_ino, facts.st_size, facts.st_mtime_ns
    return ()
