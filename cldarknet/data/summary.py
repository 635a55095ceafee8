"""What a set is like: how its classes are balanced, and how large its boxes are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.base.text import listed
from cldarknet.data.dataset import Example
from cldarknet.formats.labels import NO_BOXES
from cldarknet.results.overlap import Array

_RARE = 10  # times fewer boxes than the commonest class
_SERVED = 0.9  # of the boxes: the very smallest are often cut off by the picture's edge


@dataclass(frozen=True, kw_only=True)
class Grid:
    """How a detector sees a picture, in pixels of its input."""

    size: tuple[int, int]
    letterbox: bool
    cell: float  # of its finest head
    step: int  # of which its size must be a multiple


def class_ids_of(examples: Sequence[Example]) -> Array:
    return np.concatenate([NO_BOXES, *(example.boxes for example in examples)])[:, 0].astype(int)


def input_sides(examples: Sequence[Example], size: tuple[int, int], letterbox: bool) -> Array:
    """Each box's width and height, in pixels of an input of this size."""
    sides = [np.zeros((0, 2))]
    for example in examples:
        span = np.array(size, float)
        if letterbox and all(example.size):
            span = np.array(example.size) * (span / example.size).min()
        sides.append(example.boxes[:, 3:] * span)
    return np.concatenate(sides)


def box_lengths(examples: Sequence[Example], grid: Grid) -> Array:
    """The side of a square with each box's area, at the network's size."""
    return np.asarray(np.sqrt(input_sides(examples, grid.size, grid.letterbox).prod(axis=1)))


def balance(names: Sequence[str], train: Sequence[Example]) -> str | None:
    counts = np.bincount(class_ids_of(train), minlength=len(names))[: len(names)]
    if len(names) < 2 or not counts.any():
        return None
    most, least = int(counts.argmax()), int(np.where(counts, counts, counts.max() + 1).argmin())
    text = "The classes with training boxes have equally many."
    if counts[most] > counts[least]:
        times = counts[most] / counts[least]
        text = f"{names[most]!r} has {times:,.1f} times the training boxes of {names[least]!r}."
    order = np.argsort(counts, kind="stable").tolist()
    if rare := [repr(names[k]) for k in order if 0 < counts[k] * _RARE < counts[most]]:
        text += f" More pictures of {listed(rare)} would help most."
    if absent := [repr(names[k]) for k in order if not counts[k]]:
        text += f" There are none of {listed(absent)}."
    return text


def ignored_objects(examples: Sequence[Example]) -> str | None:
    flags = {"crowd regions": "is_crowd", "difficult objects": "is_difficult"}
    counts = {
        what: sum(int(example.objects.rows[flag].sum()) for example in examples)
        for what, flag in flags.items()
    }
    some = [f"{what} ({count:,})" for what, count in counts.items() if count]
    return f"The table leaves out {listed(some)}, as training does." if some else None


def needed_size(examples: Sequence[Example], grid: Grid) -> str | None:
    """Objects smaller than a cell of the finest head share its anchors, and are often missed."""
    examples = [example for example in examples if all(example.size)]
    if not len(lengths := box_lengths(examples, grid)):
        return None
    low, middle, high = np.quantile(lengths, (1 - _SERVED, 0.5, _SERVED), method="lower")
    small, cell = int((lengths < grid.cell).sum()), f"{grid.cell:.0f}"
    text = (
        "At {}x{}".format(*grid.size) + f", the median box is {middle:.0f} pixels across, and four "
        f"in five are from {low:.0f} to {high:.0f}. {small:,} of {len(lengths):,} are smaller than "
        f"the {cell}-pixel cells of the finest head"
    )
    if low >= grid.cell:
        return f"{text}, so this size is enough."
    # Past the pictures' own size, enlarging adds no detail.
    own = np.median([np.divide(example.size, grid.size).max() for example in examples])
    wanted = grid.cell / max(low, 1e-6)
    width, height = (
        math.ceil(side * min(wanted, max(own, 1)) / grid.step - 1e-3) * grid.step
        for side in grid.size
    )
    if wanted <= own:
        return (
            f"{text}. Nine in ten would fill a cell at {width}x{height}: `init --size` sets that."
        )
    advice = "A model with a finer head would help"
    if own > 1:
        advice = f"A size of {width}x{height} would show all their detail. {advice} too"
    return f"{text}, and many are that small in the pictures themselves. {advice}."
