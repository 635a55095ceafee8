"""From a model's files, or its name, to a Model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from cldarknet.base.arguments import Size
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.formats.classes import one_for_each
from cldarknet.formats.names import read_names
from cldarknet.graph.model import Model, Task

Names = StrPath | Sequence[str] | Mapping[int, str] | None

# Each suffix, and the folder whose reader.py has `read`. Only the one in use is imported.
_READERS = {".cfg": "darknet", ".onnx": "onnx"}


def load(
    model: StrPath | None = None,
    cfg: StrPath | None = None,
    weights: StrPath | None = None,
    names: Names = None,
    *,
    task: Task | None = None,
    size: Size = None,
    letterbox: bool | None = None,
    random: bool = False,
) -> Model:
    """A named model, a cfg with its weights, or with neither the built-in model.

    One that cannot do `task` is refused. With `random`, weights that are not given are made up.
    """
    fetch_weights = None if weights is None else lambda: weights
    if model is None and cfg is not None and (weights is not None or random):
        file = name = cfg
    elif cfg is not None or (model is None and weights is not None):
        raise CldarknetError(
            'give a model\'s name, as in Detector("yolov4-tiny"), or both cfg= and weights=.'
        )
    elif model is not None and is_whole_model(model):
        file = name = model
    else:
        from cldarknet.models.catalogue import BUILT_IN, find_model  # slow to import

        entry = BUILT_IN if model is None else find_model(model)
        file, name, names = entry.cfg, entry.name, entry.names if names is None else names
        fetch_weights = fetch_weights or (None if random else entry.fetch)
    folder = _READERS.get(_suffix(file), "darknet")  # editors add .txt to a cfg's name
    reader = import_module(f"{__name__}.{folder}.reader")
    loaded: Model = reader.read(file, fetch_weights, task, size)
    if letterbox is not None:
        if loaded.task == "obb" and not letterbox:
            raise CldarknetError(f"{name} finds rotated boxes, which stretching would shear.")
        fitted = replace(loaded.preprocess, fit="letterbox" if letterbox else "stretch")
        loaded = replace(loaded, preprocess=fitted)
    if names is not None:
        loaded = replace(loaded, names=_one_name_for_each(names, loaded.classes, name))
    return replace(loaded, name=str(name))


def is_whole_model(path: StrPath) -> bool:
    """Whether a reader takes this file by itself. A cfg needs its weights beside it."""
    return _suffix(path) in _READERS.keys() - {".cfg"}


def _suffix(path: StrPath) -> str:
    return Path(str(path)).suffix.lower()


def _one_name_for_each(names: Names, classes: int, model: StrPath) -> list[str]:
    if isinstance(names, str | os.PathLike):
        source, labels = str(names), read_names(names)
    elif isinstance(names, Mapping) and set(names) == set(range(len(names))):
        source, labels = "the mapping", [str(names[number]) for number in range(len(names))]
    elif isinstance(names, Sequence | np.ndarray):
        source, labels = "the list", [str(name) for name in names]
    else:
        raise CldarknetError("names is a file, a list, or a mapping from every class's number.")
    return one_for_each(labels, classes, source, model)
