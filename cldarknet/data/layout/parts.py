"""Which part of a set a picture is in, as the names of lists, folders and files tell."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from cldarknet.formats.labels import IMAGE_FOLDERS, Problem
from cldarknet.formats.lists import read_list
from cldarknet.media.discovery import is_picture

Groups = dict[tuple[str, Path], list[Path]]  # pictures, by their part and the place that says so

_PARTS = {"train": "train(ing)?", "valid": "val(id|idation)?", "test": "test(ing)?"}
_FOLDER = r"(?i)(obj_|images[_-])?{}(?P<ending>(set|\d*)([ _-].*)?)"
# The endings that leave no doubt that a folder is a part of the set.
_PLAIN_ENDING = re.compile(r"([\W\d_]|set|data|split|part|batch|(image|img|photo|picture)s?|v\d)*")


def part_in(name: str) -> str:
    """The one part that a word in a name such as instances_val2017 stands for, or else ""."""
    words = re.findall("[a-z]+", name.lower())
    found = [part for part, word in _PARTS.items() if any(re.fullmatch(word, w) for w in words)]
    return found[0] if len(found) == 1 else ""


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


def by_folder(folder: Path, pictures: Sequence[Path], names: Collection[str]) -> Groups:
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


def by_image_sets(
    files: Sequence[Path], pictures: Sequence[Path], problems: list[Problem]
) -> Groups:
    """VOC's lists in ImageSets/Main, which name pictures without their folder and suffix."""
    lists = defaultdict(list)
    for path in files:
        if re.fullmatch(r"(?i).*/ImageSets/Main/[^/]*\.txt", path.absolute().as_posix()):
            lists[path.absolute().parents[2]].append(path)
    groups: Groups = {}
    rest = dict.fromkeys(pictures)
    for root, own in lists.items():
        if not any((kinds := _kinds_of_lists(own)).values()):
            continue
        below = [picture for picture in pictures if picture.absolute().is_relative_to(root)]
        named = _by_entry(below, root)
        for path, part in kinds.items():
            entries = [entry for _, entry in read_list(path)]
            groups[part, path] = [p for entry in entries for p in named.get(_plain(entry), ())]
            if missing := [entry for entry in entries if _plain(entry) not in named]:
                some = f"{len(missing):,} of the {len(entries):,} pictures of {path}"
                text = f"{some} are not there. The first is {missing[0]}."
                problems.append(Problem(text, is_error=part != "test"))
        held = {p for (part, _), some in groups.items() if part == "valid" for p in some}
        for path in (path for path in own if path.stem.lower() == "trainval"):
            if ("train", path) in groups:
                groups["train", path] = [p for p in groups["train", path] if p not in held]
        for picture in below:
            rest.pop(picture, None)
    for picture in rest if groups else ():
        groups.setdefault(("", picture.parent), []).append(picture)
    return groups


def _kinds_of_lists(lists: Sequence[Path]) -> dict[Path, str]:
    """Without VOC's lists for each class, such as cat_train.txt. CVAT's subsets have any name."""
    stems = {path.stem.lower() for path in lists}
    kinds = {
        path: part_in(path.stem)
        for path in lists
        if not any(path.stem.lower().endswith(f"_{stem}") for stem in stems)
    }
    both = {path: "train" for path in kinds if path.stem.lower() == "trainval"}
    if "train" in kinds.values():
        return {path: part for path, part in kinds.items() if path not in both}
    return kinds | both


def _by_entry(pictures: Sequence[Path], root: Path) -> dict[str, list[Path]]:
    """Each way in which a list may name them. A mask has its picture's name, in another folder."""
    named = defaultdict(list)
    paths = {picture: picture.absolute().relative_to(root).parts for picture in pictures}
    inner = {picture: own for picture, own in paths.items() if own[0].lower() in IMAGE_FOLDERS}
    for picture, own in (inner or paths).items():
        for start in range(len(own)):
            entry = _plain("/".join(own[start:]))
            named[entry].append(picture)
            named[entry.rpartition(".")[0]].append(picture)
    return named


def _plain(entry: str) -> str:
    return unicodedata.normalize("NFC", entry).replace("\\", "/").casefold()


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


def _lists_pictures(path: Path) -> bool:
    """train1.txt may be the label file of a photo of a train."""
    return any(is_picture(Path(entry)) for _, entry in read_list(path))
