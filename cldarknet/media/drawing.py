"""Boxes and labels on a picture."""

import colorsys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

from cldarknet.errors import printable

Colour = tuple[int, int, int]
Rectangle = tuple[float, float, float, float]  # left, top, right, bottom
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow's own font has little beyond ASCII. For other labels, these are looked for on the system.
_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSans-Regular.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc"),
    *("Arial Unicode.ttf", "segoeui.ttf", "msyh.ttc", "malgun.ttf"),
)


@dataclass(frozen=True)
class Mark:
    box: Rectangle
    text: str
    colour: Colour


def class_colour(class_id: int) -> Colour:
    """Steps of the golden ratio around the hue circle keep any few classes far apart."""
    hue = (0.58 + class_id * 0.618034) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, (0.85, 0.7, 0.95)[class_id % 3], 0.98)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_marks(image: Image.Image, marks: Sequence[Mark]) -> None:
    """Draw in place. Earlier marks get the better places for their labels, and lie on top."""
    side = (image.width * image.height) ** 0.5
    thickness, text_size = max(round(side / 260), 1), max(round(side / 42), 10)
    margin = round(text_size / 4)
    pen = ImageDraw.Draw(image)
    for mark in reversed(marks):
        pen.rectangle([round(edge) for edge in mark.box], outline=mark.colour, width=thickness)

    labels: list[Rectangle] = []
    for mark in marks:
        text = printable(mark.text)
        size = _font(text, text_size).getlength(text) + 2 * margin, text_size + 2 * margin
        labels.append(_place_label(mark.box, size, image.size, labels))
    for mark, (left, top, right, bottom) in reversed(list(zip(marks, labels, strict=True))):
        text, (red, green, blue) = printable(mark.text), mark.colour
        ink = "black" if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else "white"
        pen.rectangle((left, top, right, bottom), fill=mark.colour)
        pen.text((left + margin, (top + bottom) / 2), text, ink, _font(text, text_size), "lm")


def _place_label(
    box: Rectangle, size: tuple[float, float], picture: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    """Above the box, or else at the first place down its left side that is in view and free."""
    width, height = size
    left = max(min(round(box[0]), picture[0] - width), 0)
    top, bottom = round(box[1]), round(box[3])
    tops = (top - height, top, top + height, bottom - height, bottom)
    visible = [y for y in tops if 0 <= y <= picture[1] - height] or [0]
    places = [(left, y, left + width, y + height) for y in visible]
    free = (place for place in places if not any(_overlap(place, other) for other in taken))
    return next(free, places[0])


def _overlap(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _font(text: str, size: int) -> Font:
    return _font_with(frozenset(letter for letter in text if not letter.isascii()), size)


@lru_cache(256)
def _font_with(letters: frozenset[str], size: int) -> Font:
    for name in _SYSTEM_FONTS if letters else ():
        with suppress(OSError):
            font = ImageFont.truetype(name, size)
            missing = bytes(font.getmask("\U0010ffff"))
            if all(bytes(font.getmask(letter)) != missing for letter in letters):
                return font
    return ImageFont.load_default(size)
