"""Whether a box's numbers are what its format says. One box seldom shows that, but a set does."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from cldarknet.data.dataset import Example
from cldarknet.formats.annotations.objects import Objects
from cldarknet.formats.labels import FAR_OUTSIDE, NO_BOXES, ROUNDING, Boxes, Problem
from cldarknet.results.overlap import Array

_NEARLY_ALL = 0.95
_FEW, _SEVERAL = 3, 6  # boxes: fewer may be chance
_SPECK = 0.02
# How to get centre x, centre y, width and height from columns in another order.
_ORDERS: dict[str, Callable[..., tuple[Array, ...]]] = {
    "left, right, top and bottom": lambda a, b, c, d: ((a + b) / 2, (c + d) / 2, b - a, d - c),
    "centre, height and width": lambda x, y, h, w: (x, y, w, h),
    "size and then centre": lambda w, h, x, y: (x, y, w, h),
    "centre x, width, centre y and height": lambda x, w, y, h: (x, y, w, h),
}


def wrong_fractions(labels: Mapping[Path, Objects], source: str) -> list[Problem]:
    """`labels` are each picture's from YOLO text."""
    boxes = {
        image: own.relative_boxes((1, 1))
        for image, own in labels.items()
        if own.outlines is None and own.corners is None
    }
    for place, some in _whole_and_folders(boxes, source):
        if kind := _other_coordinates(some):
            advice = "Write each box as centre x, centre y, width, height, within its picture."
            return [Problem(f"the numbers in the labels of {place} look like {kind}. {advice}")]
    return []


def wrong_pixels(examples: Sequence[Example], source: str) -> list[Problem]:
    """Of labels in pixels. Converters to COCO often keep the numbers that they were given."""
    examples = [example for example in examples if all(example.size) and len(example.objects)]
    for place, some in _whole_and_folders(
        {e.image: e.boxes for e in examples if _is_coco(e)}, source
    ):
        if kind := _other_than_corner_and_size(some):
            advice = "COCO's `bbox` is left, top, width and height, in pixels."
            return [Problem(f"the numbers in the labels of {place} look like {kind}. {advice}")]
    problems = []
    for example in examples:
        objects, size = example.objects, example.size
        start = objects.rows["box"][:, :2] / size
        end = start + objects.rows["box"][:, 2:] / size
        for row in np.flatnonzero(((start < -FAR_OUTSIDE) | (end > 1 + FAR_OUTSIDE)).any(axis=1)):
            is_lost = bool((start[row] >= 1).any() or (end[row] <= 0).any())
            where = f"{'' if is_lost else 'partly '}outside {example.image}"
            text = f"the box is {where}, which is {size[0]}x{size[1]}."
            problems.append(Problem(f"{objects.where(int(row))}: {text}", is_error=is_lost))
        if (objects.rows["box"][:, :2] + objects.rows["box"][:, 2:]).max() <= 1 + FAR_OUTSIDE:
            text = "the box seems to be in fractions. It must be in pixels."
            problems += [Problem(f"{objects.where(0)}: {text}")] if len(example.boxes) else []
    return problems


def _is_coco(example: Example) -> bool:
    return example.image_id is not None


def _whole_and_folders(boxes: Mapping[Path, Boxes], source: str) -> Iterator[tuple[str, Boxes]]:
    """Over the whole set, and then by folder, as sets are merged from several tools."""
    by_folder = defaultdict(list)
    for image, own in boxes.items():
        by_folder[str(image.parent)].append(own)
    yield source, np.concatenate([NO_BOXES, *boxes.values()])
    for place, some in by_folder.items() if len(by_folder) > 1 else ():
        yield place, np.concatenate(some)


def _other_than_corner_and_size(boxes: Boxes) -> str | None:
    size = boxes[:, 3:].astype(float)
    first = boxes[:, 1:3] - size / 2
    if len(boxes) < _FEW:
        return None
    if size.max() < _SPECK and first.max() < _SPECK:
        return "fractions"
    beyond = (first + size > 1 + ROUNDING).any(axis=1).sum()
    if (size > first).all() and size.max() <= 1 + ROUNDING:
        keeps_distance = ((size - first).std(axis=0) < first.std(axis=0) / 2).all()
        if beyond >= max(_FEW, len(boxes) / 10) or (len(boxes) >= 2 * _SEVERAL and keeps_distance):
            return "corners (left, top, right, bottom)"
    # Boxes that were merely not clipped would come near the left and top edges too.
    are_centres = not _is_outside(np.hstack((first, size))).any()
    return "centres and sizes" if are_centres and beyond >= max(_SEVERAL, len(boxes) / 50) else None


def _other_coordinates(boxes: Boxes) -> str | None:
    """What the four numbers look like, if that is not a centre and a size."""
    numbers = np.unique(boxes[:, 1:], axis=0).astype(float)
    if len(numbers) < _FEW:
        return None
    if (numbers < _SPECK).all():
        return "fractions that were divided by the picture's size twice"
    if _are_corners(numbers):
        return "corners (left, top, right, bottom)"
    outside = _is_outside(numbers).sum()
    if outside >= max(_SEVERAL, len(numbers) / 20):
        misfits = {
            name: _is_outside(np.column_stack(order(*numbers.T))).sum()
            for name, order in _ORDERS.items()
        }
        if misfits[best := min(misfits, key=misfits.__getitem__)] <= outside / 20:
            return best
    if _are_corner_and_size(numbers):
        return "the top left corner and the size"
    if (_overshoot(numbers) > FAR_OUTSIDE).any(axis=1).sum() >= max(_SEVERAL, len(numbers) / 2):
        return "something else, since most boxes reach far outside their pictures"
    return None


def _overshoot(numbers: Array) -> Array:
    """How far each box reaches out of its picture, in x and y."""
    return np.asarray(np.abs(numbers[:, :2] - 0.5) + numbers[:, 2:] / 2 - 0.5)


def _is_outside(numbers: Array) -> Array:
    return np.asarray(((_overshoot(numbers) > ROUNDING) | (numbers[:, 2:] <= 0)).any(axis=1))


def _are_corners(numbers: Array) -> bool:
    """The second pair is beyond the first. So it is for close-ups, but they are near the middle."""
    first, second = numbers[:, :2], numbers[:, 2:]
    if (second > first).all(axis=1).mean() < _NEARLY_ALL:
        return False
    is_far_out = _overshoot(numbers) > np.maximum(second / 8, ROUNDING)
    is_astray = (is_far_out & (np.abs(first - 0.5) > 0.2)).any(axis=1)
    if is_astray.sum() >= max(_FEW, len(numbers) / 10):
        return True
    # Or else the "size" keeps its distance from the "centre", wherever the box is.
    keeps_distance = (second - first).std(axis=0) < first.std(axis=0) / 2
    return len(numbers) >= 2 * _SEVERAL and bool(keeps_distance.all())


def _are_corner_and_size(numbers: Array) -> bool:
    """Boxes that were merely not clipped would cross the right and bottom edges too."""
    first, size = numbers[:, :2], numbers[:, 2:]
    slack = (size / 10).clip(0.001, ROUNDING)
    is_before = size / 2 - first > slack
    before, beyond = is_before.any(axis=1).sum(), (first + size - 1 > slack).any(axis=1).sum()
    is_clear = before >= max(_FEW, len(numbers) / 100) and is_before.any(axis=0).all()
    return bool(is_clear and beyond <= before // 5)
