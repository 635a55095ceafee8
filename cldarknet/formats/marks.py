"""The mark in a drawn file's metadata, by which a later run knows it for a result.

    Drawn by cldarknet; format 1; plain; source 3f1c9a0b7d2e4c58; check 91b0e6a2c47d3f05

A picture without boxes is "Saved by cldarknet". The check is a hash of the rest of the file:
editors keep metadata, and an edited file is no longer ours to replace.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from cldarknet.base.errors import StrPath
from cldarknet.base.output import Kind, Origin, Output

DRAWN_FOLDER, CROPS_FOLDER = "drawn", "crops"  # results that may lie within a labelled set

_DIGITS = 16
_MARK = re.compile(
    rb" by cldarknet; format 1; (plain|blurred|live|frame); source (\w{16}); check (\w{16})"
)
_PIECE, _PIECES = 2**20, 32
_PNG_START, _CRC_BYTES = b"\x89PNG", 4


class Drawing(Output):
    """A picture, a video or a plot. If it `is_named`, it replaces any source's plain result."""

    def __init__(
        self,
        path: StrPath,
        force: bool,
        advice: str,
        source: Callable[[], str],
        kind: Kind = Kind.PLAIN,
        is_named: bool = False,
        other_names: Iterable[Path] = (),
        has_boxes: bool = True,
    ) -> None:
        def read_origin(path: Path) -> Origin | None:
            # Scripts name the empty files that mktemp makes.
            origin = Origin() if is_named and not path.stat().st_size else read_mark(path)
            is_same_frame = origin and origin.kind == kind == Kind.FRAME  # its labels are the work
            return Origin(source=origin.source) if origin and is_same_frame else origin

        only = None if is_named else source
        super().__init__(path, force, advice, read_origin, only, other_names, is_promised=is_named)
        self.kind, self._own_source = kind, source
        self._verb = "Drawn" if has_boxes and kind in (Kind.PLAIN, Kind.LIVE) else "Saved"

    @property
    def mark(self) -> str:
        """For the file's metadata. `seal` completes it."""
        origin = f"{self.kind.name.lower()}; source {self._own_source()}"
        return f"{self._verb} by cldarknet; format 1; {origin}; check {'0' * _DIGITS}"


def seal(file: BinaryIO) -> None:
    """Fill in the check of a finished file. In a PNG, the mark must end a tEXt chunk."""
    content = _sample(file)
    if not (mark := _MARK.search(content, 0, _PIECE * _PIECES)):
        return  # it will be kept, like any other file
    check = _check(content, mark).encode()
    if content.startswith(_PNG_START):
        chunk = content[content.rindex(b"tEXt", 0, mark.start()) : mark.start(3)] + check
        check += zlib.crc32(chunk).to_bytes(_CRC_BYTES, "big")
    file.seek(mark.start(3))
    file.write(check)


def read_mark(path: Path) -> Origin | None:
    status = path.stat()
    return _read_mark(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(2**14)  # sources of one name all ask about the same files
def _read_mark(path: Path, *version: int) -> Origin | None:
    with path.open("rb") as file:
        content = _sample(file)
    if not (mark := _MARK.search(content)):
        return None
    kind = Kind[mark[1].decode().upper()]
    is_whole = kind == Kind.LIVE or mark[3].decode() == _check(content, mark)  # none is sealed
    return Origin(kind, mark[2].decode()) if is_whole else None


def has_drawn_boxes(path: Path) -> bool:
    with path.open("rb") as file:
        content = _sample(file)
    mark = _MARK.search(content)
    return mark is not None and content.endswith(b"Drawn", 0, mark.start())


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hash_bytes(_sample(file))


def hash_set(path: Path) -> str:
    """Of the file, or the folder, that describes a data set."""
    return hash_text(f"{os.path.realpath(path)} {hash_file(path) if path.is_file() else ''}")


def hash_text(text: str) -> str:
    return hash_bytes(os.fsencode(text))


def _check(content: bytes, mark: re.Match[bytes]) -> str:
    return hash_bytes(content[: mark.start(3)] + content[mark.end() + _CRC_BYTES :])


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


def _sample(file: BinaryIO) -> bytes:
    """A file of up to 64 MiB whole. Of a larger one: its start, pieces of the rest, its size."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = _PIECE * _PIECES
    if size <= 2 * start:
        return file.read()
    pieces = [file.read(start)]
    for number in range(1, _PIECES + 1):
        file.seek(start + (size - start) * number // _PIECES - _PIECE)
        pieces.append(file.read(_PIECE))
    return b"".join([*pieces, str(size).encode()])
