"""What a file says of itself. Any of it may be missing."""

import ast
import json
import warnings
from typing import Any

from cldarknet.base.errors import logger
from cldarknet.base.limits import LARGEST_TEXT
from cldarknet.models.onnx.file import OnnxFile

_log = logger(__name__)


def is_ours(file: OnnxFile) -> bool:
    """Tools that rewrite a file may name themselves as its producer, but keep these."""
    return file.metadata["producer"] == "cldarknet" or (
        "letterbox" in file.metadata and "output_0" in file.outputs
    )


def value_of(file: OnnxFile, key: str) -> Any:
    """We write JSON, and Ultralytics writes Python's notation. None if it is neither."""
    text = file.metadata.get(key, "")[:LARGEST_TEXT]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a stray backslash in a name
            return json.loads(text) if is_ours(file) else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def names_of(file: OnnxFile, classes: int) -> list[str] | None:
    names = value_of(file, "names")
    if isinstance(names, dict):  # whose keys may be in any order
        by_number = {str(key): name for key, name in names.items()}
        names = [by_number.get(str(number)) for number in range(len(names))]
    if isinstance(names, list) and len(names) == classes and None not in names:
        return [str(name) for name in names]
    if "names" in file.metadata:
        _log.warning(
            f"the names in {file.path} do not fit its {classes} classes, so they are not used."
        )
    return None


def counts_of(file: OnnxFile, key: str) -> list[int]:
    """A whole number or a list of them. Empty if it is anything else."""
    value = value_of(file, key)
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values if all(isinstance(one, int) and one > 0 for one in values) else []
