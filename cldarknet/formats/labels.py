"""Label files: a line of `class centre-x centre-y width height` for each box, in fractions."""

import math
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import CldarknetError
from cldarknet.base.text import read_lines

Boxes = NDArray[np.float32]  # [box][class, centre x, centre y, width, height]

NO_BOXES: Boxes = np.zeros((0, 5), np.float32)
IMAGE_FOLDERS = "images", "jpegimages"  # beside which a set keeps its labels
ROUNDING = 0.01  # by which labelling tools overshoot the picture's edge
FAR_OUTSIDE = 0.1


@dataclass(frozen=True)
class Problem:
    text: str
    is_error: bool = True


def label_files(image: Path) -> list[Path]:
    """Every file that would be read as the picture's labels. They must agree."""
    names = image.stem + ".txt", image.stem + ".TXT"
    folders = _label_folders(image.parent, image.absolute().parent)
    found: list[Path] = []
    for place in (folder + name for name in names for folder in folders):
        # Links, and disks that ignore letter case, give one file several names.
        if os.path.isfile(place) and not any(other.samefile(place) for other in found):  # noqa: PTH113
            found.append(Path(place))
    return found


def reads_labels_from(image: Path, label: Path) -> bool:
    """Whether that file, if it existed, would be one of them."""
    folders = _label_folders(image.parent, image.absolute().parent)
    place = label.parent.resolve()
    return label.stem == image.stem and any(Path(one).resolve() == place for one in folders)


@lru_cache(maxsize=1024)
def _label_folders(own: Path, absolute: Path) -> tuple[str, ...]:
    """The picture's own, and those where `labels` takes the place of a folder on its path."""
    parts, folders = absolute.parts, [own]
    for labels in ("labels", "Labels"):
        for depth in reversed(range(1, len(parts))):
            if depth == len(parts) - 1 or parts[depth].lower() in IMAGE_FOLDERS:
                folders.append(Path(*parts[:depth], labels, *parts[depth + 1 :]))
        folders.append(own / labels)
    return tuple(os.path.join(folder, "") for folder in folders)  # noqa: PTH118 (text is faster)


def darknet_label_path(image: Path) -> Path:
    """The picture's label file, or else where Darknet would put a new one."""
    folders = r"/(JPEGImages|images(?=/(train|val)201[47]/))/"
    new = Path(re.sub(folders, "/labels/", image.as_posix())).with_suffix(".txt")
    return next(iter(label_files(image)), new)


def find_difficult_file(label: Path) -> Path | None:
    """The same file in a `difficult` folder beside `labels`."""
    parts = label.parts
    places = (
        Path(*parts[:depth], "difficult", *parts[depth + 1 :])
        for depth in reversed(range(len(parts) - 1))
        if parts[depth] == "labels"
    )
    return next(filter(os.path.isfile, places), None)


def read_boxes(path: Path, classes: int | None) -> tuple[Boxes, list[Problem]]:
    """The good boxes, and what is wrong with the others."""
    rows: dict[tuple[float, ...], None] = {}
    problems = []
    try:
        lines = read_lines(path)
    except CldarknetError as error:
        lines, problems = [], [Problem(str(error))]
    for number, raw in lines:
        where = f"{path}, line {number}"
        if not (line := raw.partition("#")[0]):
            continue
        if fault := _fault(line, classes):
            problems.append(Problem(f"{where}: {fault}"))
        elif min((row := tuple(map(float, line.split())))[3:]) == 0:
            problems.append(Problem(f"{where}: the box has no size, and is left out.", False))
        elif row in rows:
            problems.append(Problem(f"{where}: the box is there twice, and counts once.", False))
        else:
            rows[row] = None
            if max(abs(row[k] - 0.5) + row[k + 2] / 2 for k in (1, 2)) > 0.5 + FAR_OUTSIDE:
                text = "the box is partly outside the picture. Are these its centre and size?"
                problems.append(Problem(f"{where}: {text}", False))
    return np.array(list(rows), np.float32).reshape(-1, 5), problems


def hold_the_same(label: Path, other: Path) -> bool:
    """In any order, and to any number of decimals."""
    (boxes, _), (others, problems) = read_boxes(label, None), read_boxes(other, None)
    if len(boxes) != len(others) or any(problem.is_error for problem in problems):
        return False
    return all((np.abs(others - row) < 1e-3).all(axis=1).any() for row in boxes)


def _fault(line: str, classes: int | None) -> str | None:
    words = line.split()
    if line.lstrip().startswith(("<", "{", "[")):
        return "it is XML or JSON. Export the labels as YOLO text."
    if len(words) == 5 and re.search(r"\d,\d", line):
        return "it has decimal commas. Write 0.5, not 0,5."
    if "," in line or ";" in line:
        return "its numbers must be separated by spaces."
    if len(words) != 5:
        hint = {6: " Is one a score?"}.get(len(words), " Is it a segmentation outline?")
        columns = "class, centre x, centre y, width, height"
        return f"it has {len(words)} columns, not {columns}.{hint if len(words) > 5 else ''}"
    try:
        class_id, *box = map(float, words)
    except ValueError:
        return f"it must hold five numbers, the class too, not {line[:60]!r}."
    if not all(map(math.isfinite, (class_id, *box))) or min(box) < 0:
        return "it has a number that is negative or not finite."
    if class_id % 1 or not 0 <= class_id < (classes or 2**16):
        known = f"the classes are 0 to {classes - 1}" if classes else "classes count from 0"
        hint = ""
        if class_id % 1 and box[-1].is_integer():
            hint = " Is the class last? It comes first."
        elif class_id == classes:
            hint = " Do these labels count from 1, or is a name missing?"
        return f"there is no class {words[0][:20]}: {known}.{hint}"
    if max(box) > 1 + ROUNDING:
        return "it seems to be in pixels. Divide by the picture's width and height."
    return None
