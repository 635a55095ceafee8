"""Results as text, each written at once: JSON lines, events, a table, and Darknet's array."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, TypeVar

from cldarknet.base.errors import file_errors
from cldarknet.base.output import (
    Origin,
    Output,
    ReadOrigin,
    check_spares_inputs,
    choose_another,
    is_stream,
    prepare_folder,
)
from cldarknet.cli import console
from cldarknet.cli.run.inputs import given_files
from cldarknet.formats.json_results import ARRAY_END, LIVE_ARRAY, LIVE_LINES, read_origin
from cldarknet.formats.result_logs import (
    COLUMNS,
    LIVE_EVENTS,
    LIVE_TABLE,
    events_origin,
    table_origin,
    table_rows,
    table_text,
)
from cldarknet.results.records import Record

_Self = TypeVar("_Self", bound="ResultFile")
_Lines = TypeVar("_Lines", bound="Lines")


class ResultFile:
    """A file for results, or none. An earlier one stays until there is something to replace it.

    A live run gives the `log` that it writes, and adds to an earlier one of that form.
    """

    def __init__(
        self,
        name: str | None,
        option: str,
        force: bool,
        log: Origin | None,
        read_origin: ReadOrigin = read_origin,
    ) -> None:
        self._output: Output | None = None
        self._file: BinaryIO | None = None
        self._is_stream = self._goes_on = False
        if not name:
            return
        check_spares_inputs(name, given_files(option), option)
        path, advice = Path(name), choose_another(option)
        with file_errors("write", path):
            self._is_stream = is_stream(path)
            if log and path.is_file() and not self._is_stream and read_origin(path) == log:
                self._output = Output(path, False, f"Choose another {option}.", lambda _: Origin())
                self._goes_on = True
            else:
                self._output = Output(path, force, advice, read_origin)
        if not (self._is_stream or self._goes_on):
            prepare_folder(path.parent)

    def __enter__(self: _Self) -> _Self:
        if self._output and self._goes_on:
            with file_errors("write", self._output.path):
                self._output.hold()
                self._file = self._output.path.open("r+b", buffering=0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()
        if self._output:
            self._output.close()

    def _put(self, text: bytes, over: bytes = b"") -> None:
        """Add all of `text` or none. It takes the place of `over`, with which the file ends."""
        if (output := self._output) is None:
            return
        with file_errors("write", output.path):
            if self._is_stream:  # which may be a log that stdout was sent to
                self._file = self._file or output.path.open("ab", buffering=0)
                _write_all(self._file, text)
            elif self._file:
                _append(self._file, text, over)
            else:
                output.write(text, hold=True)
                self._file = output.path.open("r+b", buffering=0)


class Lines(ResultFile):
    """Writes to a file, to stdout ("-") or nowhere."""

    def __init__(
        self, name: str | None, option: str, force: bool, log: Origin | None, origin: ReadOrigin
    ) -> None:
        self.is_wanted, self.is_stdout = name is not None, name == "-"
        super().__init__(None if self.is_stdout else name, option, force, log, origin)

    def __enter__(self: _Lines) -> _Lines:
        super().__enter__()
        if self._file:
            self._file.seek(-1, os.SEEK_END)
            if self._file.read() != b"\n":  # a power cut tore the last line
                self._put(b"\n")
        return self

    def _add(self, text: bytes) -> None:
        if self.is_stdout:
            console.result(text.decode().replace("\r\n", "\n"), end="")
        else:
            self._put(text)


class JsonLines(Lines):
    def __init__(self, name: str | None, force: bool, is_live: bool = False) -> None:
        super().__init__(name, "--json", force, LIVE_LINES if is_live else None, read_origin)

    def write(self, record: object) -> None:
        self._add(f"{json.dumps(record)}\n".encode())


class EventLines(Lines):
    def __init__(self, name: str | None, force: bool, is_live: bool) -> None:
        super().__init__(name, "--events", force, LIVE_EVENTS if is_live else None, events_origin)

    def write(self, events: Sequence[object]) -> None:
        """Call it for every frame: a run without events must not leave an earlier run's."""
        if events or not (self._file or self.is_stdout):
            self._add("".join(f"{json.dumps(event)}\n" for event in events).encode())


class Table(Lines):
    """A row for each object, as CSV."""

    def __init__(self, name: str | None, force: bool, is_live: bool) -> None:
        super().__init__(name, "--csv", force, LIVE_TABLE if is_live else None, table_origin)
        self._heading: list[Sequence[object]] = [] if self._goes_on else [COLUMNS]

    def write(self, record: Record) -> None:
        if rows := [*self._heading, *table_rows(record)]:
            self._add(table_text(rows))
            self._heading = []


class JsonArray(ResultFile):
    """The file is a whole array after every entry, so a kill loses nothing."""

    def __init__(self, name: str | None, flag: str, force: bool, is_live: bool = False) -> None:
        super().__init__(name, flag, force, LIVE_ARRAY if is_live else None)
        self._has_entries = self._goes_on

    def __exit__(self, *error: object) -> None:
        try:
            if self._has_entries and self._is_stream:
                self._put(ARRAY_END)
            elif not self._has_entries and not any(error):
                self._put(b"[" + ARRAY_END)
        finally:
            super().__exit__()

    def write(self, text: bytes) -> None:
        end = b"" if self._is_stream else ARRAY_END
        self._put((b", \n" if self._has_entries else b"[\n") + text + end, over=end)
        self._has_entries = True


def _append(file: BinaryIO, text: bytes, over: bytes) -> None:
    start = file.seek(-len(over), os.SEEK_END)
    try:
        _write_all(file, text)
    except OSError:
        file.truncate(file.seek(start) + len(over))
        file.write(over)
        raise


def _write_all(file: BinaryIO, text: bytes) -> None:
    """A disk that is nearly full takes a part, and reports no error until the next write."""
    while text:
        text = text[file.write(text) :]
