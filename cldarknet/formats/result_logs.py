"""The files of `--events` and `--csv`, and how a later run knows them for results."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cldarknet.base.output import Kind, Origin

LIVE_EVENTS, LIVE_TABLE = Origin(Kind.LIVE, "events"), Origin(Kind.LIVE, "table")
_FRAME, _OBJECT = "source frame time timestamp", "track_id class_id label confidence"
COLUMNS = f"{_FRAME} {_OBJECT} left top right bottom".split()

_EVENT = {"event", "name", "track_id", "label", "source", "frame", "time"}
_FORMULA = tuple("=+-@\t\r")  # a spreadsheet would run text that starts so


def table_rows(record: Mapping[str, Any]) -> Iterator[list[object]]:
    """One for each object in a picture's JSON."""
    for entry in record["detections"]:
        yield [*map({**record, **entry}.get, COLUMNS[:-4]), *entry["box"]]


def table_text(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def table_origin(path: Path) -> Origin | None:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            rows = csv.reader(file)
            if next(rows, COLUMNS) != COLUMNS:
                return None
            for row in rows:
                if len(row) != len(COLUMNS):
                    return None
                if row[COLUMNS.index("timestamp")]:
                    return LIVE_TABLE
        except csv.Error:
            return None
    return Origin()


def events_origin(path: Path) -> Origin | None:
    with path.open("rb") as file:
        if file.read(len(start := b'{"event"')) not in (start, b""):
            return None
        file.seek(0)
        for line in file:
            try:
                keys = set(json.loads(line))
            except (ValueError, TypeError, RecursionError):
                return None
            if not _EVENT <= keys <= _EVENT | {"direction", "duration", "timestamp", "clip"}:
                return None
            if "timestamp" in keys:
                return LIVE_EVENTS
    return Origin()


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value
