"""A classifier's pictures have no label files: each one's path holds the name of its class."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from cldarknet.formats.labels import NO_BOXES, Boxes, Problem


def classes_in(pictures: Sequence[Path], names: Sequence[str]) -> tuple[list[Boxes], list[Problem]]:
    """A folder of exactly that name wins; otherwise the longest name that the path holds."""
    boxes, problems = [], []
    for image, part in zip(pictures, _telling_parts(pictures, names), strict=True):
        held = (
            [image.parent.name] if image.parent.name in names else [n for n in names if n in part]
        )
        held = [name for name in held if not any(name != other and name in other for other in held)]
        if len(held) == 1:
            boxes.append(np.array([[names.index(held[0]), 0.5, 0.5, 1, 1]], np.float32))
        else:
            what = f"several class names: {', '.join(held)}" if held else "no class name"
            problems.append(Problem(f"the path {image} holds {what}."))
            boxes.append(NO_BOXES)
    folders = {image.parent for image in pictures}
    if (others := {folder for folder in folders if folder.name not in names}) != folders:
        texts = sorted(f"{folder} is not named as a class; its path decides." for folder in others)
        problems += [Problem(text, is_error=False) for text in texts]
    return boxes, problems


def _telling_parts(pictures: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Paths without the start that all share: in cats_and_dogs/, not every picture is a cat."""
    paths = [str(picture.absolute()) for picture in pictures]
    shared = ""
    with suppress(ValueError):  # there are none, or they are on several drives
        shared = os.path.commonpath(paths)
    parts = [path.removeprefix(shared) for path in paths]
    return parts if any(n in part for part in parts for n in names) else list(map(str, pictures))
