"""From the size that a label file states to the pixels of the upright picture."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from cldarknet.formats.annotations.objects import Floats, Objects, Outline
from cldarknet.formats.annotations.rle import Rle
from cldarknet.formats.annotations.shapes import Labels
from cldarknet.formats.labels import ROUNDING, Problem

Size = tuple[int, int]
Turn = Image.Transpose | None
Header = tuple[Size, Turn]  # a picture's upright size, and the turn that makes it upright

# The turns that swap a picture's sides, with whether each then mirrors x and y.
_SIDEWAYS = {
    Image.Transpose.TRANSPOSE: (False, False),
    Image.Transpose.ROTATE_270: (True, False),
    Image.Transpose.TRANSVERSE: (True, True),
    Image.Transpose.ROTATE_90: (False, True),
}
_AS_THEY_ARE = "which its boxes fit, so they are taken as they are."
_SCALED = "so its boxes are scaled."
_TURNED = "so its boxes are turned upright, as its EXIF orientation says."
_MISFIT = "and its boxes do not fit. Was it turned after it was labelled?"


def on_pictures(
    pictures: Sequence[Path], labels: Sequence[Labels], headers: Sequence[Header]
) -> tuple[list[Objects], list[Problem]]:
    """Where the sizes differ, the boxes tell which one they were drawn on.

    It is the smaller one that holds them all. One picture's boxes may fit both by chance, so
    the pictures whose sizes differ in the same way are judged together.
    """
    placed, groups = [], defaultdict(list)
    for index, (own, (size, _)) in enumerate(zip(labels, headers, strict=True)):
        placed.append(moved(own.objects, (1, 1), size) if own.in_fractions else own.objects)
        is_stated = not own.in_fractions and min(*own.size, *size) > 0
        if is_stated and len(own.objects) and own.size != size:
            groups[np.sign(math.prod(own.size) - math.prod(size))].append(index)
    outcomes: dict[str, list[int]] = defaultdict(list)
    for excess, members in groups.items():
        # Above 0, the stated size holds more boxes than the picture's own.
        votes = [
            _outside(labels[k].objects, headers[k][0]) - _outside(labels[k].objects, labels[k].size)
            for k in members
        ]
        usual = sum(votes) or (1 if excess <= 0 else -1)
        for index, vote in zip(members, votes, strict=True):
            placed[index], outcome = _fitted(labels[index], headers[index], vote, usual)
            outcomes[outcome].append(index)
    problems = []
    for outcome, (first, *others) in outcomes.items():
        stated, actual = ("{}x{}".format(*one) for one in (labels[first].size, headers[first][0]))
        clash = f"{labels[first].objects.file} says {stated}, but {pictures[first]} is {actual}"
        more = f" So it is for {len(others):,} more pictures." if others else ""
        problems.append(Problem(f"{clash}, {outcome}{more}", is_error=outcome == _MISFIT))
    return placed, problems


def _fitted(labels: Labels, header: Header, vote: int, usual: int) -> tuple[Objects, str]:
    (size, turn), stated = header, labels.size
    is_sideways = (stated[0] - stated[1]) * (size[0] - size[1]) < 0
    if (vote or usual) < 0:
        return labels.objects, _AS_THEY_ARE
    if is_sideways and turn in _SIDEWAYS and not labels.is_upright:
        return moved(labels.objects, stated, size, turn), _TURNED
    if stated == size[::-1]:
        return labels.objects, _MISFIT if vote > 0 else _AS_THEY_ARE
    return moved(labels.objects, stated, size), _SCALED


def moved(objects: Objects, frame: Size, size: Size, turn: Turn = None) -> Objects:
    """From a picture of the size `frame` to its turned copy of this `size`."""
    if not len(objects) or not all(size):
        return objects

    def place(points: Floats) -> Floats:
        if turn is None:
            return np.asarray(points * np.divide(size, frame))
        swapped = points[..., ::-1] * np.divide(size, frame[::-1])
        return np.where(_SIDEWAYS[turn], size - swapped, swapped)

    def place_outline(outline: Outline | None) -> Outline | None:
        if not isinstance(outline, Rle):
            return outline and list(map(place, outline))
        mask = Image.fromarray(outline.mask())
        mask = mask if turn is None else mask.transpose(turn)
        return Rle.of(np.asarray(mask.resize(size, Image.Resampling.NEAREST)))

    rows, keypoints = objects.rows.copy(), objects.keypoints
    start = rows["box"][:, :2]
    first, last = place(start), place(start + rows["box"][:, 2:])
    rows["box"] = np.hstack((np.minimum(first, last), np.abs(last - first)))
    rows["area"] *= size[0] * size[1] / (frame[0] * frame[1])
    if keypoints is not None:
        points = np.where(keypoints[..., 2:] > 0, place(keypoints[..., :2]), 0)
        keypoints = np.concatenate((points, keypoints[..., 2:]), axis=2)
    return replace(
        objects,
        rows=rows,
        outlines=objects.outlines and list(map(place_outline, objects.outlines)),
        keypoints=keypoints,
        corners=None if objects.corners is None else place(objects.corners),
    )


def _outside(objects: Objects, frame: Size) -> int:
    ends = objects.rows["box"][:, :2] + objects.rows["box"][:, 2:]
    return int((ends > np.multiply(frame, 1 + ROUNDING) + 1).any(axis=1).sum())
