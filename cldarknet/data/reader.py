"""The one way in which a labelled set is read."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.data.dataset import SPLITS, Dataset, Example, Split
from cldarknet.data.project import explore
from cldarknet.data.scan import Scan
from cldarknet.formats.data import DataFile, read_data
from cldarknet.formats.names import read_names


def read_dataset(
    source: StrPath,
    splits: Sequence[Split] = SPLITS,
    *,
    decode: bool = False,
    names: StrPath | None = None,
    task: str | None = None,
    keypoints: int = 0,
    classes: int | None = None,
    model_names: StrPath | None = None,
) -> Dataset:
    """Read a .data file, a data.yaml, a COCO file or a folder. Then call `stop_at_errors`.

    Only `splits` are read. A set without splits of its own comes whole, as the first of them.
    If just one is asked for, a set that lacks it is refused.
    `decode` checks every picture, and `names` is a file of class names to replace the set's.

    The rest tells of the model, where there is one: its `Model.task`, how many `keypoints` it
    gives each object, its number of `classes`, and the file that lists its names.
    """
    path = Path(source)
    if os.path.isdir(path):  # noqa: PTH112
        found = explore(path, names, decode)
        scan, parts = found.scan, {"train": found.train, "valid": found.valid, "test": []}
        own = {name: parts[name] for name in splits} if found.valid else {splits[0]: found.train}
        return _dataset(path, scan, own, found.source)
    data = read_data(path)
    if names:
        data = replace(data, names=(listed := read_names(names)), classes=len(listed))
    places = {"train": data.train, "valid": data.valid, "test": data.test}
    if list(splits) == ["train"]:
        places["train"] = data.train or data.valid
    elif len(splits) == 1 and not places[splits[0]]:
        raise CldarknetError(f"{path} names no `{splits[0]}` pictures.")
    classifier_names = data.names or [] if task == "classify" else None
    scan = Scan(data, data.classes or classes, classifier_names, model_names=model_names)
    read = {
        name: scan.validation(decode) if name == "valid" else scan.examples(places[name], decode)
        for name in splits
        if places[name]
    }
    return _dataset(path, scan, read, str(path))


def describe(source: StrPath) -> DataFile:
    """What is known without reading any labels. A folder or a COCO file has only the defaults."""
    path = Path(source)
    return DataFile(path) if os.path.isdir(path) else read_data(path)  # noqa: PTH112


def _dataset(path: Path, scan: Scan, own: dict[Split, list[Example]], source: str) -> Dataset:
    return Dataset(
        path=path,
        description=scan.data,
        train=own.get("train", []),
        valid=own.get("valid", []),
        test=own.get("test", []),
        problems=scan.problems,
        split_source=source,
    )
