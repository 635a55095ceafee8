"""What becomes of a key that nothing reads: misspelt, misplaced, without a value, or unknown.

Darknet ignores them all. Here one is an error wherever what it was meant to be changes the result.
"""

from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from pathlib import Path

from cldarknet.base.errors import CldarknetError
from cldarknet.base.resources import read_table
from cldarknet.formats.darknet.cfg import Section

_TABLE = read_table(Path(__file__).with_suffix(".toml"))
NET_KEYS: dict[str, list[str]] = _TABLE["net"]
AUGMENTATION_KEYS: list[str] = _TABLE["training_homes"]["the last head"]

_HOMES, _TRAINING_HOMES = (
    {key: home for home, keys in table.items() for key in keys}
    for table in (_TABLE["homes"], {"[net]": NET_KEYS["training"], **_TABLE["training_homes"]})
)
_DOING_NOTHING = {"activation": "linear", "batch_normalize": "0"}
_NEARNESS = 0.8
_MOST_CHECKED = 1000  # keys of one section


def check_keys(section: Section, training: Collection[str], idle: Collection[str]) -> None:
    """Call this once inference has read its keys. The `idle` ones never change a result."""
    if section.is_checked:  # it is read again for each size, by when training has asked too
        return
    needed = section.asked.difference(training, idle)
    known = {*needed, *training, *idle}
    unread = {key: section.lines.get(key, 0) for key in section.values if key not in known}
    unread |= {key: line for key, line in section.blanks.items() if key not in section.values}
    if len(unread) > _MOST_CHECKED:
        raise section.error(f"[{section.name}] has {len(unread):,} unknown options.")
    for key, line in unread.items():
        meant, problem = _diagnose(section, key, known)
        message = f"{section.path}, line {line}: {problem}"
        if meant in needed or (meant in _HOMES and meant not in known):
            raise CldarknetError(message)
        if meant and meant not in idle:
            section.training_error = section.training_error or message
            section.warn(f"{problem} Only training needs it mended.", line=line)
        else:
            section.warn(f"{problem} It is ignored.", line=line)
    section.is_checked = True


def refuse_misspellings(section: Section, *keys: str) -> None:
    """For keys whose defaults would lead to another error first, and a misleading one."""
    if section.is_checked or all(key in section.values for key in keys):
        return
    for key in section.values:
        if (meant := _nearest(key, keys)) and meant not in section.values:
            raise section.error(_misspelt(section, key, meant), key)


def _diagnose(section: Section, key: str, known: Collection[str]) -> tuple[str, str]:
    """The real key that goes unset because of this one, if any, and what to say."""
    value, unknown = section.values.get(key), f"[{section.name}] has no option '{key}'."
    if key in known:
        return key, f"'{key}' has no value. Give it one, or remove the line."
    if value is None or _DOING_NOTHING.get(key) == value:
        return "", unknown
    homes = _HOMES | _TRAINING_HOMES
    if key in homes:
        return key, f"{unknown} It belongs in {homes[key]}."
    if meant := _nearest(key, known):
        return "" if section.values.get(meant) == value else meant, _misspelt(section, key, meant)
    if meant := _nearest(key, homes):
        return meant, f"{_misspelt(section, key, meant)} That belongs in {homes[meant]}."
    return "", unknown


def _misspelt(section: Section, key: str, meant: str) -> str:
    return f"[{section.name}] has no option '{key}'. Did you mean '{meant}'?"


def _nearest(key: str, known: Iterable[str]) -> str:
    def likeness(real: str) -> float:
        return SequenceMatcher(None, key, real).ratio()

    def is_near(real: str) -> bool:
        # In a short word, one wrong letter or two swapped ones cost too much likeness.
        wrong = sum(a != b for a, b in zip(key, real, strict=False))
        is_slip = len(key) == len(real) > 2 and (wrong == 1 or sorted(key) == sorted(real))
        letters = key.replace("_", "")
        is_short_form = len(letters) > 5 and real.replace("_", "").startswith(letters)
        return is_slip or is_short_form or likeness(real) >= _NEARNESS

    return max(filter(is_near, sorted(known)), key=likeness, default="")
