"""Classes that a mirror turns into one another, such as left and right."""

import re
from collections.abc import Sequence
from pathlib import Path

from cldarknet.base.errors import logger
from cldarknet.base.resources import read_table
from cldarknet.formats.darknet.cfg import Section

log = logger(__name__)


def mirrored_class(names: Sequence[str]) -> str | None:
    """A name that would be wrong for its picture's mirror image."""
    spelt = {_words(name): name for name in names}
    joined = {"".join(words) for words in spelt}
    table = read_table(Path(__file__).with_suffix(".toml"))
    parts, pairs, ways = table["parts"], table["words"], set(table["ways"])
    for words, name in spelt.items():
        whole = "".join(words)
        if (
            "left" in words
            or ("right" in words and not ways.isdisjoint(words))  # but not a right whale
            or any(a in whole and whole.replace(a, b) in joined for a, b in parts)
            or any(
                a in words and tuple(b if w == a else w for w in words) in spelt for a, b in pairs
            )
        ):
            return name
    return None


def keep_sides(net: Section, names: Sequence[str]) -> None:
    """Darknet mirrors pictures unless a cfg says otherwise. Here such classes say otherwise too."""
    if (name := mirrored_class(names)) is None:
        return
    if "flip" not in net:
        net.values["flip"] = "0"
        log.info(f"Pictures are not mirrored, since that would change the class {name!r}.")
    elif net.flag("flip"):
        net.warn(f"flip mirrors pictures, which changes the class {name!r}. Set flip=0.", "flip")


def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_-]", " ", name)
    return tuple(re.findall(r"[^\W\d]+|\d+|\S", spaced.casefold()))
