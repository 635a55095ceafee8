"""What is drawn for each object, and where its label goes.

Pillow renders each word once. The rest is array slices, which is quick enough for video.
"""

import colorsys
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cldarknet.base.errors import logger, printable
from cldarknet.media.canvas import Canvas, Colour, Rectangle
from cldarknet.media.shapes import (
    Area,
    Points,
    draw_keypoints,
    draw_lines,
    draw_mask,
    draw_polygons,
)

log = logger(__name__)

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow's own font has little beyond ASCII. For other labels, these are looked for on the system.
_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSans-Regular.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc"),
    *("DroidSansFallbackFull.ttf", "FreeSerif.ttf", "Arial Unicode.ttf", "segoeui.ttf"),
    *("msyh.ttc", "malgun.ttf", "Nirmala.ttf", "LeelawUI.ttf"),
)


@dataclass(frozen=True)
class Mark:
    box: Rectangle
    words: tuple[str, ...]
    colour: Colour
    trail: Sequence[tuple[float, float]] = ()
    mask: Area | None = None
    keypoints: Points | None = None
    corners: Points | None = None  # of a rotated box, which is drawn in place of `box`


@dataclass(frozen=True)
class Outline:
    """A line of two points, or an area of more."""

    points: Sequence[tuple[float, float]]
    words: tuple[str, ...]
    colour: Colour


@lru_cache(1024)
def class_colour(class_id: int) -> Colour:
    """Steps of the golden ratio around the hue circle keep any few classes far apart."""
    hue = (0.58 + class_id * 0.618034) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, (0.85, 0.7, 0.95)[class_id % 3], 0.98)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_marks(canvas: Canvas, marks: Sequence[Mark]) -> None:
    """In a crowd, earlier marks get the room for labels; later ones go without."""
    sizes = [_text_size(mark.box, canvas) for mark in marks]
    best_last = list(zip(marks, sizes, strict=True))[::-1]
    for mark, size in best_last:
        if mark.mask:  # first, so that no line is tinted
            draw_mask(canvas, mark.mask, mark.colour, round(size / 12))
    for mark, size in best_last:
        if mark.corners is None:
            _draw_box(canvas, mark, round(size / 6))
        if len(mark.trail) > 1:
            _draw_trail(canvas, mark, round(size / 6))
    _draw_shapes(canvas, best_last)
    taken: list[Rectangle] = []
    for mark, size in zip(marks, sizes, strict=True):
        label = _label(mark.words, size)
        if place := _free_place(_labelled_part(mark, label.shape[1], canvas), label, canvas, taken):
            taken.append(place)
            canvas.write(place[0], place[1], label, mark.colour)


def draw_outlines(canvas: Canvas, outlines: Sequence[Outline]) -> None:
    """A line gets an arrow from its middle to its right-hand side, which is the way in."""
    size = _text_size((0, 0, canvas.width, canvas.height), canvas)
    taken: list[Rectangle] = []
    for outline in outlines:
        points = np.array(outline.points)
        sides = np.stack((points, np.roll(points, -1, axis=0)), axis=1)
        if len(points) == 2:
            along = (points[1] - points[0]) * size / math.dist(*outline.points)
            middle, right = points.mean(axis=0), along[::-1] * (-1, 1)
            tip = middle + 1.6 * right
            ends = middle, tip - (right + along) / 2, tip - (right - along) / 2
            sides = np.array([points, *((tip, end) for end in ends)])
        draw_lines(canvas, sides, outline.colour, size / 6)
    for outline in outlines:
        top = min(outline.points, key=lambda point: point[::-1])
        x, y = np.clip(top, 0, (canvas.width, canvas.height)).astype(int).tolist()
        label = _label(outline.words, size)
        if place := _free_place((x, y, x, y + len(label)), label, canvas, taken):
            taken.append(place)
            canvas.write(place[0], place[1], label, outline.colour)


def draw_caption(canvas: Canvas, text: str) -> None:
    size = _text_size((0, 0, canvas.width, canvas.height), canvas)
    canvas.write(0, 0, _label(tuple(text.split()), size), (0, 0, 0))


def _text_size(box: Rectangle, canvas: Canvas) -> int:
    """It grows with the picture, but less for a small box, which a large label would bury."""
    picture_side = math.sqrt(canvas.height * canvas.width)
    box_side = math.sqrt(abs((box[2] - box[0]) * (box[3] - box[1])))
    largest, smallest = picture_side / 42, max(picture_side / 150, 11)
    # A few fixed steps, so that a label does not tremble as its box does.
    steps = (largest, largest / 1.4, largest / 2, largest / 2.8)
    return round(max(next((size for size in steps if size <= box_side / 5), 0), smallest))


