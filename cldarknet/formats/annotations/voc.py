"""PASCAL VOC: an XML file for each picture, and the lists in ImageSets."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.text import read_lines, unquoted
from cldarknet.formats.annotations.objects import Floats
from cldarknet.formats.annotations.shapes import (
    Box,
    Labels,
    Shape,
    ShapeError,
    box_around,
    class_name,
    collect,
    rotated,
)
from cldarknet.formats.labels import Problem
from cldarknet.formats.xml import Element, read_xml

_FLAGS = {"": False, "0": False, "false": False, "no": False, "unspecified": False}
_FLAGS |= {"1": True, "true": True, "yes": True}


def read_voc(path: Path) -> Labels | None:
    """None for another kind of XML."""
    root = read_xml(path)
    if root.tag.lower() != "annotation" or _is_labelmes(root):
        return None
    # VOC counts pixels from 1. CVAT and Label Studio, known by these marks, give edges from 0.
    marks = _text(root, "source", "annotation"), _text(root, "owner", "name")
    first = 0 if marks[0] == "Unknown" or marks[1] == "Label Studio" else 1
    objects = [child for child in root.children if child.tag == "object"]
    return collect((_checked(one, first) for one in objects), path, "line", _size(root))


def read_labelmap(path: Path) -> list[str]:
    """CVAT's list of classes, with a line of name:colour:parts:actions for each."""
    lines = (unquoted(line) for _, line in read_lines(path))
    names = (line.rsplit(":", 3)[0].strip(' "') for line in lines if line.count(":") >= 3)
    return [class_name(name) for name in names if name and not name.startswith("#")]


def _is_labelmes(root: Element) -> bool:
    """MIT's LabelMe has the same root, but points in place of boxes."""
    polygons = filter(None, (child.find("polygon") for child in root.children))
    has_its_tags = root.find("imagesize") or any(polygon.find("pt") for polygon in polygons)
    return bool(has_its_tags) and not any(child.find("bndbox") for child in root.children)


def _checked(element: Element, first: int) -> Shape | Problem:
    try:
        return _shape(element, first)
    except ShapeError as error:
        return Problem(str(element.error(str(error))))
    except CldarknetError as error:
        return Problem(str(error))


def _shape(element: Element, first: int) -> Shape:
    name, flag = class_name(element.child("name").text), _text(element, "difficult")
    if (is_difficult := _FLAGS.get(flag.lower().removesuffix(".0"))) is None:
        raise ShapeError(f"<difficult> is 0 or 1, not {flag[:30]!r}.")
    if turned := element.find("robndbox"):  # roLabelImg's
        x, y, width, height, angle = _numbers(turned, "cx", "cy", "w", "h", "angle")
        box, degrees = (x - width / 2, y - height / 2, width, height), math.degrees(angle)
    else:
        box, degrees = _box(element.child("bndbox"), first), _rotation(element)
    shape = Shape(name, element.line, box, is_difficult=is_difficult)
    if len(points := _polygon(element)) >= 3 and min(box_around(points)[2:]) > 0:
        shape = shape._replace(outline=[points])
    return rotated(shape, degrees)


def _box(element: Element, first: int) -> Box:
    xmin, ymin, xmax, ymax = _numbers(element, "xmin", "ymin", "xmax", "ymax")
    if xmin > xmax or ymin > ymax:
        raise ShapeError("the box ends before it starts: xmin or ymin is the larger.")
    if (xmin, ymin) == (xmax, ymax):  # a stray click
        return xmin, ymin, 0, 0
    if 0 < max(xmax, ymax) <= 1:
        raise ShapeError("the box seems to be in fractions. VOC's are in pixels.")
    left, top = (max(low - first, min(low, 0)) for low in (xmin, ymin))
    return left, top, xmax - left, ymax - top


def _rotation(element: Element) -> float:
    attributes = element.find("attributes")
    for attribute in attributes.children if attributes else ():
        if _text(attribute, "name") == "rotation":
            return attribute.child("value").real()
    return 0


def _polygon(element: Element) -> Floats:
    """Roboflow's: x1, y1, x2 and so on."""
    polygon = element.find("polygon")
    values = {one.tag: one.real() for one in polygon.children if one.text} if polygon else {}
    keys = [(f"x{k}", f"y{k}") for k in range(1, len(values) // 2 + 1)]
    return np.array([(values[x], values[y]) for x, y in keys if x in values and y in values])


def _size(root: Element) -> tuple[int, int]:
    """Tools write 0, or nothing, if they could not open the picture."""
    with suppress(CldarknetError):
        width, height = _numbers(root.child("size"), "width", "height")
        return round(width), round(height)
    return 0, 0


def _numbers(element: Element, *tags: str) -> list[float]:
    return [element.child(tag).real() for tag in tags]


def _text(element: Element, *tags: str) -> str:
    for tag in tags:
        if (child := element.find(tag)) is None:
            return ""
        element = child
    return element.text
