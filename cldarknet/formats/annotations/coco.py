"""COCO: one JSON file with the pictures, the categories and the objects of a set."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.formats.annotations import values
from cldarknet.formats.annotations.objects import Outline
from cldarknet.formats.annotations.rle import Rle
from cldarknet.formats.annotations.shapes import (
    Box,
    Labels,
    Shape,
    ShapeError,
    box_around,
    collect,
    rotated,
)
from cldarknet.formats.annotations.values import Record
from cldarknet.formats.classes import is_background
from cldarknet.formats.labels import Problem

_CVATS_LICENSES = [{"name": "", "id": 0, "url": ""}]  # as Datumaro, its exporter, writes them


@dataclass(frozen=True, kw_only=True)
class CocoFile:
    path: Path
    categories: dict[str, int]  # the id of each name
    pictures: list[tuple[str, Labels]]  # each with its file's name, as stated
    problems: list[Problem]  # that belong to no picture


class _Annotation(NamedTuple):
    image_id: Hashable
    category_id: Hashable
    place: int
    shape: Shape | str  # without its name; or what is wrong with it


def read_coco(path: Path) -> CocoFile | None:
    """None for other JSON, such as results or captions."""
    places = count(1)

    def compact(record: Record) -> object:
        """At once, since a large set's dicts and lists would take many times its size."""
        is_annotation = "bbox" in record or ("image_id" in record and "file_name" not in record)
        return _annotation(record, next(places)) if is_annotation else record

    content = values.read_json(path, compact)
    if not isinstance(content, dict) or not content.keys() >= {"images", "annotations"}:
        return None
    annotations = _list(content, "annotations", _Annotation, path)
    if "categories" not in content and all(isinstance(a.shape, str) for a in annotations):
        return None
    problems: list[Problem] = []
    used = {annotation.category_id for annotation in annotations}
    names = _names(_list(content, "categories", dict, path), used, path, problems)
    problems += _settle_crowds(annotations, content.get("licenses") == _CVATS_LICENSES, path)
    by_image: dict[Hashable, list[_Annotation]] = defaultdict(list)
    for annotation in annotations:
        by_image[annotation.image_id].append(annotation)
    annotations.clear()
    is_upright = values.inner(content, "info").get("contributor") == "Label Studio"
    pictures = []
    for key, image in _images(_list(content, "images", dict, path), path).items():
        shapes = _named(by_image.pop(key, ()), names, path)
        size = values.size(image, "width", "height")
        labels = collect(shapes, path, "annotation", size, keeps_all=True)
        labels = replace(labels, image_id=image["id"], is_upright=is_upright)
        pictures.append((image["file_name"], labels))
    for key, (first, *_) in by_image.items():
        fault = f"its `image_id`, {values.shown(key)}, is not among the `images`."
        problems.append(Problem(f"{path}, annotation {first.place}: {fault}"))
    categories = {name: key for key, name in names.items()}
    return CocoFile(path=path, categories=categories, pictures=pictures, problems=problems)


def _settle_crowds(annotations: list[_Annotation], is_cvats: bool, path: Path) -> list[Problem]:
    """CVAT sets `iscrowd` on every mask, to say that it is no polygon. Those become objects."""
    masks = crowds = 0
    for index, one in enumerate(annotations):
        if isinstance(shape := one.shape, Shape) and shape.is_crowd:
            if is_cvats and isinstance(shape.outline, Rle):
                annotations[index] = one._replace(shape=shape._replace(is_crowd=False))
                masks += 1
            else:
                crowds += 1
    if crowds == len(annotations) > 0:
        advice = "If they are single objects, set `iscrowd` to 0."
        return [Problem(f"{path}: every annotation is a crowd, so none would count. {advice}")]
    text = f"{path} is CVAT's, so its masks with `iscrowd` count as single objects: {masks:,}."
    return [Problem(text, is_error=False)] if masks else []


def _list(content: Record, key: str, kind: type, path: Path) -> list[Any]:
    if not isinstance(entries := content.get(key), list):
        raise CldarknetError(f"{path} needs a list of `{key}`.")
    for place, entry in enumerate(entries, 1):
        if not isinstance(entry, kind):
            raise CldarknetError(f"{path}: entry {place} of `{key}` lacks COCO's keys.")
    return entries


