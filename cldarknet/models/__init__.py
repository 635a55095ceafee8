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
from cldarknet.formats.kinds import refuse_other_formats, refuse_pytorch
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
    """A named model, an ONNX file, a cfg with its weights, or with neither the built-in model.

    One that cannot do `task` is refused. With `random`, a cfg's missing weights are made up.
    """
    for given in (model, weights):
        refuse_pytorch(given)
    refuse_other_formats(cfg)
    if model is None and cfg is None and weights is not None and is_whole_model(weights):
        model, weights = weights, None  # Ultralytics' users call the whole model its weights
    given_names = names
    fetch_weights = None if weights is None else lambda: weights
    if model is None and cfg is not None and (weights is not None or random):
        file = name = cfg
    elif cfg is not None or (model is None and weights is not None):
        raise CldarknetError(
            'give a model\'s name or an ONNX file, as in Detector("yolov4-tiny"), or both cfg= and '
            "weights=."
        )
    elif model is not None and is_whole_model(model):
        file = name = model
    else:
        from cldarknet.models import catalogue  # slow to import

        entry = catalogue.BUILT_IN if model is None else catalogue.find_model(model)
        name, names = entry.name, entry.names if names is None else names
        if isinstance(entry, catalogue.PublishedOnnx):
            entry.check(task, size, weights)
            names, file = _one_name_for_each(names, catalogue.COCO_CLASSES, name), entry.fetch()
        else:
            file, fetch_weights = entry.cfg, fetch_weights or (None if random else entry.fetch)
    folder = _READERS.get(_suffix(file), "darknet")  # editors add .txt to a cfg's name
    reader = import_module(f"{__name__}.{folder}.reader")
    loaded: Model = reader.read(file, fetch_weights, task, size)
    if letterbox is not None:
        if loaded.task == "obb" and not letterbox:
            raise CldarknetError(f"{name} finds rotated boxes, which stretching would shear.")
        fitted = replace(loaded.preprocess, fit="letterbox" if letterbox else "stretch")
        loaded = replace(loaded, preprocess=fitted)
    if names is None and loaded.names is None and is_whole_model(file):
        from cldarknet.models.catalogue import published_names

        names = published_names(file)
    if names is not None:
        loaded = replace(loaded, names=_one_name_for_each(names, loaded.classes, name))
    return replace(loaded, name=str(name), given_weights=weights, given_names=given_names)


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
