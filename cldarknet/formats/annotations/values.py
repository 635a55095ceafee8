"""The values of a JSON label file, each checked for what its key needs."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import LARGEST_JSON
from cldarknet.base.text import read_text
from cldarknet.formats.annotations.objects import Floats
from cldarknet.formats.annotations.shapes import ShapeError, class_name

Record = dict[str, Any]

LARGEST_NUMBER = 1e15

_FLAGS = {None: False, 0: False, "0": False, "false": False, 1: True, "1": True, "true": True}


def read_json(path: Path, object_hook: Callable[[Record], object] | None = None) -> Any:
    try:
        return json.loads(read_text(path, largest=LARGEST_JSON), object_hook=object_hook)
    except json.JSONDecodeError as error:
        where = f"{path}, line {error.lineno}, column {error.colno}"
        raise CldarknetError(f"{where}: this is not whole, valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise CldarknetError(f"{path} nests too deeply, or has an endless number.") from None


def number(value: Any, key: str) -> float:
    """Some converters write numbers as text."""
    try:
        if abs(result := float(value)) < LARGEST_NUMBER:
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ShapeError(f"`{key}` holds {shown(value)}, where it needs a number.")


def rows_of(values: Any, columns: int, key: str) -> Floats:
    """From a flat list, or from a list of rows."""
    with suppress(TypeError, ValueError, OverflowError):
        table = np.array(values, np.float64)
        is_shaped = table.ndim == 1 or table.shape[1:] == (columns,)
        if is_shaped and np.abs(table).max(initial=0) < LARGEST_NUMBER:
            return table.reshape(-1, columns).copy()  # a view would keep two arrays alive
    raise ShapeError(f"`{key}` must hold {columns} numbers for each point.")


def flag(record: Record, key: str) -> bool:
    value = record.get(key)
    try:
        return _FLAGS[value.lower() if isinstance(value, str) else value]
    except (KeyError, TypeError):
        raise ShapeError(f"`{key}` is 0 or 1, not {shown(value)}.") from None


def name(value: object) -> str:
    return class_name(str(value) if isinstance(value, str | int) else "")


def size(record: Record, width: str, height: str) -> tuple[int, int]:
    """Tools write null if they could not open the picture."""
    try:
        return round(number(record.get(width), width)), round(number(record.get(height), height))
    except ShapeError:
        return 0, 0


def inner(record: Record, key: str) -> Record:
    return value if isinstance(value := record.get(key), dict) else {}


def shown(value: object) -> str:
    kinds = {list: "a list", dict: "an object", type(None): "nothing"}
    return kinds.get(type(value)) or repr(value)[:30]
