"""How a folder of labelled photos is laid out: its description, its split and its class names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path

from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.text import read_text
from cldarknet.data.folders import contents
from cldarknet.formats.classes import are_numbers, first_difference
from cldarknet.formats.data import DataFile, is_description, read_data
from cldarknet.formats.labels import IMAGE_FOLDERS
from cldarknet.formats.lists import read_list
from cldarknet.formats.names import read_names
from cldarknet.formats.yaml import is_yaml
from cldarknet.media.discovery import is_picture

log = logger(__name__)

_CHOOSE = "Choose with --names."
_PARTS = {"train": "train(ing)?", "valid": "val(id|idation)?", "test": "test(ing)?"}
_FOLDER = r"(?i)(obj_|images[_-])?{}(?P<ending>(set|\d*)([ _-].*)?)"
# The endings that leave no doubt that a folder is a part of the set.
_PLAIN_ENDING = re.compile(r"([\W\d_]|set|data|split|part|batch|(image|img|photo|picture)s?|v\d)*")


def description(files: Sequence[Path], has_names: bool) -> DataFile | None:
    """The outermost one. Of several, only the names count, and their folders give the split."""

    def rank(path: Path) -> tuple[int, bool, bool]:
        return len(path.absolute().parts), not is_yaml(path), path.stem != "data"

    ranked = defaultdict(list)
    for path in filter(_describes_a_set, files):
        try:
            ranked[rank(path)].append(read_data(path, needs_pictures=False))
        except CldarknetError as error:
            log.warning(f"{path} is passed over: {error}")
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
    choices = {p: read_names(p) for p in files if _is_names_file(p.name) and p.stat().st_size}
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
            places += sorted(path for path in folder.iterdir() if _is_names_file(path.name))
        for place in filter(os.path.isfile, places):
            found.setdefault(place.absolute(), place)
    return list(found.values())


def export_of(folder: Path) -> Path:
    """`images` and `labels` are the two halves of the folder above them."""
    return folder.parent if folder.name.lower() in (*IMAGE_FOLDERS, "labels") else folder


def lists_among(files: Sequence[Path]) -> dict[str, list[Path]]:
    """The lists of pictures, such as train.txt, by the part of the set that they give."""
    return {
        part: [
            path
            for path in files
            if re.fullmatch(rf"(?i){word}[_-]?\d*\.txt", path.name) and _lists_pictures(path)
        ]
        for part, word in _PARTS.items()
    }


def parts_by_folder(
    folder: Path, pictures: Sequence[Path], names: Collection[str]
) -> dict[tuple[str, Path], list[Path]]:
    """The pictures of each folder such as `train2`, however deep. The others' part is ""."""
    inner = defaultdict(set)
    for parent in {picture.parent for picture in pictures}:
        for path in (parent, *parent.parents)[: len(parent.relative_to(folder).parts)]:
            inner[path.parent].add(path.name)

    @cache
    def parts_in(parent: Path) -> dict[str, str]:
        """`train` beside `bus` is a class."""
        classes = [path.name for path in parent.iterdir() if path.name in names]
        return _parts_among(inner[parent], classes if len(classes) > 1 else ())

    @cache
    def part_of(parent: Path) -> tuple[str, Path]:
        path = folder
        for name in parent.relative_to(folder).parts:
            if part := parts_in(path).get(name):
                return part, path / name
            path /= name
        return "", parent

    parts = defaultdict(list)
    for picture in pictures:
        parts[part_of(picture.parent)].append(picture)
    return parts


def _parts_among(folders: Collection[str], classes: Collection[str]) -> dict[str, str]:
    """`test_tubes` is no part. `val_night` is, beside `train_night` or beside parts alone."""
    found = {
        name: (part, match["ending"].lower())
        for name in folders
        for part, word in _PARTS.items()
        if (match := re.fullmatch(_FOLDER.format(word), name)) and name not in classes
    }
    sure = {
        name: part
        for name, (part, ending) in found.items()
        if _PLAIN_ENDING.fullmatch(ending)
        or any(other != part and same == ending for other, same in found.values())
    }
    if sure and len(found) == len(folders):
        return {name: part for name, (part, _) in found.items()}
    return sure


def _describes_a_set(path: Path) -> bool:
    """`init`'s own .data file does not count: pictures may have been added since."""
    if is_description(path):
        with suppress(CldarknetError):
            text = read_text(path, "replace")
            is_own = f"{path.stem}.train.txt" in text and not is_yaml(path)
            return not is_own and bool(re.search(r"""(?im)^[{"']*(train|names)["']? *[:=]""", text))
    return False


def _lists_pictures(path: Path) -> bool:
    """train1.txt may be the label file of a photo of a train."""
    return any(is_picture(Path(entry)) for _, entry in read_list(path))


def _is_names_file(name: str) -> bool:
    is_named_so = name.endswith((".names", ".labels")) or name.lower() == "classes.txt"
    return is_named_so and not name.startswith(".")


def _with_fullest(data: DataFile, choices: dict[Path, list[str]], advice: str) -> DataFile:
    """labelImg adds to its list as it goes, so one may be the start of another."""
    distinct = {tuple(names): path for path, names in choices.items()}
    if any(first_difference(*pair) is not None for pair in combinations(distinct, 2)):
        listed = ", ".join(map(str, distinct.values()))
        raise CldarknetError(f"these hold different class names: {listed}. {advice}")
    if not distinct:
        return data
    return replace(data, names=list(most := max(distinct, key=len)), names_file=distinct[most])