def _key(value: object) -> Hashable:
    """Converters write an id as 7, 7.0 or "7"."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 19:
        return int(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float | str) else None


def _images(images: Sequence[Record], path: Path) -> dict[Hashable, Record]:
    by_id: dict[Hashable, Record] = {}
    for place, image in enumerate(images, 1):
        name = image.setdefault("file_name", image.get("coco_url"))  # LVIS has only that
        if (key := _key(image.get("id"))) is None or not isinstance(name, str) or "\0" in name:
            raise CldarknetError(f"{path}: entry {place} of `images` needs `id` and `file_name`.")
        if (other := by_id.setdefault(key, image)["file_name"]) != name:
            raise CldarknetError(f"{path}: {other} and {name} both have the id {key}.")
    return by_id


def _names(
    categories: Sequence[Record], used: set[Hashable], path: Path, problems: list[Problem]
) -> dict[int, str]:
    """By rising id, without Roboflow's parent of all classes or a background that nothing has."""
    stated: dict[int, str] = {}
    for place, category in enumerate(categories, 1):
        try:
            key, name = _key(category.get("id")), values.name(category.get("name"))
        except ShapeError as error:
            raise CldarknetError(f"{path}, entry {place} of `categories`: {error}") from None
        if not isinstance(key, int) or stated.get(key, name) != name:
            raise CldarknetError(
                f"{path}: the category {name!r} needs a number of its own as `id`."
            )
        own = category["name"]
        is_parent = key == 0 and any(
            other.get("supercategory") == own for other in categories if other is not category
        )
        if key in used or not (is_parent or is_background(name)):
            stated[key] = name
    keys: dict[str, int] = {}
    for key, name in sorted(stated.items()):
        if name in keys:
            both = f"the categories {keys[name]} and {key} are both called {name!r}"
            name = f"{name} ({key})"
            problems.append(Problem(f"{path}: {both}. The second is called {name!r} here.", False))
        keys[name] = key
    return {key: name for name, key in keys.items()}


def _named(
    annotations: Sequence[_Annotation], names: dict[Any, str], path: Path
) -> Iterator[Shape | Problem]:
    for _, category, place, shape in annotations:
        if isinstance(shape, str):
            yield Problem(f"{path}, annotation {place}: {shape}")
        elif category in names:
            yield Shape(names[category], *shape[1:])
        else:
            fault = f"its `category_id`, {values.shown(category)}, is not among the `categories`."
            yield Problem(f"{path}, annotation {place}: {fault}")


def _annotation(record: Record, position: int) -> _Annotation:
    own = _key(record.get("id"))
    place = own if isinstance(own, int) and abs(own) < 2**63 else position
    keys = _key(record.get("image_id")), _key(record.get("category_id"))
    try:
        return _Annotation(*keys, place, _shape(record, place))
    except ShapeError as error:
        return _Annotation(*keys, place, str(error))


def _shape(record: Record, place: int) -> Shape:
    outline, attributes = _outline(record.get("segmentation")), values.inner(record, "attributes")
    keypoints, labelled, area = None, 0, record.get("area")
    if record.get("keypoints"):
        keypoints = values.rows_of(record["keypoints"], 3, "keypoints")
        labelled = int(np.count_nonzero(keypoints[:, 2] > 0))
    if record.get("num_keypoints") is not None:
        labelled = int(min(max(values.number(record["num_keypoints"], "num_keypoints"), 0), 2**30))
    is_difficult = values.flag(record, "ignore") or values.flag(record, "difficult")
    shape = Shape(
        label="",
        place=place,
        box=_box(record.get("bbox"), outline),
        area=None if area is None else values.number(area, "area"),
        is_difficult=is_difficult or values.flag(attributes, "difficult"),
        is_crowd=values.flag(record, "iscrowd"),
        outline=outline,
        keypoints=keypoints,
        num_keypoints=labelled,
    )
    degrees = attributes.get("rotation")
    return rotated(shape, values.number(degrees, "rotation")) if degrees else shape


def _box(stated: object, outline: Outline | None) -> Box:
    if not stated and outline:
        return outline.box() if isinstance(outline, Rle) else box_around(np.concatenate(outline))
    if not isinstance(stated, list) or len(stated) != 4:
        raise ShapeError("`bbox` must hold four numbers: left, top, width and height.")
    left, top, width, height = [values.number(value, "bbox") for value in stated]
    if width < 0 or height < 0:
        raise ShapeError("its `bbox` has a negative width or height.")
    return left, top, width, height


def _outline(stated: Any) -> Outline | None:
    if not stated:
        return None
    if isinstance(stated, dict):
        try:
            return Rle.parse(stated.get("counts"), stated.get("size"))
        except ValueError as error:
            raise ShapeError(f"its `segmentation` {error}") from None
    is_nested = isinstance(stated, list) and isinstance(stated[0], list)
    polygons = [
        values.rows_of(one, 2, "segmentation") for one in (stated if is_nested else [stated])
    ]
    return [polygon for polygon in polygons if len(polygon) >= 3] or None
