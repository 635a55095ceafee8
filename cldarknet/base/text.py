"""Text files as editors save them. Every reader of a text format starts here."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import webencodings

from cldarknet.base.errors import CldarknetError, StrPath, file_errors, megabytes
from cldarknet.base.limits import LARGEST_TEXT

_PIECE = 2**20
# Joining files leaves byte-order marks and Ctrl-Z at the seams, and pasting leaves the others.
_INVISIBLE = "\ufeff\x1a\u200b\u200e\u200f\u202a\u202c\u2060"
_IMPOSTORS = {
    r"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
    r"(?i)\s*<(!doctype html|html)": "a web page. Download the raw file instead",
    r"\{\\rtf": "rich text (RTF). Save it as plain text",
}


def read_bytes(path: StrPath, largest: int) -> bytes:
    """In pieces, because a pipe or a device states no size."""
    if "\0" in os.fspath(path):
        raise CldarknetError(f"cannot read {os.fspath(path)!r}: a path cannot hold a NUL.")
    content = bytearray()
    with file_errors("read", path), Path(path).open("rb") as file:
        stated = os.fstat(file.fileno()).st_size
        while piece := file.read(_PIECE):
            content += piece
            if max(len(content), stated) > largest:
                raise CldarknetError(f"{path} is too large: the limit is {megabytes(largest)}.")
    return bytes(content)


def decode(content: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 with its byte-order mark, as PowerShell writes it."""
    return webencodings.decode(content, webencodings.UTF8, errors)[0]


def read_text(path: StrPath, errors: str = "strict", largest: int = LARGEST_TEXT) -> str:
    """With any line ends. `largest` is in bytes."""
    not_text = f"{path} is not UTF-8 text. If it is the right file, save it as UTF-8."
    try:
        text = decode(read_bytes(path, largest), errors)
    except UnicodeDecodeError:
        raise CldarknetError(not_text) from None
    if "\0" in text:
        raise CldarknetError(not_text)
    if kind := impostor(text):
        raise CldarknetError(f"{path} is {kind}.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(
    path: StrPath, errors: str = "strict", largest: int = LARGEST_TEXT
) -> list[tuple[int, str]]:
    """Return (line number, trimmed text) for each line that is not blank."""
    lines = map(trimmed, read_text(path, errors, largest).split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def stream_lines(stream: BinaryIO) -> Iterator[str]:
    """Each as soon as it has come. Bytes that are not text stay what they are in a file's name."""
    decoder, text = webencodings.IncrementalDecoder(webencodings.UTF8, "surrogateescape"), ""
    try:
        for piece in itertools.chain(iter(stream.readline, b""), [b""]):
            *lines, text = (text + decoder.decode(piece, final=not piece)).split("\n")
            yield from lines
    except UnicodeDecodeError:
        raise CldarknetError("the list of paths is not UTF-8 text.") from None
    if text:
        yield text


def trimmed(line: str) -> str:
    return line.strip().strip(_INVISIBLE).strip()


def unquoted(text: str) -> str:
    """Windows' "Copy as path" puts double quotes around a path, and a terminal single ones."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def listed(things: Sequence[object], most: int = 4) -> str:
    """Such as "a, b and 3 more"."""
    words = list(map(str, things))
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def impostor(start: str) -> str | None:
    """What a failed download or a word processor left in a file's place, and what to do."""
    return next((kind for pattern, kind in _IMPOSTORS.items() if re.match(pattern, start)), None)
