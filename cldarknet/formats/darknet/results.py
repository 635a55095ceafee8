"""Detections as the COCO and PASCAL VOC evaluations take them, in the files that Darknet writes."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import printable
from cldarknet.base.output import MOVE_IT, Output, result_if

_UNUSED_CATEGORIES = 12, 26, 29, 30, 45, 66, 68, 69, 71, 83
_LONGEST_NAME = 50  # letters, of up to four bytes; a file's name has 255
_NUMBER = rb"\d+\.\d{6}"
_LINE = re.compile(
    rb'(\[|\]|\{"image_id":.+, "category_id":\d+, "bbox":\[.+\], "score":%b\},?|.+( %b){5})?\s*'
    % (_NUMBER, _NUMBER)
)


@dataclass(frozen=True)
class Found:
    """In one picture."""

    stem: str
    size: tuple[int, int]
    class_id: NDArray[np.int32]
    score: NDArray[np.float32]
    xyxy: NDArray[np.float32]  # pixels, not clipped


def results_file(path: Path, force: bool) -> Output:
    """It replaces one of either form, which Darknet may have written."""

    def holds_results(path: Path) -> bool:
        with path.open("rb") as file:
            return all(map(_LINE.fullmatch, file))

    return Output(path, force, MOVE_IT, result_if(holds_results))


def coco_categories(classes: int) -> list[int]:
    """Ids for at least so many classes, with the gaps that COCO's have."""
    numbers = range(1, classes + len(_UNUSED_CATEGORIES) + 1)
    return [number for number in numbers if number not in _UNUSED_CATEGORIES]


def write_coco(output: Output, pictures: Sequence[Found], classes: int) -> None:
    categories = coco_categories(classes)
    with output.writing() as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write("[")
        separator = "\n"
        for found in pictures:
            image, boxes = json.dumps(image_id(found.stem)), found.xyxy.clip(0, found.size * 2)
            boxes[:, 2:] -= boxes[:, :2]
            rows = zip(found.class_id.tolist(), boxes.tolist(), found.score.tolist(), strict=True)
            for class_id, (left, top, width, height), score in rows:
                file.write(
                    f'{separator}{{"image_id":{image}, "category_id":{categories[class_id]}, '
                    f'"bbox":[{left:f}, {top:f}, {width:f}, {height:f}], "score":{score:f}}}'
                )
                separator = ",\n"
        file.write("\n]\n")


def image_id(stem: str) -> int | str:
    """The number that starts the name or, as in COCO_val2014_000000000042, ends it; or the name."""
    number = re.search(r"^\d+|\d+$", stem, re.ASCII)
    return int(number[0]) if number else stem


def voc_paths(start: Path, names: Sequence[str]) -> list[Path]:
    """One for each class. Names that a disk would confuse also get their class's number."""
    safe = [re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name)[:_LONGEST_NAME] for name in names]
    folded = [name.casefold() for name in safe]
    ends = (f"_{k}" if folded.count(name) > 1 else "" for k, name in enumerate(folded))
    return [Path(f"{start}{name}{end}.txt") for name, end in zip(safe, ends, strict=True)]


def write_voc(output: Output, pictures: Sequence[Found], class_id: int) -> None:
    """Pixels count from 1."""
    with output.writing() as temporary, temporary.open("w", encoding="utf-8") as file:
        for found in pictures:
            own = found.class_id == class_id
            boxes = (found.xyxy[own] + 1).clip(1, found.size * 2)
            for row in np.column_stack((found.score[own], boxes)).tolist():
                file.write("{} {:f} {:f} {:f} {:f} {:f}\n".format(printable(found.stem), *row))
