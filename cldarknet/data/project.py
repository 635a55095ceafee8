"""A set as `init` stores it: split, named, and described by a .data file and its lists."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.text import listed
from cldarknet.data.dataset import SPLITS, Dataset, Example
from cldarknet.data.layout.listing import list_pictures
from cldarknet.data.split import ONE_IN, copies_across, pictures_per_class, split
from cldarknet.formats.data import DataFile
from cldarknet.formats.lists import LIST_SUFFIXES, as_entry

log = logger(__name__)


def make_project(dataset: Dataset) -> tuple[Dataset, str]:
    """Stop at the set's errors, and split it if it has no split. Also say how it was split."""
    how = f"as in {dataset.split_source}"
    if not (dataset.train and dataset.valid):
        train, valid = split(dataset.train or dataset.valid)
        dataset = replace(dataset, train=train, valid=valid, valid_is_test=False)
        how = "a fifth is held back" if valid else "each is needed to train a class"
    dataset.problems.extend(copies_across(dataset))
    dataset.stop_at_errors()
    if not pictures_per_class([*dataset.train, *dataset.valid]):
        raise CldarknetError(f"the label files of {dataset.path} hold no boxes.")
    if len(dataset.train) + len(dataset.valid) < 2:
        raise CldarknetError("training needs more than one picture.")
    if not dataset.description.names:
        log.warning("no class names were found, so classes are numbered. --names gives them.")
    _warn_of_unserved_classes(dataset.names, dataset.train, dataset.valid)
    return dataset, how


def project_files(dataset: Dataset, name: str) -> dict[Path, str]:
    """The text of NAME.data, of NAME.names, and of the lists that the set does not have itself."""
    data, names, here = dataset.description, dataset.names, Path(name).parent
    texts = {Path(f"{name}.names"): "".join(f"{label}\n" for label in names)}
    paths: dict[str, Path] = {}
    for part, places in zip(SPLITS, (data.train, data.valid, data.test), strict=True):
        if examples := dataset.split(part):
            if _is_list_of(places, examples):
                paths[part] = places[0]
            else:
                paths[part] = path = Path(f"{name}.{part}.txt")
                texts[path] = "".join(f"{_seen_from(here, one.image)}\n" for one in examples)
    if dataset.valid_is_test and "valid" in paths:
        paths["test"] = paths["valid"]
    entries = [*paths.items(), ("names", Path(f"{name}.names"))]
    entries += [("annotations", path) for path in data.annotations]
    values = [
        ("classes", len(names)),
        *((key, _seen_from(here, path)) for key, path in entries),
        ("task", data.task),
        ("kpt_shape", data.kpt_shape and "{}, {}".format(*data.kpt_shape)),
        ("backup", "backup"),
    ]
    text = "".join(f"{key} = {value}\n" for key, value in values if value)
    return {Path(f"{name}.data"): text, **texts}


def _is_list_of(places: Sequence[Path], examples: Sequence[Example]) -> bool:
    """The new .data file will look in the working directory first, which must give the same."""
    if len(places) != 1 or places[0].suffix.lower() not in LIST_SUFFIXES:
        return False
    again = list_pictures(DataFile(Path("new.data"), working_directory_first=True), places)
    return [path.resolve() for path in again.pictures] == [e.image.resolve() for e in examples]


def _seen_from(folder: Path, path: Path) -> str:
    return as_entry(str(path) if path.is_absolute() else os.path.relpath(path, folder))


def _warn_of_unserved_classes(
    names: Sequence[str], train: Sequence[Example], valid: Sequence[Example]
) -> None:
    trained, validated = pictures_per_class(train), pictures_per_class(valid)
    lacks: dict[str, Callable[[int], object]] = {
        "no box": lambda k: not trained[k] and not validated[k],
        "no picture to train on": lambda k: not trained[k] and validated[k],
        "no picture to validate": lambda k: trained[k] >= ONE_IN and not validated[k],
    }
    for lack, applies in lacks.items():
        if some := [repr(name) for k, name in enumerate(names) if applies(k)]:
            log.warning(f"{len(some)} of {len(names)} classes have {lack}: {listed(some, 20)}.")
