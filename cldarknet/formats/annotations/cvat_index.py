"""The two files that make a folder of pictures and Darknet labels a "YOLO 1.1" set for CVAT.

Our own reader passes them over, as it does `init`'s, since pictures may be added or deleted later.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from cldarknet.base.errors import file_errors
from cldarknet.base.output import MOVE_IT, Origin, Output
from cldarknet.formats.names import read_names

_HEADING = b"# Written by cldarknet for CVAT; format 1\n"
_LISTING = "obj.train.txt"


def has_index(folder: Path) -> bool:
    """By the list, since CVAT's export replaces obj.data."""
    return os.path.lexists(folder / _LISTING)


def write_index(folder: Path, pictures: Sequence[Path], names_file: Path) -> None:
    """A set that has its own files of these names keeps them."""
    data, listing = folder / "obj.data", folder / _LISTING
    with file_errors("read", data):
        is_ours = data.is_file() and data.read_bytes().startswith(_HEADING)
    if not is_ours and (os.path.lexists(data) or os.path.lexists(listing)):
        return
    keys = f"classes = {len(read_names(names_file))}\nnames = {names_file.name}\n"
    contents = {
        data: _HEADING + os.fsencode(f"{keys}train = {listing.name}\n"),
        listing: b"".join(os.fsencode(f"{picture.name}\n") for picture in pictures),
    }
    for path, content in contents.items():
        Output(path, False, MOVE_IT, lambda _: Origin()).write(content)
