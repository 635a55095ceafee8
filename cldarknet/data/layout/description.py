"""A folder's own description and class names, wherever they are."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.text import read_text
from cldarknet.data.layout.folders import contents
from cldarknet.formats.classes import are_numbers, first_difference
from cldarknet.formats.data import DataFile, is_description, read_data
from cldarknet.formats.labels import IMAGE_FOLDERS
from cldarknet.formats.names import read_names
from cldarknet.formats.yaml import is_yaml
from cldarknet.media.discovery import is_picture

log = logger(__name__)

_CHOOSE = "Choose with --names."


def description(files: Sequence[Path], has_names: bool) -> DataFile | None:
    """The outermost one. Of several, only the names count, and their folders give the split."""

    def rank(path: Path) -> tuple[int, bool, bool]:
        return len(path.absolute().parts), not is_yaml(path), path.stem != "data"

    ranked: dict[tuple[int, bool, bool], list[DataFile]] = {}
    for path in sorted(filter(_describes_a_set, files), key=rank):
        try:
            data = read_data(path, needs_pictures=False)
        except CldarknetError as error:
            if path.stem == "data" and not ranked:  # any other may be some program's settings
                raise
            log.warning(f"{path} is passed over: {error}")
        else:
            ranked.setdefault(rank(path), []).append(data)
    if not ranked:
        return None
    first, *others = best = ranked[min(ranked)]
    if not others:
        return first
    choices = {data.path: data.names for data in best if data.names}
    if len({path.parent for path in choices}) > 1:  # exports, whose labels --names cannot mend
        return _with_fullest(DataFile(first.path), choices, "Make them, and their labels, agree.")
    return _with_fullest(DataFile(first.path), {} if has_names else choices, _CHOOSE)


def with_usable_paths(data: DataFile) -> DataFile:
    """An export's paths may be of another machine, and its `valid` folder may be missing."""
    if not all(map(Path.exists, data.train)):
        return replace(data, train=[], valid=[])
    valid = [p for p in data.valid if (contents(p).pictures if p.is_dir() else p.is_file())]
    return replace(data, valid=valid)


def with_names(data: DataFile, files: Sequence[Path]) -> DataFile:
    """Numbers are names too, but give way to words: tools write them where they have none."""
    if data.names and not are_numbers(data.names):
        return data
    choices = {p: read_names(p) for p in files if is_names_file(p) and p.stat().st_size}
    words = {path: names for path, names in choices.items() if not are_numbers(names)}
    if not choices or (data.names and not words):
        return data
    data = _with_fullest(data, words or choices, _CHOOSE)
    log.info(f"Taking the class names from {data.names_file}.")
    return data


def names_files(files: Sequence[Path]) -> list[Path]:
    """Those that speak for the folders of these pictures and labels."""
    found: dict[Path, Path] = {}
    for folder in dict.fromkeys(file.parent for file in files):
        places = [export_of(folder) / "classes.txt"]
        with suppress(OSError):
            places += sorted(path for path in folder.iterdir() if is_names_file(path))
        for place in filter(os.path.isfile, places):
            found.setdefault(place.absolute(), place)
    return list(found.values())


def is_names_file(path: Path) -> bool:
    """classes.txt may also be the label file of classes.jpg."""
    if path.name.lower() == "classes.txt":
        return not any(map(is_picture, path.parent.glob(f"{path.stem}.*")))
    return path.suffix in (".names", ".labels") and not path.name.startswith(".")


def export_of(folder: Path) -> Path:
    """`images` and `labels` are the two halves of the folder above them."""
    return folder.parent if folder.name.lower() in (*IMAGE_FOLDERS, "labels") else folder


def _describes_a_set(path: Path) -> bool:
    """`init`'s own .data file does not count: pictures may have been added since."""
    if is_description(path):
        with suppress(CldarknetError):
            text = read_text(path, "replace")
            is_own = f"{path.stem}.train.txt" in text and not is_yaml(path)
            keys = "train|names|kpt_shape" + ("|task" if path.stem == "data" else "")
            return not is_own and bool(re.search(rf"""(?im)^[{{"']*({keys})["']? *[:=]""", text))
    return False


def _with_fullest(data: DataFile, choices: dict[Path, list[str]], advice: str) -> DataFile:
    """labelImg adds to its list as it goes, so one may be the start of another."""
    distinct = {tuple(names): path for path, names in choices.items()}
    if any(first_difference(*pair) is not None for pair in combinations(distinct, 2)):
        listed = ", ".join(map(str, distinct.values()))
        raise CldarknetError(f"these hold different class names: {listed}. {advice}")
    if not distinct:
        return data
    return replace(data, names=list(most := max(distinct, key=len)), names_file=distinct[most])
