"""A program: one file of `cl/` and the constants that it is compiled with."""

import re
from dataclasses import dataclass
from functools import cache

from cldarknet.resources import KERNELS

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


@dataclass(frozen=True)
class Program:
    file: str
    constants: tuple[tuple[str, int | str], ...] = ()

    @classmethod
    def of(cls, file: str, **constants: int | str) -> "Program":
        return cls(file, tuple(sorted(constants.items())))

    def source(self) -> str:
        defines = "".join(
            f"#define {name} {value if isinstance(value, str) else int(value)}\n"
            for name, value in self.constants
        )
        return defines + _with_includes(self.file)


@cache
def _with_includes(file: str) -> str:
    """Join headers in: drivers' caches overlook included files, and some choke on include paths."""
    text = (KERNELS / file).read_text(encoding="utf-8")

    def included(match: re.Match[str]) -> str:
        next_line = text.count("\n", 0, match.start()) + 2
        return f'{_with_includes(match[1])}#line {next_line} "{file}"'

    return f'#line 1 "{file}"\n{_INCLUDE.sub(included, text)}'
