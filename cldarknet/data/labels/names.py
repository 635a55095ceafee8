"""A set's class names: their order where it states none, and lists that contradict it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.data.labels.finder import Finder
from cldarknet.data.layout.description import export_of
from cldarknet.formats.classes import (
    are_numbers,
    first_difference,
    is_background,
    meaning,
    partners,
)
from cldarknet.formats.data import DataFile
from cldarknet.formats.labels import Problem
from cldarknet.formats.names import read_names
from cldarknet.media.discovery import natural_order


def names_in_labels(finder: Finder) -> list[str]:
    """COCO's by their ids, and CVAT's as it lists them. Any others follow in alphabetical order."""
    used = {str(name) for labels in finder.named for name in labels.classes}
    by_id = sorted((key, name) for own in finder.categories.values() for name, key in own.items())
    listed = [name for name in finder.listed_names if name in used or not is_background(name)]
    rest = sorted(used, key=lambda name: (natural_order(Path(f"_{name}"))[0], name))
    return list(dict.fromkeys([*(name for _, name in by_id), *listed, *rest]))


def near_namesakes(names: Sequence[str]) -> list[Problem]:
    """In labels whose names were typed, a slip makes a class of its own."""
    firsts: dict[str, str] = {}
    pairs = ((firsts.setdefault(meaning(name), name), name) for name in names)
    advice = "If they are one, list the classes in a classes.txt in the set's folder."
    return [
        Problem(f"{first!r} and {name!r} count as two classes. {advice}", is_error=False)
        for first, name in pairs
        if first != name
    ]


def names_beside(cfg: StrPath) -> Path:
    """Weights hold no names, so `init` lists a cfg's classes in this file."""
    return Path(cfg).with_suffix(".names")


def names_of_cfg(cfg: StrPath, classes: int) -> list[str] | None:
    """A list of another length is some other network's."""
    names = read_names(file) if (file := names_beside(cfg)).is_file() else []
    return names if len(names) == classes else None


def other_order(data: DataFile, cfg: StrPath, classes: int) -> list[Problem]:
    """Weights that learnt the set's order would later be read in that of the cfg's names."""
    names = names_of_cfg(cfg, classes) or []
    for own, its in partners(names, data.names or ()).items():
        if own != its:
            file, source = names_beside(cfg), data.names_file or data.name
            clash = f"{names[own]!r} is class {own} in {file}, but class {its} in {source}"
            advice = f"Make a cfg for this set with `cldarknet init`, or give {file} its order."
            return [Problem(f"{clash}. {advice}")]
    return []


def class_numbers(names: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """The place in `names` of those of `wanted` that it has, in the same or another spelling."""
    exact = {name: place for place, name in reversed(list(enumerate(names)))}
    near = {meaning(name): place for name, place in exact.items()}
    places = {name: exact.get(name, near.get(meaning(name))) for name in wanted}
    return {name: place for name, place in places.items() if place is not None}


def category_ids(
    finder: Finder, names: Sequence[str], first: Path | None
) -> list[int | None] | None:
    """Of each class. Files that number them differently give way to `first`."""
    ids: dict[int, int] = {}
    for path in sorted(finder.categories, key=lambda path: path != first):
        for name, place in class_numbers(names, list(own := finder.categories[path])).items():
            ids.setdefault(place, own[name])
    return list(map(ids.get, range(len(names)))) if ids else None


@dataclass
class NameLists:
    """Labels that were made with another list of classes would be taken for other classes."""

    data: DataFile
    model_names: StrPath | None = None  # a file that lists a model's classes, wherever it lies
    _lists: dict[tuple[str, ...], Path] = field(default_factory=dict)  # the folders' names so far

    def check(self, file: Path) -> list[Problem]:
        if self.model_names and file.resolve() == Path(self.model_names).resolve():
            return []
        try:
            names = read_names(file)
        except CldarknetError as error:
            return [Problem(f"{file} is not compared with the set's class names: {error}", False)]
        if are_numbers(names):
            return []
        data, home = self.data, export_of(file.absolute().parent)
        rivals = [
            (other, path)
            for other, path in self._lists.items()
            if export_of(path.absolute().parent) != home
        ]
        # The set may have other words for the classes, and a .names file may be some model's.
        pairs = partners(names, data.names or ())
        is_about_the_set = file.suffix != ".names" or len(pairs) == len(names)
        if data.names and is_about_the_set and any(own != its for own, its in pairs.items()):
            rivals.insert(0, (tuple(data.names), data.names_file or data.name))
        self._lists.setdefault(tuple(names), file)
        for other, path in rivals:
            if (k := first_difference(names, other)) is not None:
                clash = f"class {k} is {names[k]!r} in {file}, but {other[k]!r} in {path}"
                advice = "Renumber the labels that follow the wrong list, and correct or remove it."
                return [Problem(f"{clash}. {advice}")]
        return []
