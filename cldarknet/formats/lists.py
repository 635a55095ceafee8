"""Lists of pictures, one to a line, and how the paths in any text file are found."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import LARGEST_LIST
from cldarknet.base.text import read_lines, trimmed, unquoted

LIST_SUFFIXES = ".txt", ".list"


def read_list(path: Path) -> list[tuple[int, str]]:
    """Each entry with its line's number."""
    lines = read_lines(path, largest=LARGEST_LIST)
    return [(number, entry) for number, line in lines if (entry := entry_in(line))]


def entry_in(line: str) -> str:
    """The path or address; nothing for a comment."""
    line = trimmed(line)
    return "" if line.startswith("#") else without_file_scheme(unquoted(line))


def as_entry(path: str) -> str:
    """How a list or a .data file must spell a path, for it to be read back."""
    if any(letter in "\n\r" or "\ud800" <= letter <= "\udfff" for letter in path):
        raise CldarknetError(f"the name {path!r} cannot be written in a text file. Rename it.")
    return f'"{path}"' if "#" in path or entry_in(path) != path else path


def without_file_scheme(name: str) -> str:
    """A file manager copies a path as a file:// address."""
    if not name.lower().startswith("file://"):
        return name
    from urllib.request import url2pathname  # slow to import

    try:
        path = url2pathname(urlsplit(name).path)
    except (ValueError, OSError):
        return name
    return name if "\0" in path else path


def as_path(entry: str) -> Path:
    """With Windows' separators, and ~ for the home folder."""
    return Path(os.path.expanduser(entry.replace("\\", "/")))  # noqa: PTH111 (pathlib's can raise)


def locate(entry: str, folders: Sequence[Path], working_directory_first: bool = True) -> Path:
    """From the working directory, as in Darknet, and from the files that name it, in either order.

    Exports often start with a folder that is not there: CVAT with `data`, Roboflow with `..`, and
    others with the set's own. Without any other first folder, the path would be another file's.
    """
    spellings = Path(entry), as_path(entry)
    first, *rest = spellings[1].parts or (".",)
    may_go = first in ("data", "..") or any(first == one.absolute().name for one in folders)
    shortened = [Path(*rest)] if rest and may_go else []
    forms = (
        [*shortened, *spellings]
        if first == ".." and not working_directory_first
        else [*spellings, *shortened]
    )
    beside = [folder / form for form in forms for folder in folders]
    places = [*spellings, *beside] if working_directory_first else [*beside, *spellings]
    return next(filter(os.path.exists, places), spellings[0])
