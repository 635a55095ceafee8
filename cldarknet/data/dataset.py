"""Labelled pictures, and the scan that finds what is wrong with them."""

import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cldarknet.base.display import tracked
from cldarknet.base.errors import CldarknetError, file_errors, logger
from cldarknet.base.limits import LARGEST_XML
from cldarknet.base.workers import Workers
from cldarknet.data.coordinates import other_coordinates
from cldarknet.data.copies import originals
from cldarknet.data.folders import contents
from cldarknet.data.other_labels import possible_labels, unread_labels
from cldarknet.formats.data import DataFile
from cldarknet.formats.labels import (
    Boxes,
    Problem,
    find_difficult_file,
    label_files,
    read_boxes,
)
from cldarknet.formats.lists import locate, read_list
from cldarknet.formats.marks import has_drawn_boxes
from cldarknet.media.discovery import is_picture
from cldarknet.media.images.reader import read_image

log = logger(__name__)

THREADS = min(os.cpu_count() or 1, 16)

_NO_BOXES = np.zeros((0, 5), np.float32)
_USUAL_BACKGROUND = 0.05  # COCO has 1% without labels, beside a JSON too large to look into
_SHOWN = 10  # problems, outside `check`


@dataclass(frozen=True, eq=False)
class Example:
    image: Path
    boxes: Boxes  # for a classifier, one row with its class
    difficult: Boxes
    size: tuple[int, int] = (0, 0)  # width and height, once it has been decoded


