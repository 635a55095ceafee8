"""The report's pictures, as addresses that hold their own JPEG."""

import base64
import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from cldarknet.evaluation.analysis import Analysis
from cldarknet.evaluation.errors import Kind
from cldarknet.evaluation.mistakes import Suspect
from cldarknet.evaluation.shapes import mask_of
from cldarknet.evaluation.tables import NONE
from cldarknet.media.canvas import Canvas, Colour
from cldarknet.media.drawing import Mark, draw_marks
from cldarknet.media.images.reader import read_image
from cldarknet.results.overlap import Array

# They differ in lightness too, for those who cannot tell red from green.
COLOURS: dict[str, Colour] = {
    "right": (0, 170, 255),
    "label": (255, 214, 0),
    "false": (225, 0, 45),
    "neutral": (235, 235, 235),
}

_WHOLE_SIDE, _CROP_SIDE = 640, 280  # pixels
_SURROUNDINGS, _LEAST_CROP = 1.7, 96  # a crop's side over its object's, and in pixels
_MOST_DRAWN = 200  # detections
_QUALITY = 80


@dataclass(frozen=True)
class Drawn:
    address: str
    size: tuple[int, int]


class _View:
    """A part of one picture, scaled so that its longer side is `side`."""

    def __init__(self, analysis: Analysis, picture: int, region: Array, side: int) -> None:
        self._analysis, self._judged = analysis, analysis.tables.pictures[picture]
        self._region, self._scale = region, side / (region[2:] - region[:2]).max()
        width, height = np.maximum(self._placed(region[2:]).round(), 1).astype(int).tolist()
        self._size = width, height
        self._image = self._cut(read_image(self._judged.example.image), Image.Resampling.BICUBIC)

    def truth(self, row: int, colour: str, *words: str) -> Mark:
        truths, objects = self._analysis.tables.truths, self._judged.example.objects
        shapes = {"segment": objects.outlines, "pose": objects.keypoints, "obb": objects.corners}
        own = shapes.get(self._analysis.task)
        shape = None if own is None else own[truths.place(row)]
        return self._mark(truths.xyxy(row), truths.class_id[row], shape, colour, words)

    def found(self, row: int, colour: str, *words: str) -> Mark:
        found, shapes = self._analysis.tables.found, self._judged.shapes
        shape = None if shapes is None else shapes[found.place(row)]
        words = f"{found.score[row]:.0%}", *words
        return self._mark(found.xyxy(row), found.class_id[row], shape, colour, words)

    def drawn(self, marks: list[Mark]) -> Drawn:
        pixels, file = self._image.copy(), io.BytesIO()
        draw_marks(Canvas.of_rgb(pixels), [mark for mark in marks if _is_visible(mark)])
        Image.fromarray(pixels).save(file, "JPEG", quality=_QUALITY, subsampling=0)
        return Drawn(
            f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}", self._size
        )

    def _mark(
        self, xyxy: Array, class_id: int, shape: Any, colour: str, words: tuple[str, ...]
    ) -> Mark:
        box = self._placed(xyxy.reshape(2, 2)).clip(0, self._size).round().astype(int).ravel()
        name, task = self._analysis.names[class_id], self._analysis.task
        mark = Mark(tuple(box.tolist()), (name, *words), COLOURS[colour])
        if shape is None:
            return mark
        if task == "segment":
            whole = mask_of(shape, self._judged.example.size)
            return replace(mark, mask=(0, 0, self._cut(whole, Image.Resampling.NEAREST) > 0))
        if task == "pose":
            return replace(mark, keypoints=np.c_[self._placed(shape[:, :2]), shape[:, 2]])
        return replace(mark, corners=self._placed(shape))

    def _placed(self, points: Array) -> Array:
        return np.asarray((points - self._region[:2]) * self._scale)

    def _cut(self, pixels: Array, resampling: Image.Resampling) -> Array:
        region = tuple(self._region.tolist())
        return np.array(Image.fromarray(pixels).resize(self._size, resampling, region))


def truth_and_prediction(analysis: Analysis, picture: int) -> tuple[Drawn, Drawn]:
    """Errors come first, so that they get the room for their words."""
    found, truths, matches = analysis.tables.found, analysis.tables.truths, analysis.matches
    size = analysis.tables.pictures[picture].example.size
    view = _View(analysis, picture, np.array([0, 0, *size]), _WHOLE_SIDE)
    errors = analysis.errors[analysis.errors.picture == picture]
    errors = errors[np.flatnonzero(errors.found != NONE)[:_MOST_DRAWN]]
    rows = found.of_picture(picture)
    rows = rows[(found.score[rows] > analysis.thresh) & (matches.truth[rows] != NONE)]
    hits = rows[np.isin(found.class_id[rows], analysis.chosen)]
    own = truths.of_picture(picture)
    rest = np.setdiff1d(own[np.isin(truths.class_id[own], analysis.chosen)], matches.truth[hits])
    ignored = rest[truths.is_ignored[rest]]
    labels = [
        *(view.truth(row, "label") for row in np.setdiff1d(rest, ignored)),
        *(view.truth(row, "right") for row in matches.truth[hits]),
        *(
            view.truth(r, "neutral", "crowd" if truths.is_crowd[r] else "difficult")
            for r in ignored
        ),
    ]
    notes = ([] if kind == Kind.BACKGROUND else [Kind(kind).words] for kind in errors.kind)
    false = zip(errors.found, notes, strict=True)
    detections = [
        *(view.found(row, "false", *note) for row, note in false),
        *(view.found(row, "right") for row in hits),
    ]
    return view.drawn(labels), view.drawn(detections)


def close_up(analysis: Analysis, suspect: Suspect) -> Drawn:
    found, truths = analysis.tables.found, analysis.tables.truths
    sides = (found, suspect.found), (truths, suspect.truth)
    size = np.array(analysis.tables.pictures[suspect.picture].example.size)
    points = np.reshape([own.xyxy(row) for own, row in sides if row != NONE], (-1, 2)).clip(0, size)
    low, high = points.min(axis=0), points.max(axis=0)
    extent = np.minimum(max(_SURROUNDINGS * (high - low).max(), _LEAST_CROP), size)
    start = ((low + high - extent) / 2).clip(0, size - extent)
    region = np.append(start, np.minimum(start + extent, size))
    view = _View(analysis, suspect.picture, region, _CROP_SIDE)
    marks = [view.truth(suspect.truth, "label")] if suspect.truth != NONE else []
    marks += [view.found(suspect.found, "false")] if suspect.found != NONE else []
    others = (row for row in truths.of_picture(suspect.picture) if row != suspect.truth)
    return view.drawn([*marks, *(view.truth(row, "neutral") for row in others)])


def _is_visible(mark: Mark) -> bool:
    left, top, right, bottom = mark.box
    return left < right and top < bottom
