"""Which class a name means, and how many names a network takes."""

import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from cldarknet.base.errors import CldarknetError, did_you_mean

Classes = str | int | Iterable[str | int] | None  # names or numbers; None for all

# PASCAL VOC's words, which Darknet's coco.names also has, and other usual ones, with COCO's own.
_SPELLINGS = {
    "aeroplane": "airplane",
    "plane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "television": "tv",
    "doughnut": "donut",
    "fridge": "refrigerator",
    "hairdryer": "hairdrier",
    "mobilephone": "cellphone",
}
_IMAGENET = 21_842, 1000  # Darknet's lists start with the classes of its classifiers


def meaning(name: str) -> str:
    """The same text for every spelling of a name."""
    plain = _plain(name)
    return _SPELLINGS.get(plain, plain)


def _plain(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold().replace("\u2019", "'")
    return re.sub(r"[\s_/-]", "", folded) or name


def listed_classes(classes: Classes) -> tuple[str | int, ...]:
    """One or several, as a value that its owner cannot change afterwards."""
    is_several = isinstance(classes, Iterable) and not isinstance(classes, str | bytes)
    listed: tuple[Any, ...] = tuple(classes) if is_several else (classes,)  # type: ignore[arg-type]
    for one in listed:
        if isinstance(one, bool) or not isinstance(one, str | Integral):
            raise CldarknetError(f"a class is given by its name or its number, not as {one!r}.")
    return listed


def class_ids(
    classes: Classes, names: Sequence[str], owner: str = "the model"
) -> tuple[int, ...] | None:
    """The classes that a user means, in order. A text may list several, between commas."""
    if classes is None:
        return None
    words: list[str | int] = []
    for one in listed_classes(classes):
        is_list = isinstance(one, str) and one not in names  # a name may have a comma too
        words += filter(None, map(str.strip, str(one).split(","))) if is_list else [one]
    if not words:
        raise CldarknetError("the list of classes names no class.")
    return tuple(sorted({number for word in words for number in _ids_of(word, names, owner)}))


def _ids_of(word: str | int, names: Sequence[str], owner: str) -> list[int]:
    by_name = []
    if isinstance(word, str):
        # A model may have both `a` and `A`, or `sofa` and `couch`.
        by_name = [number for number, name in enumerate(names) if name == word] or [
            number for number, name in enumerate(names) if meaning(name) == meaning(word)
        ]
    if ids := by_name or [number for number in range(len(names)) if str(number) == str(word)]:
        return ids
    if str(word).lstrip("-").isdecimal():
        hint = f" Its classes are numbered from 0 to {len(names) - 1}."
    elif names[0] == "0":
        hint = " Give --names, or names= in Python, to use names."
    else:
        hint = did_you_mean(str(word).lower(), names)
    raise CldarknetError(f"{owner} has no class '{word}'.{hint}")


def partners(names: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """From places in `names` to those of the same classes in `others`, each at most once.

    The nearest spelling goes first, since a list may have both `a` and `A`, or `sofa` and `couch`.
    """
    pairs: dict[int, int] = {}
    for key in (str, _plain, meaning):
        taken, free = set(pairs.values()), defaultdict[str, deque[int]](deque)
        for place, name in enumerate(others):
            if place not in taken:
                free[key(name)].append(place)
        for place, name in enumerate(names):
            if place not in pairs and free[key(name)]:
                pairs[place] = free[key(name)].popleft()
    return pairs


def first_difference(names: Sequence[str], others: Sequence[str]) -> int | None:
    """The first class that both lists have, and that they do not call the same in any spelling."""
    pairs = partners(names, others)
    return next((k for k in range(min(len(names), len(others))) if pairs.get(k) != k), None)


def numbered(classes: int) -> list[str]:
    """The labels of classes that have no names."""
    return [str(number) for number in range(classes)]


def is_background(name: str) -> bool:
    """Tools for masks list it as a class."""
    return meaning(name) == "background"


def are_numbers(names: Sequence[str]) -> bool:
    return "".join(names).isdecimal()


def one_for_each(names: Sequence[str], classes: int, source: object, owner: object) -> list[str]:
    """A name too many, such as `background`, would move every label after it."""
    if len(names) != classes and (len(names), classes) != _IMAGENET:
        raise CldarknetError(
            f"{source} has {len(names)} names, but {owner} has {classes} classes. "
            "Give one name for each class, in their order."
        )
    return list(names[:classes])
