"""From pictures to examples: reading their labels, and finding what is wrong with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path

import numpy as np

from cldarknet.base.display import tracked
from cldarknet.base.errors import CldarknetError, did_you_mean, file_errors
from cldarknet.base.workers import Workers
from cldarknet.data.dataset import THREADS, Example
from cldarknet.data.labels.agreement import agreed, shared_files
from cldarknet.data.labels.coordinates import wrong_fractions, wrong_pixels
from cldarknet.data.labels.finder import Finder, Found
from cldarknet.data.labels.names import NameLists, class_numbers
from cldarknet.data.labels.path_classes import classes_in
from cldarknet.data.labels.rivals import disagreements
from cldarknet.data.labels.sizes import Header, on_pictures
from cldarknet.data.labels.unread import missing_labels
from cldarknet.data.layout.description import names_files
from cldarknet.data.layout.listing import Part
from cldarknet.formats.annotations.objects import Objects
from cldarknet.formats.annotations.shapes import Labels
from cldarknet.formats.annotations.yolo import LongLines, read_yolo
from cldarknet.formats.data import DataFile
from cldarknet.formats.labels import NO_BOXES, Problem, find_difficult_file, label_files
from cldarknet.formats.marks import has_drawn_boxes
from cldarknet.media.images.reader import read_header, read_image

_NO_FILE: Sequence[Path | None] = (None,)
_UNREADABLE: Header = (0, 0), None


@dataclass(kw_only=True)
class Scan:
    data: DataFile
    finder: Finder
    classes: int | None
    long_lines: LongLines
    name_lists: NameLists
    decode: bool
    problems: list[Problem] = field(default_factory=list)
    polygons: list[Objects] = field(default_factory=list)  # of the text files that have some
    _numbers: dict[int | str, int] = field(default_factory=dict)

    def classified(self, part: Part) -> list[Example]:
        """A classifier's names are searched for in the pictures' paths."""
        pictures = self._pictures(part)
        boxes, problems = classes_in(pictures, self.data.names or [])
        self.problems += problems
        headers = self._headers(pictures) if self.decode else [_UNREADABLE] * len(pictures)
        own = zip(pictures, boxes, headers, strict=True)
        return [Example(image, row, NO_BOXES, size) for image, row, (size, _) in own]

    def examples(self, part: Part, twins: Sequence[Path] = ()) -> list[Example]:
        """Darknet's `difficult` list has a twin for each picture, labelled with the hard boxes."""
        pictures = self._pictures(part)
        found = self.finder.find(pictures)
        missing = [image for image, own in zip(pictures, found, strict=True) if not own]
        if missing and not self.finder.has_broken_file:
            self.problems.append(missing_labels(missing, len(pictures), part.source))
        labels = list(map(self._labels, pictures, found, twins or repeat(None)))
        self.problems += shared_files(pictures, labels)
        texts = {
            image: own.objects
            for image, own in zip(pictures, labels, strict=True)
            if own.in_fractions and own.objects.file
        }
        files = [*texts, *(objects.file for objects in texts.values() if objects.file)]
        self.problems += [p for file in names_files(files) for p in self.name_lists.check(file)]
        self.problems[:0] = wrong_fractions(texts, part.source)
        self.polygons += [objects for objects in texts.values() if objects.outlines]
        headers = self._headers(pictures)
        placed, problems = on_pictures(pictures, labels, headers)
        self.problems += problems
        examples = []
        for image, own, objects, (size, _) in zip(pictures, labels, placed, headers, strict=True):
            boxes = objects.relative_boxes(size if all(size) else (1, 1))
            ordinary, hard = boxes[objects.is_ordinary], objects.rows["is_difficult"]
            difficult = boxes[hard] if hard.any() else NO_BOXES
            examples.append(Example(image, ordinary, difficult, size, objects, own.image_id))
        in_pixels = [e for e, own in zip(examples, labels, strict=True) if not own.in_fractions]
        self.problems += wrong_pixels(in_pixels, part.source)
        self.problems += disagreements(examples, headers, self.data.names or [], self.finder)
        return examples

    def _pictures(self, part: Part) -> list[Path]:
        self.problems += part.problems
        if not part.pictures:
            self.problems.append(Problem(f"{part.source} gives no pictures."))
        return part.pictures

    def _labels(self, image: Path, found: Found, twin: Path | None) -> Labels:
        texts = [one for one in found if isinstance(one, Path)]
        if twin:
            hard = next(iter(label_files(twin)), None)
        else:
            hard = find_difficult_file(texts[0]) if texts else None
        read = [one for one in found if isinstance(one, Labels)] or [
            read_yolo(path, self.classes, self.long_lines, hard) for path in texts or _NO_FILE
        ]
        labels, problems = agreed(image, read)
        self.problems += [*problems, *labels.problems]
        return self._numbered(labels)

    def _numbered(self, labels: Labels) -> Labels:
        """With the set's numbers for its classes."""
        if not (objects := labels.objects):
            return labels
        names = self.data.names or []
        if new := [n for n in labels.classes if isinstance(n, str) and n not in self._numbers]:
            self._numbers |= class_numbers(names, new).items()
        numbers = [n if isinstance(n, int) else self._numbers.get(n, -1) for n in labels.classes]
        for place in (place for place, number in enumerate(numbers) if number < 0):
            name, row = (
                str(labels.classes[place]),
                int(np.argmax(objects.rows["class_id"] == place)),
            )
            fault = f"there is no class {name!r} in {self.data.names_file or self.data.name}."
            self.problems.append(
                Problem(f"{objects.where(row)}: {fault}{did_you_mean(name, names)}")
            )
        rows = objects.rows.copy()
        rows["class_id"] = np.maximum(numbers, 0)[rows["class_id"]]
        return replace(labels, objects=replace(objects, rows=rows), classes=())

    def _headers(self, pictures: Sequence[Path]) -> list[Header]:
        with Workers(THREADS) as pool:
            read = pool.map(_decoded, pictures) if self.decode else map(_header, pictures)
            headers = list(tracked(read, "Checking", len(pictures)))
        self.problems += [header for header in headers if isinstance(header, Problem)]
        return [_UNREADABLE if isinstance(one, Problem) else one for one in headers]


def _header(image: Path) -> Header | Problem:
    try:
        return read_header(image)
    except CldarknetError as error:
        return Problem(str(error))


def _decoded(image: Path) -> Header | Problem:
    try:
        height, width, _ = read_image(image).shape
        with file_errors("read", image):
            if has_drawn_boxes(image):  # a network would learn to find those
                advice = "Label the original, as `detect --save-labels --no-save` can."
                return Problem(f"{image} has boxes drawn on it by cldarknet. {advice}")
        return (width, height), read_header(image)[1]
    except CldarknetError as error:
        return Problem(str(error))
