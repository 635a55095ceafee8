"""Classes that a mirror turns into one another, such as left and right."""

import re
from collections.abc import Sequence

from cldarknet.base.errors import logger
from cldarknet.formats.darknet.cfg import Section

log = logger(__name__)

# Two names are a pair if they differ only in these. Short ones count only as whole words.
_PARTS = (
    "left right|east west|clockwise counterclockwise|clockwise anticlockwise|port starboard"
    "|link recht|gauche droite|gauche droit|izquierd derech|esquerd direit|sinistr destr"
    "|lewo prawo|лев прав|左 右|왼 오른|좌 우|← →|⬅ ➡|↰ ↱|slash backslash"
)
_WORDS = "l r|lh rh|lt rt|cw ccw|sol sağ|b d|p q|< >|( )|[ ]|{ }|/ \\"
_WAYS = frozenset("turn keep go arrow curve bend lane only ahead hand".split())


def mirrored_class(names: Sequence[str]) -> str | None:
    """A name that would be wrong for its picture's mirror image."""
    spelt = {_words(name): name for name in names}
    joined = {"".join(words) for words in spelt}
    parts, pairs = ([pair.split() for pair in text.split("|")] for text in (_PARTS, _WORDS))
    for words, name in spelt.items():
        whole = "".join(words)
        if (
            "left" in words
            or ("right" in words and not _WAYS.isdisjoint(words))  # but not a right whale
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
