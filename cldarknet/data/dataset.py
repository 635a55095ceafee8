"""A labelled set, whichever format it came in. `reader.read_dataset` makes one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.shell import command_line
from cldarknet.formats.annotations.objects import NO_OBJECTS, Objects
from cldarknet.formats.classes import numbered
from cldarknet.formats.data import DataFile
from cldarknet.formats.labels import Boxes, Problem

log = logger(__name__)

Split = Literal["train", "valid", "test"]

SPLITS: tuple[Split, ...] = "train", "valid", "test"
THREADS = min(os.cpu_count() or 1, 16)

_SHOWN = 10  # problems, outside `check`


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    image: Path
    # The ordinary objects, in fractions and in the order of `objects`: no crowd, no difficult one.
    boxes: Boxes  # for a classifier, one row with its class
    difficult: Boxes
    size: tuple[int, int] = (0, 0)  # of the upright picture; a classifier's once it is decoded
    objects: Objects = NO_OBJECTS  # all of them, in pixels of the upright picture
    image_id: int | str | None = None  # in its COCO file


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A split is empty if the set lacks it, or if it was not asked for."""

    path: Path  # as it was given
    description: DataFile  # its own, or else what its files say: the names, if there are any
    train: list[Example] = field(default_factory=list)
    valid: list[Example] = field(default_factory=list)
    test: list[Example] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    split_source: str = ""  # the files or folders that split it; none if it has no splits
    category_ids: Sequence[int | None] | None = None  # of each class, in its COCO files
    valid_is_test: bool = False  # it has no `valid` of its own, so `test` is given as that
    files: Sequence[Path] = ()  # all that it was read from, which no result may replace

    @property
    def examples(self) -> list[Example]:
        return [*self.train, *self.valid, *self.test]

    @property
    def names(self) -> list[str]:
        """In the order of `class_id`. Classes without names are called by their numbers."""
        data = self.description
        ids = (int(e.boxes[:, 0].max(initial=0)) for e in self.examples)
        return data.names or numbered(data.classes or max(ids, default=0) + 1)

    def split(self, name: Split) -> list[Example]:
        return {"train": self.train, "valid": self.valid, "test": self.test}[name]

    def stop_at_errors(self) -> None:
        stop_at_errors(self.problems, self.path)


def stop_at_errors(problems: Sequence[Problem], source: Path) -> None:
    """Log the warnings, and raise the errors."""
    command = command_line(["cldarknet", "check", str(source)])
    unique = dict.fromkeys(problems)
    warnings, errors = ([p.text for p in unique if p.is_error == kind] for kind in (False, True))
    for lines in (warnings, errors):
        if len(lines) > _SHOWN:
            lines[_SHOWN:] = [f"And {len(lines) - _SHOWN:,} more: `{command}` lists all."]
    for line in warnings:
        log.warning(line)
    if errors:
        raise CldarknetError("\n".join(["the data set needs mending:", *errors]))


def class_names(data: DataFile, classes: int, cfg: object) -> list[str]:
    """The set's names, once it is sure that they suit a network with this many classes."""
    if data.classes not in (None, classes):
        raise CldarknetError(f"{data.name} has {data.classes} classes, but {cfg} has {classes}.")
    return data.names or numbered(classes)
