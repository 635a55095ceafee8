"""Labels in a second format, which must say the same as those that are read.

One may be a conversion of the other. But it may also be the correction of a model's draft.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.text import listed
from cldarknet.data.dataset import Example
from cldarknet.data.labels.finder import Finder
from cldarknet.data.labels.names import class_numbers
from cldarknet.data.labels.sizes import Header, Size, moved, on_pictures
from cldarknet.formats.annotations.objects import Floats, Objects
from cldarknet.formats.annotations.shapes import Labels
from cldarknet.formats.labels import Problem

_PIXELS, _FRACTION = 2, 1e-3  # by which a conversion may move an edge
_UNLISTED = -1

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class _Comparison:
    example: Example
    file: Path | None
    differs: bool
    # The rival's classes that the set does not list, by whether their objects have partners.
    kept: set[int | str]
    dropped: set[int | str]


def disagreements(
    examples: Sequence[Example], headers: Sequence[Header], names: Sequence[str], finder: Finder
) -> list[Problem]:
    """A conversion may leave out what is not ordinary, and whole classes."""
    rivals, problems = finder.rivals([example.image for example in examples])
    rows = [
        (example, header, rival)
        for example, header, own in zip(examples, headers, rivals, strict=True)
        for rival in own
        if all(example.size)
    ]
    if not rows:
        return problems
    owners, sizes, labels = zip(*rows, strict=True)
    placed, _ = on_pictures([example.image for example in owners], labels, sizes)
    words = {name for rival in labels for name in rival.classes if isinstance(name, str)}
    numbers = class_numbers(names, sorted(words))
    of_poses = any(example.objects.keypoints is not None for example in examples)
    compared = [
        _compare(example, rival, objects, numbers, of_poses)
        for example, rival, objects in zip(owners, labels, placed, strict=True)
    ]
    kept = {name for one in compared for name in one.kept}  # the set has other words for them
    if clashes := [one for one in compared if one.differs or one.dropped & kept]:
        return [*problems, _refusal(clashes)]
    if first := next((one for one in compared if one.dropped), None):
        lost = listed(sorted({repr(name) for one in compared for name in one.dropped}))
        text = f"{first.file} or others like it label {lost}, but the labels that are read do not."
        problems.append(Problem(text, is_error=False))
    return problems


def _compare(
    example: Example, rival: Labels, placed: Objects, numbers: dict[str, int], of_poses: bool
) -> _Comparison:
    ours, places = example.objects, placed.rows["class_id"]
    known = [n if isinstance(n, int) else numbers.get(n, _UNLISTED) for n in rival.classes]
    classes = np.array(known, int)[places]
    is_unlisted = classes == _UNLISTED
    pairs = (ours.rows["class_id"][:, None] == classes) | is_unlisted
    pairs &= np.logical_or.reduce(list(_overlaps(example, rival, placed)))
    is_alone = placed.is_ordinary & ~pairs.any(axis=0)
    if of_poses:  # such a set leaves out the objects that have no keypoints
        is_alone &= placed.rows["num_keypoints"] > 0
    differs = (ours.is_ordinary & ~pairs.any(axis=1)).any() or (is_alone & ~is_unlisted).any()
    kept, dropped = (
        {rival.classes[place] for place in places[is_unlisted & some]}
        for some in (pairs.any(axis=0), is_alone)
    )
    return _Comparison(example, placed.file, bool(differs), kept, dropped)


def _overlaps(example: Example, rival: Labels, placed: Objects) -> Iterator[Flags]:
    """Which boxes are the same. A converter trusts the stated size, even if it is wrong."""
    size, versions = example.size, [placed]
    if rival.size != size and min(rival.size) > 0:
        versions.append(moved(rival.objects, rival.size, size))
    slack = _PIXELS + _FRACTION * max(size)
    for theirs in versions:
        gaps = _edges(example.objects, size)[:, None] - _edges(theirs, size)
        yield np.asarray((np.abs(gaps) <= slack).all(axis=2))


def _edges(objects: Objects, size: Size) -> Floats:
    box = objects.rows["box"]
    return np.asarray(np.hstack((box[:, :2], box[:, :2] + box[:, 2:])).clip(0, size * 2))


def _refusal(clashes: Sequence[_Comparison]) -> Problem:
    first, others = clashes[0], len({one.example.image for one in clashes}) - 1
    files = f"{first.example.objects.file} and {first.file}"
    more = f", and so it is for {others:,} more" if others else ""
    return Problem(
        f"{first.example.image} has other boxes or classes in {files}{more}. Move the outdated "
        "files out of the set, such as a model's draft that you have since corrected."
    )
