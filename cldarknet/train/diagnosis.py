"""What keeps a network from learning a set: said before a run, and after one that failed."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from cldarknet.base.errors import CldarknetError, logger
from cldarknet.data.dataset import Dataset, Example, Split, class_names
from cldarknet.data.labels.names import other_order
from cldarknet.data.reader import read_dataset
from cldarknet.data.split import copies_across
from cldarknet.data.summary import input_sides
from cldarknet.formats.data import DataFile
from cldarknet.formats.labels import Problem
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.reader import check_task
from cldarknet.train.resume_state import History

log = logger(__name__)

MOST_BOXES = 200  # of a picture, unless the last head's `max` says otherwise

_LEAST_AP = 0.01
_SHORT_RUN = 1000  # steps
_TRIED_PICTURES = 64  # at the end of a run without scores


def checked_dataset(data: DataFile, architecture: Architecture, evaluate: bool) -> Dataset:
    """Decode every picture, and refuse a set that this network cannot be trained on."""
    is_detector = bool(architecture.heads)
    if is_detector:
        check_task(architecture, "detect")
    if architecture.input.channels not in (1, 3):
        raise architecture.net.error("pictures give 1 or 3 channels.", "channels")
    given, classes = data.path, architecture.classes
    if (data.valid and not data.train) or not (is_detector or data.names):
        raise CldarknetError(f"{given} needs `train` and, for a classifier, `labels`.")
    class_names(data, classes, architecture.cfg)  # before any picture is decoded
    splits: list[Split] = ["train", "valid"] if evaluate else ["train"]
    task = "detect" if is_detector else "classify"
    dataset = read_dataset(
        given, splits, decode=True, task=task, classes=classes, cfg=architecture.cfg
    )
    names = class_names(dataset.description, classes, architecture.cfg)
    train, valid = dataset.train, dataset.valid
    dataset.problems.extend(copies_across(dataset))
    dataset.problems.extend(obstacles(architecture, names, train, valid))
    if is_detector:
        dataset.problems.extend(other_order(dataset.description, architecture.cfg, classes))
    dataset.stop_at_errors()
    if not any(len(example.boxes) for example in train):
        raise CldarknetError(f"the training pictures of {given} have no boxes at all.")
    if evaluate and not valid:
        log.warning(f"{given} has no `valid` pictures, so no best weights are kept.")
    return replace(dataset, description=replace(dataset.description, classes=classes))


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


def warn_if_nothing_was_learnt(
    architecture: Architecture,
    dataset: Dataset,
    history: History,
    score_on: Callable[[list[Example]], float],
) -> None:
    """A falling loss does not tell, so a run without scores tries some of its own pictures."""
    scored, score, where = dataset.valid, history.best, "the best score is"
    if not any(len(example.boxes) for example in scored):
        boxed = [example for example in dataset.train if len(example.boxes)]
        scored = boxed[:: math.ceil(len(boxed) / _TRIED_PICTURES)]
        score, where = score_on(scored), "even on training pictures the score is"
    counts = Counter(int(row[0]) for example in scored for row in example.boxes)
    if architecture.heads:
        is_chance = score < _LEAST_AP
    else:
        is_chance = score <= (max(counts.values()) / len(scored) if len(counts) > 1 else 0)
    if is_chance:
        cause = _likely_cause(architecture, dataset.train, history)
        log.warning(f"nothing was learnt: {where} {score:.4f}, no better than chance. {cause}")


def _likely_cause(architecture: Architecture, train: Sequence[Example], history: History) -> str:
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
    sides = input_sides(train, (width, height), architecture.letterbox)
    small, total = int((sides < 0.999).any(axis=1).sum()), len(sides)
    if small <= share * total:
        return None
    return (
        f"{small:,} of {total:,} boxes are under a pixel wide or high at the network's size, "
        f"{width}x{height}, and cannot be learnt. A larger size would help."
    )
