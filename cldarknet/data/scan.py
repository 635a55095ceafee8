"""Labelled pictures, and the scan that finds what is wrong with them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cldarknet.base.display import tracked
from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.base.workers import Workers
from cldarknet.data.coordinates import wrong_coordinates
from cldarknet.data.dataset import THREADS, Example
from cldarknet.data.folders import contents
from cldarknet.data.layout import export_of, names_files
from cldarknet.data.other_labels import missing_labels
from cldarknet.data.path_classes import classes_in
from cldarknet.formats.annotations.objects import ROW, Objects
from cldarknet.formats.classes import are_numbers, first_difference, partners
from cldarknet.formats.data import DataFile
from cldarknet.formats.labels import (
    NO_BOXES,
    Boxes,
    Problem,
    find_difficult_file,
    hold_the_same,
    label_files,
    read_boxes,
)
from cldarknet.formats.lists import locate, read_list
from cldarknet.formats.marks import has_drawn_boxes
from cldarknet.formats.names import read_names
from cldarknet.media.discovery import is_picture
from cldarknet.media.images.reader import read_header, read_image


@dataclass
class Scan:
    """`classifier_names` are searched for in the pictures' paths, in place of label files."""

    data: DataFile
    classes: int | None
    classifier_names: Sequence[str] | None = None
    problems: list[Problem] = field(default_factory=list)
    model_names: StrPath | None = None  # a file that lists a model's classes, wherever it lies
    _lists: dict[tuple[str, ...], Path] = field(default_factory=dict)  # the folders' names so far

    def examples(self, places: Sequence[Path], decode: bool) -> list[Example]:
        source = ", ".join(map(str, self.sources(places)))
        return self.of_pictures(self.pictures(places), decode, source)

    def sources(self, places: Sequence[Path]) -> Sequence[Path]:
        """What a message calls them. A description may list the pictures itself."""
        return [self.data.path] if any(map(is_picture, places)) else places

    def validation(self, decode: bool) -> list[Example]:
        """Darknet's `difficult` list runs beside `valid`, and its labels are the hard boxes."""
        examples = self.examples(self.data.valid, decode)
        if not self.data.difficult:
            return examples
        twins = self.pictures(self.data.difficult, must_exist=False)
        if len(twins) != len(examples):
            counts = f"{len(twins)} pictures, but the valid list has {len(examples)}"
            self.problems.append(Problem(f"{self.data.difficult[0]} has {counts}."))
            return examples
        pairs = zip(examples, map(self._label_file, twins), strict=True)
        return [
            _with_objects(replace(example, difficult=self._boxes(label)))
            for example, label in pairs
        ]

    def pictures(self, places: Sequence[Path], must_exist: bool = True) -> list[Path]:
        found = []
        for place in places:
            if os.path.isdir(place):  # noqa: PTH112
                below = contents(place, self.data.names or ())
                found += below.pictures
                self.problems += below.problems
                continue
            if not os.path.lexists(place):
                advice = "Its paths can start from its own folder."
                raise CldarknetError(
                    f"{self.data.path} names {place}, which is not there. {advice}"
                )
            if is_picture(place):
                found.append(place)
                continue
            folders = place.parent, self.data.path.parent
            for number, line in read_list(place):
                image = locate(line, folders, self.data.working_directory_first)
                if must_exist and not os.path.isfile(image):  # noqa: PTH113
                    is_absolute = line[0] in "/\\" or ":" in line[:2]  # perhaps on another machine
                    advice = " A list's paths can start from its own folder." if is_absolute else ""
                    text = f"{place}, line {number}: there is no {line}.{advice}"
                    self.problems.append(Problem(text))
                else:
                    found.append(image)
        return found

    def of_pictures(self, pictures: Sequence[Path], decode: bool, source: str) -> list[Example]:
        if not pictures:
            self.problems.append(Problem(f"{source} gives no pictures."))
        if self.classifier_names is not None:
            boxes, problems = classes_in(pictures, self.classifier_names)
            difficult = [NO_BOXES] * len(pictures)
            self.problems += problems
        else:
            labels = list(map(self._label_file, pictures))
            self._check_shared(pictures, labels)
            for file in names_files([*pictures, *filter(None, labels)]):
                self._check_names(file)
            missing = [image for image, label in zip(pictures, labels, strict=True) if not label]
            if missing:
                self.problems.append(missing_labels(missing, len(pictures), source))
            boxes, difficult = [], []
            for label in labels:
                boxes.append(self._boxes(label))
                difficult.append(self._boxes(label and find_difficult_file(label)))
            if problem := wrong_coordinates(pictures, boxes, source):
                self.problems.insert(0, problem)
        if not decode and self.classifier_names is not None:
            return list(map(Example, pictures, boxes, difficult))
        with Workers(THREADS) as pool:
            measured = pool.map(_size_of if decode else _stated_size, pictures)
            sizes = list(tracked(measured, "Checking", len(pictures)))
        self.problems += [size for size in sizes if isinstance(size, Problem)]
        known = [(0, 0) if isinstance(size, Problem) else size for size in sizes]
        examples = map(Example, pictures, boxes, difficult, known)
        return [_with_objects(example) for example in examples]

    def warn(self, text: str) -> None:
        self.problems.append(Problem(text, is_error=False))

    def _label_file(self, image: Path) -> Path | None:
        """Saved predictions, or an old export, may lie where they would hide the true labels."""
        files = label_files(image)
        for other in files[1:]:
            if not hold_the_same(files[0], other):
                clash = f"{image} has two label files that differ: {files[0]} and {other}"
                self.problems.append(Problem(f"{clash}. Remove the wrong one."))
        return files[0] if files else None

    def _check_shared(self, pictures: Sequence[Path], labels: Sequence[Path | None]) -> None:
        """That is right for one scene in two forms, such as colour and infrared."""
        owners: dict[Path, Path] = {}
        for image, label in zip(pictures, labels, strict=True):
            if label and (owner := owners.setdefault(label, image)) != image:
                self.warn(f"{owner} and {image} both take their boxes from {label}.")
                return

    def _check_names(self, file: Path) -> None:
        """Labels that were made with another list of classes would be taken for other classes."""
        if self.model_names and file.resolve() == Path(self.model_names).resolve():
            return
        try:
            names = read_names(file)
        except CldarknetError as error:
            self.warn(f"{file} is not compared with the set's class names: {error}")
            return
        if are_numbers(names):
            return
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
            rivals.insert(0, (tuple(data.names), data.names_file or data.path))
        self._lists.setdefault(tuple(names), file)
        for other, path in rivals:
            if (k := first_difference(names, other)) is not None:
                clash = f"class {k} is {names[k]!r} in {file}, but {other[k]!r} in {path}"
                advice = "Renumber the labels that follow the wrong list, and correct or remove it."
                self.problems.append(Problem(f"{clash}. {advice}"))
                return

    def _boxes(self, label: Path | None) -> Boxes:
        if label is None:
            return NO_BOXES
        boxes, problems = read_boxes(label, self.classes)
        self.problems += problems
        return boxes


def _with_objects(example: Example) -> Example:
    both = np.concatenate((example.boxes, example.difficult)).astype(np.float64)
    rows, sides = np.zeros(len(both), ROW), both[:, 3:] * example.size
    rows["class_id"], rows["place"] = both[:, 0], np.arange(len(both)) + 1
    rows["box"] = np.hstack((both[:, 1:3] * example.size - sides / 2, sides))
    rows["area"], rows["is_difficult"][len(example.boxes) :] = sides.prod(axis=1), True
    file = next(iter(label_files(example.image)), None)
    return replace(example, objects=Objects(rows=rows, file=file))


def _stated_size(image: Path) -> tuple[int, int] | Problem:
    try:
        return read_header(image)[0]
    except CldarknetError as error:
        return Problem(str(error))


def _size_of(image: Path) -> tuple[int, int] | Problem:
    try:
        height, width, _ = read_image(image).shape
        with file_errors("read", image):
            if has_drawn_boxes(image):  # a network would learn to find those
                advice = "Label the original, as `detect --save-labels --no-save` can."
                return Problem(f"{image} has boxes drawn on it by cldarknet. {advice}")
    except CldarknetError as error:
        return Problem(str(error))
    return width, height