def _draw_box(canvas: Canvas, mark: Mark, thickness: int) -> None:
    left, top, right, bottom = mark.box
    canvas.fill((left, top, right, top + thickness), mark.colour)
    canvas.fill((left, max(bottom - thickness, top), right, bottom), mark.colour)
    canvas.fill((left, top, left + thickness, bottom), mark.colour)
    canvas.fill((max(right - thickness, left), top, right, bottom), mark.colour)


def _draw_shapes(canvas: Canvas, sized: Sequence[tuple[Mark, int]]) -> None:
    """Those that look alike go together: in a crowd, NumPy's calls cost more than the pixels."""
    alike = defaultdict(list)
    for mark, size in sized:
        alike[mark.colour, size].append(mark)
    for (colour, size), marks in alike.items():
        if corners := [mark.corners for mark in marks if mark.corners is not None]:
            draw_polygons(canvas, np.array(corners), colour, size / 6)
        if keypoints := [mark.keypoints for mark in marks if mark.keypoints is not None]:
            draw_keypoints(canvas, np.array(keypoints), colour, size / 6)


def _draw_trail(canvas: Canvas, mark: Mark, thickness: int) -> None:
    xs, ys = np.transpose(mark.trail)
    travelled = np.concatenate(([0], np.hypot(np.diff(xs), np.diff(ys)).cumsum()))
    along, nib = np.arange(0, travelled[-1], thickness / 2), np.arange(thickness) - thickness // 2
    columns = np.interp(along, travelled, xs).astype(int)[:, None, None] + nib
    rows = np.interp(along, travelled, ys).astype(int)[:, None, None] + nib[:, None]
    canvas.dot(rows, columns, mark.colour)


def _labelled_part(mark: Mark, label_width: int, canvas: Canvas) -> Rectangle:
    """For a rotated box it is the top corner, moved left so that the label stays over the box."""
    if mark.corners is None or not np.isfinite(mark.corners).all():
        return mark.box
    corners = mark.corners.clip(0, (canvas.width, canvas.height))
    x, y = corners[mark.corners[:, 1].argmin()]
    share = (x - corners[:, 0].min()) / max(np.ptp(corners[:, 0]), 1)
    left = round(x - share * label_width)
    return left, round(y), left, round(y)


def _free_place(
    box: Rectangle, label: NDArray[np.uint8], canvas: Canvas, taken: list[Rectangle]
) -> Rectangle | None:
    """Above the box, or else the first free place down its left side."""
    height, width = label.shape
    left = max(min(box[0], canvas.width - width), 0)
    tops = box[1] - height, box[1], box[3] - height, box[3]
    for top in [top for top in tops if 0 <= top <= canvas.height - height] or [0]:
        right, bottom = left + width, top + height
        if not any(left < t[2] and t[0] < right and top < t[3] and t[1] < bottom for t in taken):
            return left, top, right, bottom
    return None


def _label(words: tuple[str, ...], size: int) -> NDArray[np.uint8]:
    return np.concatenate([_word(word, size) for word in (*words, "")], axis=1)


@lru_cache(2048)
def _word(word: str, size: int) -> NDArray[np.uint8]:
    """How much ink covers each pixel, with a margin above, below and to the left."""
    text, margin = printable(word)[:200], round(size / 4)
    font = _font(None if text.isascii() else _system_font(text), size)
    image = Image.new("L", (margin + math.ceil(font.getlength(text)), size + 2 * margin))
    ImageDraw.Draw(image).text((margin, image.height / 2), text, 255, font, "lm")
    return np.asarray(image)


@lru_cache(256)
def _font(name: str | None, size: int) -> Font:
    return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)


@lru_cache(2048)
def _system_font(text: str) -> str | None:
    """The first that has every letter."""
    for name in _SYSTEM_FONTS:
        with suppress(OSError):
            font = _font(name, 16)
            missing = bytes(font.getmask("\U0010ffff"))
            if all(bytes(font.getmask(letter)) != missing for letter in text.replace(" ", "")):
                return name
    log.warning(f"no font was found that can draw '{text}'. Noto Sans CJK and FreeSerif have most.")
    return None
