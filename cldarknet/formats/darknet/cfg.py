"""The grammar of a cfg file: sections of `key=value` options, read with checks."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean, logger
from cldarknet.base.text import read_lines
from cldarknet.formats.kinds import refuse_other_formats

log = logger(__name__)

_COMMENT = re.compile(r"[#;].*")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII)
_HARMLESS_END = re.compile(r"f?,?(//.*)?")  # of a number, as C would write it
_LARGEST = 2**31 - 1
_LONGEST_KEY = 100
_MOST_WARNINGS = 10  # for one section


@dataclass
class Section:
    """One `[name]` and its options. Names, keys and values are in lower case.

    It remembers which keys were asked for, so that the rest can be checked.
    """

    path: str
    line: int
    name: str
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    blanks: dict[str, int] = field(default_factory=dict)  # the lines of keys without a value
    asked: set[str] = field(default_factory=set)
    is_checked: bool = False  # for keys that were not asked for
    is_saved: bool = False  # in a model, where nobody can mend it; so it is read as Darknet would
    training_error: str = ""  # a mistake that changes nothing else
    _warned: set[str] = field(default_factory=set)

    @classmethod
    def from_data(cls, path: str, data: list[Any]) -> "Section":
        line, name, values, lines = data
        return cls(path, line, name, dict(values), dict(lines), is_checked=True, is_saved=True)

    def to_data(self) -> list[Any]:
        """As saved models hold it. This order is part of their format."""
        values = {key: self._uncommented(value) for key, value in self.values.items()}
        return [self.line, self.name, values, dict(self.lines)]

    def __contains__(self, key: str) -> bool:
        self.asked.add(key)
        return key in self.values

    def where(self, key: str = "") -> str:
        """The file and line of an option, or of the section if it lacks that option."""
        return f"{self.path}, line {self.lines.get(key, self.line)}"

    def error(self, problem: str, key: str = "") -> CldarknetError:
        return CldarknetError(f"{self.where(key)}: {problem}")

    def warn(self, problem: str, key: str = "", line: int = 0) -> None:
        where = f"{self.path}, line {line}" if line else self.where(key)
        message = f"{where}: {problem}"
        # A section is read again for each size that is tried.
        if message not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(message)
            log.warning(message)

    def integer(self, key: str, default: int | None = None, minimum: int = -_LARGEST) -> int:
        """Without a default, the option is required."""
        if key not in self and default is not None:
            return default
        value = int(self._number(key, self._required(key), whole=True))
        if value < minimum:
            raise self.error(f"{key}={value} is too small; the least is {minimum}.", key)
        return value

    def flag(self, key: str) -> bool:
        return self.integer(key, 0) != 0

    def real(self, key: str, default: float) -> float:
        return self._number(key, self.values[key], whole=False) if key in self else default

    def integers(self, key: str) -> list[int]:
        return [int(self._number(key, item, whole=True)) for item in self._items(key)]

    def reals(self, key: str) -> list[float]:
        return [self._number(key, item, whole=False) for item in self._items(key)]

    def word(self, key: str, default: str, known: Collection[str]) -> str:
        value = self.values[key] if key in self else default
        if value not in known:
            hint = did_you_mean(value, known) or f" It can be: {', '.join(known)}."
            raise self.error(f"unknown {key} '{value[:40]}'.{hint}", key)
        return value

    def refuse(self, *keys: str) -> None:
        """Stop at options that would change the result in a way that is not implemented."""
        for key in keys:
            if key in self and not _is_zero(self.values[key]):
                option = f"{key}={self.values[key][:40]}"
                raise self.error(f"{option} in [{self.name}] is not supported.", key)

    def refuse_in_training(self, *keys: str) -> None:
        """Stop at such options of training, and at mistakes that only training has to fear."""
        if self.training_error:
            raise CldarknetError(self.training_error)
        for key in keys:
            if not _is_zero(self.values.get(key, "0")):
                problem = f"{key} in [{self.name}] cannot be trained. Remove it to train without."
                raise self.error(problem, key)

    def _required(self, key: str) -> str:
        if key not in self:
            typos = [other for other in [*self.values][:100] if did_you_mean(other, [key])]
            hint = f" Is '{typos[0]}' a misspelling of it?" if typos else ""
            raise self.error(f"[{self.name}] needs a value for '{key}'.{hint}")
        return self.values[key]

    def _items(self, key: str) -> list[str]:
        return self._uncommented(self._required(key)).rstrip(",").split(",")

    def _uncommented(self, value: str) -> str:
        return value if self.is_saved else value.partition("//")[0]

    def _number(self, key: str, text: str, whole: bool) -> float:
        match = _NUMBER.match(text)
        if not match or abs(float(match[0])) > _LARGEST:
            raise self.error(f"{key} needs a number of ordinary size, not '{text[:40]}'.", key)
        if self.is_saved:
            return float(match[0])
        # Darknet takes the number that the text starts with, so that 0,001 is 0.
        if not _HARMLESS_END.fullmatch(text, match.end()):
            hint = " Decimals take a point, and commas go between the items of a list."
            raise self.error(f"'{text[:40]}' in {key} is not a number.{hint}", key)
        if whole and not float(match[0]).is_integer():
            raise self.error(f"{key} needs a whole number, not {match[0][:40]}.", key)
        return float(match[0])


def _is_zero(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and float(text) == 0


def read_cfg(path: StrPath) -> list[Section]:
    """Return the sections of a cfg file, `[net]` first."""
    refuse_other_formats(path)
    if str(path).lower().endswith(".weights"):
        raise CldarknetError(f"{path} is a weights file, but the cfg goes here.")
    sections: list[Section] = []
    # Comments come in every legacy encoding, and nothing else in a cfg is outside ASCII.
    for number, raw in read_lines(path, errors="replace"):
        line = "".join(_COMMENT.sub("", raw).split()).lower()
        where = f"{path}, line {number}"
        if not line:
            continue
        if line.startswith("[") and line.endswith("]") and len(line) < _LONGEST_KEY:
            sections.append(Section(path=str(path), line=number, name=line[1:-1]))
        elif not sections:
            raise CldarknetError(f"{where}: a Darknet cfg starts with [net], not {raw[:40]!r}.")
        elif "=" not in line[:_LONGEST_KEY] or line.startswith("["):
            raise CldarknetError(f"{where}: expected [section] or key=value, not {raw[:40]!r}.")
        else:
            _add_option(sections[-1], line, number)
    if not sections:
        raise CldarknetError(f"{path} is empty; a Darknet cfg starts with [net].")
    if sections[0].name not in ("net", "network"):
        raise sections[0].error(f"a Darknet cfg starts with [net], not [{sections[0].name}].")
    return sections


def _add_option(section: Section, line: str, number: int) -> None:
    key, value = line.split("=", 1)
    if not value:
        section.blanks.setdefault(key, number)
    elif key not in section.values:
        section.values[key], section.lines[key] = value, number
    elif value != section.values[key]:  # published cfgs do this, and mean the first
        section.warn(
            f"'{key}' is already set on line {section.lines[key]}, which wins.", line=number
        )
