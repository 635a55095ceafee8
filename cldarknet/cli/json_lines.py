"""`--json`: one line for each result, written at once."""

import json
from pathlib import Path
from typing import BinaryIO

from cldarknet.cli import console
from cldarknet.cli.outputs import refusal
from cldarknet.errors import file_errors
from cldarknet.formats.files import prepare_folder


class JsonLines:
    """Writes to a file, to stdout ("-") or nowhere. Every record starts with `first_key`.

    An earlier file stays as it is until there is a first record to replace it with.
    """

    def __init__(self, name: str | None, first_key: str, force: bool) -> None:
        self.is_wanted, self.is_stdout = name is not None, name == "-"
        self._path = Path(name) if name and not self.is_stdout else None
        self._file: BinaryIO | None = None
        if self._path is None:
            return
        start = f'{{"{first_key}": '.encode()
        with file_errors("write", self._path):
            if self._path.is_file() or self._path.is_dir():
                with self._path.open("r+b") as earlier:
                    if not force and earlier.read(len(start)) not in (start, b""):
                        raise refusal(f"{name} exists, and holds no earlier results", "--json")
            elif not self._path.exists():
                prepare_folder(self._path.parent)

    def __enter__(self) -> "JsonLines":
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def write(self, record: object) -> None:
        if self.is_stdout:
            console.result(json.dumps(record))
        elif self._path:
            with file_errors("write", self._path):
                self._file = self._file or self._path.open("wb", buffering=0)
                self._file.write(f"{json.dumps(record)}\n".encode())
