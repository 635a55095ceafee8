"""Reading text files, and writing any file whole or not at all."""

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
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    temporary = Path(path).with_name(f".{uuid4().hex[:12]}{Path(path).suffix}")
    with file_errors("write", path):
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
