"""Boxes and labels on a picture."""

import colorsys
import math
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
    """Draw in place. In a crowd, earlier marks get the room for labels; later ones go without."""
    pen = ImageDraw.Draw(image)
    for mark in reversed(marks):
        thickness = round(_text_size(mark.box, image.size) / 6)
        pen.rectangle([round(edge) for edge in mark.box], outline=mark.colour, width=thickness)

    taken: list[Rectangle] = []
    for mark in marks:
        text, size = printable(mark.text), _text_size(mark.box, image.size)
        font, margin = _font(text, size), size // 4
        extent = font.getlength(text) + 2 * margin, size + 2 * margin
        if place := _free_place(mark.box, extent, image.size, taken):
            taken.append(place)
            red, green, blue = mark.colour
            ink = "black" if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else "white"
            pen.rectangle(place, fill=mark.colour)
            pen.text((place[0] + margin, (place[1] + place[3]) / 2), text, ink, font, "lm")


def _text_size(box: Rectangle, picture: tuple[int, int]) -> int:
    """It grows with the picture, but less for a small box, which a large label would bury."""
    picture_side = math.sqrt(picture[0] * picture[1])
    box_side = math.sqrt((box[2] - box[0]) * (box[3] - box[1]))
    return round(max(min(picture_side / 42, box_side / 6), picture_side / 150, 11))


def _free_place(
    box: Rectangle, extent: tuple[float, float], picture: tuple[int, int], taken: list[Rectangle]
) -> Rectangle | None:
    """Above the box, or else the first free place down its left side."""
    width, height = extent
    left = max(min(round(box[0]), picture[0] - width), 0)
    top, bottom = round(box[1]), round(box[3])
    tops = top - height, top, bottom - height, bottom
    for y in [y for y in tops if 0 <= y <= picture[1] - height] or [0]:
        place = left, y, left + width, y + height
        if not any(_overlap(place, other) for other in taken):
            return place
    return None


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
