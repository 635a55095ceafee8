"""Reading text files, and writing any file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from cldarknet.errors import CldarknetError, StrPath, file_errors


def read_lines(path: StrPath, errors: str = "strict") -> list[tuple[int, str]]:
    """Return (line number, stripped text) for each line of a UTF-8 file that is not blank."""
    not_text = CldarknetError(
        f"{path} is not UTF-8 text. If it is the right file, save it as UTF-8."
    )
    try:
        with file_errors("read", path):
            text = Path(path).read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    lines = (line.strip() for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


@contextmanager
def replacing(path: StrPath, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds.

    A `durable` file survives a power cut, and what a killed process left of it is reused.
    """
    stem = f"{Path(path).stem}.partial" if durable else uuid4().hex[:12]
    temporary = Path(path).with_name(f".{stem}{Path(path).suffix}")
    with file_errors("write", path):
        try:
            yield temporary
            if durable:
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def prepare_folder(folder: Path) -> None:
    with file_errors("write in", folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
