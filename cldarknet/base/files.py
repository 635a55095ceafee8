"""Reading files of a limited size."""

import os
from pathlib import Path

from cldarknet.base.errors import CldarknetError, StrPath, file_errors, megabytes

_PIECE = 2**20


def read_bytes(path: StrPath, largest: int) -> bytes:
    """In pieces, because a pipe or a device states no size."""
    if "\0" in os.fspath(path):
        raise CldarknetError(f"cannot read {os.fspath(path)!r}: a path cannot hold a NUL.")
    content = bytearray()
    with file_errors("read", path), Path(path).open("rb") as file:
        while piece := file.read(_PIECE):
            content += piece
            if len(content) > largest:
                raise CldarknetError(f"{path} is too large: the limit is {megabytes(largest)}.")
    return bytes(content)
