"""From what a user names (files, folders, globs, lists) to the paths of pictures."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from cldarknet.errors import CldarknetError, file_errors
from cldarknet.formats.files import read_lines
from cldarknet.media.images import SUFFIXES


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def expand(source: str) -> list[Path]:
    """A single file is returned unchecked, so that reading it reports what is wrong."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises for unknown users)
    with file_errors("read", source):
        if path.is_dir():
            advice = f' For its sub-folders too, name "{path / "**"}".'
            return _pictures_among(path.iterdir(), f"there are no pictures in {source}.{advice}")
        if not path.exists() and re.search(r"[*?[]", source):
            matches = glob.iglob(str(path), recursive=True)  # noqa: PTH207 (absolute patterns)
            return _pictures_among(map(Path, matches), f"no picture matches {source}.")
    if path.suffix.lower() != ".txt":
        return [path]
    if not (entries := list_entries(path)):
        raise CldarknetError(f"{source} lists no pictures.")
    return [_locate(entry, path.parent) for entry in entries]


def list_entries(path: Path) -> list[str]:
    """Windows' "Copy as path" puts quotes around a path."""
    return [line.strip('"') for _, line in read_lines(path) if not line.startswith("#")]


def _locate(entry: str, list_folder: Path) -> Path:
    """From the working directory, as in Darknet, or else from the list's own folder."""
    spellings = Path(entry), Path(entry.replace("\\", "/"))
    places = (*spellings, *(list_folder / spelling for spelling in spellings))
    return next(filter(os.path.isfile, places), places[0])


def _pictures_among(paths: Iterable[Path], if_none: str) -> list[Path]:
    # Hidden files include the "._dog.jpg" that macOS leaves on foreign disks.
    visible = (path for path in paths if not path.name.startswith("."))
    pictures = [path for path in visible if is_picture(path) and not path.is_dir()]
    if not pictures:
        raise CldarknetError(if_none)
    return sorted(pictures, key=_in_natural_order)


def _in_natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path).casefold()), path
