"""Boxes as Darknet has them, and where it keeps a picture's label file."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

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
