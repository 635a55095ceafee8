"""What keeps a network from learning a set: said before a run, and after one that failed."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cldarknet.data.dataset import Example
from cldarknet.formats.labels import Problem
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.checkpoints import History

MOST_BOXES = 200  # of a picture, unless the last head's `max` says otherwise

_LEAST_AP = 0.01
_SHORT_RUN = 1000  # steps


def obstacles(
    architecture: Architecture,
    names: Sequence[str],
    train: Sequence[Example],
    valid: Sequence[Example],
) -> list[Problem]:
    """Warnings of boxes that would be left out, or may be taken for another class."""
    if not architecture.heads:
        return []
    every = list({example.image: example for example in (*train, *valid)}.values())
    texts = [text] if (text := small_boxes(architecture, every)) else []
    ids = {int(row[0]) for example in every for row in example.boxes}
    if len(names) > 2 and ids == set(range(1, len(names))):
        texts.append(f"only class 0, {names[0]!r}, has no box. Do the labels count from 1?")
    if valid and not any(len(example.boxes) for example in valid):
        texts.append("the valid pictures have no boxes, so every score will be 0.")
    most = architecture.heads[-1].section.integer("max", MOST_BOXES, 1)
    if crowded := [len(example.boxes) for example in train if len(example.boxes) > most]:
        texts.append(
            f"{len(crowded):,} pictures have more than {most} boxes, and the rest would count as "
            f"background. Set max={max(crowded)} in the cfg's last head."
        )
    return [Problem(text, False) for text in texts]


def is_no_better_than_chance(
    score: float, scored: Sequence[Example], classes: int, is_detector: bool
) -> bool:
    counts = Counter(int(row[0]) for example in scored for row in example.boxes)
    if is_detector:  # a class without boxes counts as 0 in the score
        return score * classes < _LEAST_AP * len(counts)
    return score <= (max(counts.values()) / len(scored) if len(counts) > 1 else 0)


def likely_cause(architecture: Architecture, train: Sequence[Example], history: History) -> str:
    if architecture.heads and (text := small_boxes(architecture, train, 0.5)):
        return f"The likely cause: {text}"
    if not any(rate for _, _, rate, _ in history.rows):
        return "The likely cause: the learning rate was 0. Check learning_rate in the cfg."
    labels = "that the labels fit the pictures, on the sheet that `cldarknet check` draws"
    if history.steps < _SHORT_RUN:
        return (
            f"The likely cause: too few steps ({history.steps:,}). Train for longer, start from "
            f"trained weights, and check {labels}."
        )
    return f"The likely cause is the labels or the learning_rate. Check {labels}."


def small_boxes(
    architecture: Architecture, train: Sequence[Example], share: float = 0
) -> str | None:
    """A sentence, if more than this share of the boxes is under a pixel."""
    width, height = architecture.input.width, architecture.input.height
    small = total = 0
    for example in train:
        span = np.array([width, height], float)
        if architecture.letterbox and all(example.size):
            span = np.array(example.size) * (span / example.size).min()
        small += int((example.boxes[:, 3:] * span < 0.999).any(axis=1).sum())
        total += len(example.boxes)
    if small <= share * total:
        return None
    return (
        f"{small:,} of {total:,} boxes are under a pixel wide or high at the network's size, "
        f"{width}x{height}, and cannot be learnt. A larger size would help."
    )
