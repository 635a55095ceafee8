"""darknet.py's records of boxes, and its helpers for lists of (name, confidence, box)."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError, printable
from cldarknet.compat.darknet.buffers import check_room
from cldarknet.compat.darknet.images import FloatPointer, pointer_to
from cldarknet.compat.suppression import Indices, suppress, suppress_by_class, survivors
from cldarknet.graph.tensors import Floats
from cldarknet.media.canvas import Canvas, Colour
from cldarknet.media.drawing import Mark, class_colour, draw_marks
from cldarknet.media.images.reader import Pixels

Box = tuple[float, float, float, float]  # centre and size
Scored = tuple[str, float, Box]
Decoded = tuple[str, str, Box]  # the confidence is a percentage, as text


class BOX(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_float) for name in "xywh")


class DETECTION(ctypes.Structure):
    _fields_ = (
        ("bbox", BOX),
        ("classes", ctypes.c_int),
        ("best_class_idx", ctypes.c_int),
        ("prob", FloatPointer),
        ("objectness", ctypes.c_float),
    )


class DETNUMPAIR(ctypes.Structure):
    _fields_ = (("num", ctypes.c_int), ("dets", ctypes.POINTER(DETECTION)))


def records_of(rows: Floats) -> Any:
    """An array of DETECTIONs, from rows of box, objectness and scores."""
    scores = rows[:, 5:]
    best = np.where(scores.any(axis=1), scores.argmax(axis=1), -1).tolist()
    records = (
        DETECTION(BOX(*row[:4]), len(row) - 5, class_id, pointer_to(row[5:]), row[4])
        for row, class_id in zip(rows, best, strict=True)
    )
    return (DETECTION * len(rows))(*records)


def scored_of(boxes: Floats, scores: Floats, class_names: Sequence[str]) -> list[Scored]:
    """One for each box and class with a score. Classes beyond the names are left out."""
    # Scripts split a names file into lines, of which the last may be blank.
    count = max((place + 1 for place, name in enumerate(class_names) if name), default=0)
    if count > (classes := scores.shape[1]) > 0:
        raise CldarknetError(f"{count} names were given, but the network has {classes} classes.")
    return [
        (class_names[k], float(scores[box, k]), tuple(boxes[box].tolist()))
        for box, k in np.argwhere(scores[:, : len(class_names)] > 0).tolist()
    ]


def do_nms_sort(dets: Any, total: int, classes: int, thresh: float) -> None:
    """Class by class, set to 0 the scores of boxes that a better one overlaps."""
    boxes, scores = _tables(dets, total)
    suppress_by_class(boxes, scores[:, :classes], thresh)
    for number, row in enumerate(scores):
        _scores(dets[number])[:] = row


def do_nms_obj(dets: Any, total: int, classes: int, thresh: float) -> None:
    """The same for whole boxes, by objectness."""
    boxes, _ = _tables(dets, total)
    objectness = np.array([dets[number].objectness for number in range(total)])
    suppress(boxes, objectness, thresh)
    for number in np.flatnonzero(objectness == 0).tolist():
        dets[number].objectness = 0
        _scores(dets[number])[:classes] = 0


def free_detections(dets: Any, n: int) -> None:
    """Python frees them, once nothing refers to them."""


def free_batch_detections(det_num_pairs: Any, n: int) -> None:
    """Python frees them, once nothing refers to them."""


def remove_negatives(detections: Any, class_names: Sequence[str], num: int) -> list[Scored]:
    return scored_of(*_tables(detections, num), class_names)


def remove_negatives_faster(detections: Any, class_names: Sequence[str], num: int) -> list[Scored]:
    """Only each box's best class."""
    boxes, scores = _tables(detections, num)
    best = np.array([detections[number].best_class_idx for number in range(num)])
    is_best = best[:, None] == np.arange(scores.shape[1])
    return scored_of(boxes, np.where(is_best, scores, 0), class_names)


def decode_detection(detections: Sequence[Scored]) -> list[Decoded]:
    return [(str(name), str(round(100 * score, 2)), box) for name, score, box in detections]


def non_max_suppression_fast(detections: Sequence[Any], overlap_thresh: float) -> list[Any]:
    """From the lowest bottom edge up, a box removes those of any class that it covers enough of.

    A detection's box is its last item.
    """
    centres, sizes = np.hsplit(np.array([one[-1] for one in detections], float).reshape(-1, 4), 2)
    low, high = centres - sizes / 2, centres + sizes / 2 + 1  # both edges' pixels count

    def covered(one: int, others: Indices) -> Any:
        shared = np.minimum(high[one], high[others]) - np.maximum(low[one], low[others])
        return shared.clip(0).prod(axis=1) / (sizes[others] + 1).prod(axis=1)

    ranked = high[:, 1].argsort(kind="stable")[::-1]
    kept = survivors(np.hstack((centres, sizes + 1)), ranked, covered, overlap_thresh)
    return [detections[number] for number in kept]


def bbox2points(bbox: Box) -> tuple[int, int, int, int]:
    """Left, top, right and bottom."""
    x, y, width, height = map(float, bbox)
    return round(x - width / 2), round(y - height / 2), round(x + width / 2), round(y + height / 2)


def class_colors(names: Sequence[str]) -> dict[str, Colour]:
    return {name: class_colour(number) for number, name in enumerate(names)}


def print_detections(detections: Sequence[Decoded], coordinates: bool = False) -> None:
    """As in Darknet, what is labelled left_x and top_y is the centre."""
    print("\nObjects:")
    place = "    (left_x: {:.0f}   top_y:  {:.0f}   width:   {:.0f}   height:  {:.0f})"
    for name, confidence, box in detections:
        print(f"{printable(str(name))}: {confidence}%{place.format(*box) if coordinates else ''}")


def draw_boxes(
    detections: Sequence[Decoded], image: Pixels, colors: Mapping[str, Sequence[int]]
) -> Pixels:
    """Draw on the array itself, and return it. Colours are in the order of its channels."""
    is_colour = isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] >= 3
    if not (is_colour and image.dtype == np.uint8 and image.flags.writeable):
        raise CldarknetError("draw_boxes takes a writable uint8 array of (height, width, 3).")
    marks, limits = [], image.shape[1::-1] * 2
    for name, confidence, box in sorted(detections, key=lambda one: -float(one[1])):
        corners = tuple(np.clip(bbox2points(box), 0, limits).tolist())
        red, green, blue, *_ = map(int, colors[name])
        marks.append(Mark(corners, (str(name), f"[{float(confidence):.2f}]"), (red, green, blue)))
    draw_marks(Canvas.of_rgb(image), marks)
    return image


def _scores(record: DETECTION) -> Floats:
    return np.ctypeslib.as_array(record.prob, (record.classes,))


def _tables(dets: Any, total: int) -> tuple[Floats, Floats]:
    """Copies of the boxes, and of [box][class] scores."""
    if not total:
        return np.zeros((0, 4), np.float32), np.zeros((0, 0), np.float32)
    check_room(dets, total * ctypes.sizeof(DETECTION), f"a list of {total:,} detections")
    records = [dets[number] for number in range(total)]
    boxes = [np.frombuffer(record.bbox, np.float32) for record in records]
    return np.array(boxes), np.array([_scores(record) for record in records])
