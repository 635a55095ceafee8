"""Pictures with several label files, and label files with several pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cldarknet.formats.annotations.shapes import Labels
from cldarknet.formats.labels import Problem

_FRACTION, _PIXELS = 1e-3, 1.5  # by which tools round a box differently


def agreed(image: Path, labels: Sequence[Labels]) -> tuple[Labels, list[Problem]]:
    """Saved predictions, or an old export, may lie where they would hide the true labels."""
    first, *others = labels
    advice = "Remove the wrong one." if first.image_id is None else "Give the right one as DATA."
    clashes = (
        f"{image} has two label files that differ: {first.objects.file} and {other.objects.file}"
        for other in others
        if not _hold_the_same(first, other)
    )
    return first, [Problem(f"{clash}. {advice}") for clash in clashes]


def shared_files(pictures: Sequence[Path], labels: Sequence[Labels]) -> list[Problem]:
    """That is right for one scene in two forms, such as colour and infrared."""
    owners: dict[Path, Path] = {}
    for image, own in zip(pictures, labels, strict=True):
        file = own.objects.file
        if file and own.image_id is None and (owner := owners.setdefault(file, image)) != image:
            text = f"{owner} and {image} both take their boxes from {file}."
            if own.in_fractions or owner.parent == image.parent:
                return [Problem(text, is_error=False)]
            return [Problem(f"{text} Rename one, or put a label file beside each.")]
    return []


def _hold_the_same(one: Labels, other: Labels) -> bool:
    """In any order, and to any number of decimals."""
    if len(one.objects) != len(other.objects) or any(p.is_error for p in other.problems):
        return False
    slack, boxes = _FRACTION if one.in_fractions else _PIXELS, other.objects.rows["box"]
    classes = np.array(other.classes, object)[other.objects.rows["class_id"]]
    return all(
        ((np.abs(boxes - box) < slack).all(axis=1) & (classes == one.classes[place])).any()
        for place, box in zip(one.objects.rows["class_id"], one.objects.rows["box"], strict=True)
    )
