"""The detections that were scored, under the ids that COCO's evaluation expects."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cldarknet.base.output import Output
from cldarknet.evaluation.analysis import Analysis
from cldarknet.formats.classes import partners
from cldarknet.formats.coco_results import write_results
from cldarknet.formats.darknet.results import coco_categories, image_id
from cldarknet.formats.names import read_names
from cldarknet.models.catalogue import COCO_NAMES


def write(output: Output, analysis: Analysis) -> None:
    write_results(output, _entries(analysis))


def _entries(analysis: Analysis) -> Iterator[dict[str, Any]]:
    found, categories = analysis.tables.found, _category_ids(analysis)
    is_wanted = np.isin(found.class_id, [k for k in analysis.chosen if categories[k] is not None])
    boxes = np.hstack((found.box[:, :2] - found.box[:, 2:] / 2, found.box[:, 2:])).round(3)
    for picture, image in enumerate(_image_ids(analysis)):
        rows, shapes = found.of_picture(picture), analysis.tables.pictures[picture].shapes
        for place, row in enumerate(rows.tolist()):
            if is_wanted[row]:
                yield {
                    "image_id": image,
                    "category_id": categories[found.class_id[row]],
                    "bbox": boxes[row].tolist(),
                    "score": round(float(found.score[row]), 9),  # fewer digits would make ties
                    **({} if shapes is None else _shape(shapes[place], analysis.task)),
                }


def _shape(shape: Any, task: str) -> dict[str, Any]:
    if task == "segment":
        return {"segmentation": {"size": shape["size"], "counts": shape["counts"].decode()}}
    numbers = np.nan_to_num(shape).astype(float).round(3).ravel().tolist()
    return {"keypoints" if task == "pose" else "corners": numbers}


def _image_ids(analysis: Analysis) -> Sequence[int | str | None]:
    """A COCO file's own, or else the numbers in the names, if those tell the pictures apart."""
    examples = [one.example for one in analysis.tables.pictures]
    if all(example.image_id is not None for example in examples):
        return [example.image_id for example in examples]
    numbers = [image_id(example.image.stem) for example in examples]
    are_distinct = len(set(numbers)) == len(numbers)
    return numbers if are_distinct else [analysis.short(example.image) for example in examples]


def _category_ids(analysis: Analysis) -> Sequence[int | None]:
    """A COCO file's own, or COCO's for a set of its 80 classes. Others count from 1."""
    if analysis.dataset.category_ids is not None:
        return analysis.dataset.category_ids
    names, cocos = analysis.names, read_names(COCO_NAMES)
    places, categories = partners(names, cocos), coco_categories(len(cocos))
    if len(places) == len(names) == len(cocos):
        return [categories[places[k]] for k in range(len(names))]
    return range(1, len(names) + 1)
