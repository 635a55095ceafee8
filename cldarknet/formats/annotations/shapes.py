"""What every reader of labels makes: a shape for each object, and from those a picture's labels."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cldarknet.base.errors import printable
from cldarknet.formats.annotations.objects import NO_OBJECTS, ROW, Floats, Objects, Outline
from cldarknet.formats.annotations.rle import Rle
from cldarknet.formats.labels import Problem

Box = tuple[float, float, float, float]  # left, top, width, height

_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


class ShapeError(Exception):
    """What is wrong with one object. Its reader adds the file and the place."""


class Shape(NamedTuple):
    """One row of `Objects`."""

    label: int | str  # the number of its class, or its name
    place: int
    box: Box
    area: float | None = None
    is_difficult: bool = False
    is_crowd: bool = False
    outline: Outline | None = None
    keypoints: Floats | None = None
    num_keypoints: int = 0
    corners: Floats | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Labels:
    """One picture's, as their file states them."""

    objects: Objects = NO_OBJECTS  # their `class_id` is a place in `classes`
    classes: tuple[int | str, ...] = ()
    size: tuple[int, int] = (0, 0)  # of the picture: (0, 0) if it is not stated
    in_fractions: bool = False  # of the picture, and not in pixels
    is_upright: bool = False  # its tool draws on the upright picture, whatever size it states
    image_id: int | str | None = None
    problems: Sequence[Problem] = ()


def collect(
    shapes: Iterable[Shape | Problem],
    file: Path | None,
    unit: str,
    size: tuple[int, int],
    keeps_all: bool = False,
    in_fractions: bool = False,
) -> Labels:
    """A box without size, or a repeated one, is left out unless another scorer `keeps_all`."""
    kept, problems = [], []
    seen: dict[object, Shape] = {}
    for shape in shapes:
        if isinstance(shape, Problem):
            problems.append(shape)
            continue
        fault, key = "", (shape.label, shape.box, shape.is_difficult, shape.is_crowd, shape.area)
        if min(shape.box[2:]) <= 0:
            fault = "the box has no size, and is left out."
        elif (earlier := seen.setdefault(key, shape)) is not shape and _are_same(earlier, shape):
            fault = f"the box is there twice, and counts {'twice' if keeps_all else 'once'}."
        if fault:
            problems.append(Problem(f"{file}, {unit} {shape.place}: {fault}", is_error=False))
        if keeps_all or not fault:
            kept.append(shape)
    ids = {label: number for number, label in enumerate(dict.fromkeys(s.label for s in kept))}
    rows = [
        (ids[s.label], s.box, _area(s), s.is_difficult, s.is_crowd, s.num_keypoints, s.place)
        for s in kept
    ]
    outlines = [shape.outline for shape in kept]
    objects = Objects(
        rows=np.array(rows, ROW),
        outlines=outlines if any(outlines) else None,
        keypoints=_keypoints(kept),
        corners=_corners(kept),
        file=file,
        unit=unit,
    )
    return Labels(
        objects=objects,
        classes=tuple(ids),
        size=size,
        in_fractions=in_fractions,
        problems=tuple(problems),
    )


@lru_cache(maxsize=4096)
def class_name(text: str) -> str:
    """On one line, as a names file must hold it."""
    if not (name := printable(" ".join(unicodedata.normalize("NFC", text).split()))):
        raise ShapeError("it has no class name.")
    if "\ufffd" in name:
        raise ShapeError(f"the name {name!r} is not UTF-8 text. Save the file as UTF-8.")
    return name


def box_around(points: Floats) -> Box:
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return left, top, right - left, bottom - top


def corners_of(box: Box, degrees: float = 0) -> Floats:
    """From the top left, once the box is turned clockwise about its centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    centre = box[0] + box[2] / 2, box[1] + box[3] / 2
    return np.asarray((_CORNERS * box[2:]) @ np.array([[cos, sin], [-sin, cos]]) + centre)


def rotated(shape: Shape, degrees: float) -> Shape:
    """CVAT states a rotated box as it was before it turned."""
    if not degrees % 180:
        return shape
    corners = corners_of(shape.box, degrees)
    return shape._replace(box=box_around(corners), corners=corners)


def _are_same(one: Shape, other: Shape) -> bool:
    """Two objects with one box may still differ in their outlines or their keypoints."""

    def arrays(shape: Shape) -> list[bytes]:
        outline = [shape.outline.counts] if isinstance(shape.outline, Rle) else shape.outline
        own = *(outline or ()), shape.keypoints, shape.corners
        return [array.tobytes() for array in own if array is not None]

    return arrays(one) == arrays(other)


def _area(shape: Shape) -> float:
    if shape.area is not None:
        return shape.area
    if isinstance(shape.outline, Rle):
        return float(shape.outline.counts[1::2].sum())
    if polygons := shape.outline or ([] if shape.corners is None else [shape.corners]):
        twice = (x @ np.roll(y, 1) - y @ np.roll(x, 1) for x, y in map(np.transpose, polygons))
        return float(sum(map(abs, twice))) / 2
    return shape.box[2] * shape.box[3]


def _keypoints(shapes: Sequence[Shape]) -> Floats | None:
    """Classes may differ in their number."""
    own = {row: shape.keypoints for row, shape in enumerate(shapes) if shape.keypoints is not None}
    if not own:
        return None
    table = np.zeros((len(shapes), max(map(len, own.values())), 3))
    for row, points in own.items():
        table[row, : len(points)] = points
    return table


def _corners(shapes: Sequence[Shape]) -> Floats | None:
    if all(shape.corners is None for shape in shapes):
        return None
    return np.array([corners_of(s.box) if s.corners is None else s.corners for s in shapes])