@dataclass
class Scan:
    """`classifier_names` are searched for in the pictures' paths, in place of label files."""

    data: DataFile
    classes: int | None
    classifier_names: Sequence[str] | None = None
    problems: list[Problem] = field(default_factory=list)

    def examples(self, places: Sequence[Path], decode: bool) -> list[Example]:
        source = ", ".join(map(str, [self.data.path] if any(map(is_picture, places)) else places))
        return self.of_pictures(self.pictures(places), decode, source)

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
        return [replace(example, difficult=self._boxes(label)) for example, label in pairs]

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
            pairs = zip(pictures, _telling_parts(pictures, self.classifier_names), strict=True)
            examples = [
                Example(image, self._class_of(image, part), _NO_BOXES) for image, part in pairs
            ]
            others = {
                image.parent for image in pictures if image.parent.name not in self.classifier_names
            }
            if len(others) < len({image.parent for image in pictures}):
                texts = (
                    f"{folder} is not named as a class; its path decides." for folder in others
                )
                self.problems += [Problem(text, False) for text in sorted(texts)]
        else:
            labels = list(map(self._label_file, pictures))
            self._check_shared(pictures, labels)
            self._count_missing(pictures, labels, source)
            examples = [
                Example(
                    image, self._boxes(label), self._boxes(label and find_difficult_file(label))
                )
                for image, label in zip(pictures, labels, strict=True)
            ]
            self._check_coordinates(examples, source)
        if not decode:
            return examples
        with Workers(THREADS) as pool:
            sizes = list(tracked(pool.map(_size_of, pictures), "Checking", len(pictures)))
        self.problems += [size for size in sizes if isinstance(size, Problem)]
        sized = zip(examples, sizes, strict=True)
        return [e if isinstance(size, Problem) else replace(e, size=size) for e, size in sized]

    def check_overlap(self, train: Sequence[Example], valid: Sequence[Example]) -> None:
        """By their content, whatever the files are called."""
        both = [*train, *valid] if train and valid else []
        firsts = originals([e.image for e in both], [e.boxes for e in both])[len(train) :]
        pairs = zip(valid, firsts, strict=False)
        if seen := [(e.image, train[first].image) for e, first in pairs if first < len(train)]:
            image, twin = seen[0]
            example = image if image == twin else f"{image}, a copy or version of {twin}"
            self.warn(
                f"{len(seen):,} pictures are in both train and valid, so scores will flatter. "
                f"The first is {example}."
            )

    def check_for_other_labels(self, unlabelled: Sequence[Path]) -> bool:
        """Whether any of these pictures has boxes that are not read."""
        if not (unread := unread_labels(unlabelled)):
            return False
        image, file = next(iter(unread.items()))
        more = (
            f", and {len(unread) - 1:,} more pictures have such labels" if len(unread) > 1 else ""
        )
        kind = "" if file.suffix.lower() == ".txt" else f" {file.suffix[1:].upper()}"
        text = (
            f"{image} has{kind} labels in {file}, which is not read{more}. Export them as YOLO "
            f"text, such as {image.stem}.txt beside the picture. An empty file means background."
        )
        self.problems.append(Problem(text))
        return True

    def warn(self, text: str) -> None:
        self.problems.append(Problem(text, False))

    def stop_at_errors(self, checked: Path | None = None) -> None:
        """Log the warnings, and raise the errors. `checked` is the folder, if one was given."""
        command = shlex.join(["cldarknet", "check", str(checked or self.data.path)])
        unique = dict.fromkeys(self.problems)
        warnings, errors = (
            [p.text for p in unique if p.is_error == kind] for kind in (False, True)
        )
        for lines in (warnings, errors):
            if len(lines) > _SHOWN:
                lines[_SHOWN:] = [f"And {len(lines) - _SHOWN:,} more: `{command}` lists all."]
        for line in warnings:
            log.warning(line)
        if errors:
            raise CldarknetError("\n".join(["the data set needs mending:", *errors]))

    def _label_file(self, image: Path) -> Path | None:
        """Saved predictions, or an old export, may lie where they would hide the true labels."""
        if not (files := label_files(image)):
            return None
        first, *others = files
        for other in others:
            if not _hold_the_same(first, other):
                clash = f"{image} has two label files that differ: {first} and {other}"
                self.problems.append(Problem(f"{clash}. Remove the wrong one."))
        return first

    def _check_shared(self, pictures: Sequence[Path], labels: Sequence[Path | None]) -> None:
        """That is right for one scene in two forms, such as colour and infrared."""
        owners: dict[Path, Path] = {}
        for image, label in zip(pictures, labels, strict=True):
            if label and (owner := owners.setdefault(label, image)) != image:
                self.warn(f"{owner} and {image} both take their boxes from {label}.")
                return

    def _check_coordinates(self, examples: Sequence[Example], source: str) -> None:
        """Over the whole set, and then by folder, as sets are merged from several tools."""
        by_folder = defaultdict(list)
        for example in examples:
            by_folder[str(example.image.parent)].append(example.boxes)
        for place, boxes in ((source, [e.boxes for e in examples]), *by_folder.items()):
            if kind := other_coordinates(np.concatenate([_NO_BOXES, *boxes])):
                advice = "Write each box as centre x, centre y, width, height, within its picture."
                text = f"the numbers in the labels of {place} look like {kind}. {advice}"
                self.problems.insert(0, Problem(text))
                return

    def _boxes(self, label: Path | None) -> Boxes:
        if label is None:
            return _NO_BOXES
        boxes, problems = read_boxes(label, self.classes)
        self.problems += problems
        return boxes

    def _count_missing(
        self, pictures: Sequence[Path], labels: Sequence[Path | None], source: str
    ) -> None:
        missing = [image for image, label in zip(pictures, labels, strict=True) if label is None]
        if self.check_for_other_labels(missing):
            return
        if missing and len(missing) == len(pictures):
            places = f"{missing[0].stem}.txt beside {missing[0]}, or in a `labels` folder"
            text = f"no picture of {source} has labels, such as {places}."
            if other := possible_labels(missing[0]):
                text += f" If {other} holds labels, export them as YOLO text."
            self.problems.append(Problem(text))
        elif missing:
            some = f"{len(missing):,} of {len(pictures):,} pictures in {source}"
            is_many = len(missing) > _USUAL_BACKGROUND * len(pictures)
            if is_many and (other := possible_labels(missing[0], LARGEST_XML + 1)):
                advice = "Export them as YOLO text, or give each background picture an empty file."
                self.problems.append(Problem(f"{some} may have labels only in {other}. {advice}"))
                return
            text = f"{some} have no label file, and count as background. The first is {missing[0]}."
            self.problems.append(Problem(text, False))

    def _class_of(self, image: Path, part: str) -> Boxes:
        """A folder of exactly that name wins; otherwise the longest name that the path holds."""
        names = self.classifier_names or []
        found = (
            [image.parent.name] if image.parent.name in names else [n for n in names if n in part]
        )
        found = [
            name for name in found if not any(name != other and name in other for other in found)
        ]
        if len(found) != 1:
            held = f"several class names: {', '.join(found)}" if found else "no class name"
            self.problems.append(Problem(f"the path {image} holds {held}."))
            return _NO_BOXES
        return np.array([[names.index(found[0]), 0.5, 0.5, 1, 1]], np.float32)


def _telling_parts(pictures: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Paths without the start that all share: in cats_and_dogs/, not every picture is a cat."""
    paths = [str(picture.absolute()) for picture in pictures]
    shared = ""
    with suppress(ValueError):  # there are none, or they are on several drives
        shared = os.path.commonpath(paths)
    parts = [path.removeprefix(shared) for path in paths]
    return parts if any(n in part for part in parts for n in names) else list(map(str, pictures))


def _hold_the_same(label: Path, other: Path) -> bool:
    """In any order, and to any number of decimals."""
    one, two = (read_boxes(path, None) for path in (label, other))
    if len(one[0]) != len(two[0]) or any(problem.is_error for problem in two[1]):
        return False
    return all((np.abs(two[0] - row) < 1e-3).all(axis=1).any() for row in one[0])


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


def class_names(data: DataFile, classes: int, cfg: object) -> list[str]:
    """The set's names, once it is sure that they suit a network with this many classes."""
    if data.classes not in (None, classes):
        raise CldarknetError(f"{data.path} has {data.classes} classes, but {cfg} has {classes}.")
    return data.names or [str(number) for number in range(classes)]
