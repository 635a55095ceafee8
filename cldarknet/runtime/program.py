"""A program: one file of `cl/` and the constants that it is compiled with."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cldarknet.base.errors import printable
from cldarknet.base.resources import KERNELS

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_USER_FILE = "#include USER_FILE"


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
        return defines + self._body()

    def _body(self) -> str:
        return _with_includes(self.file)


SELF_TEST = Program.of("common/self_test.cl"), "square_plus"


@dataclass(frozen=True, kw_only=True)
class FramedProgram(Program):
    """A user's file, set into one of ours. It holds the text, so an edited file is built anew."""

    frame: str
    text: str

    def _body(self) -> str:
        before, after = _with_includes(self.frame).split(_USER_FILE)
        next_line = (KERNELS / self.frame).read_text("utf-8").split(_USER_FILE)[0].count("\n") + 1
        own = f'#line 1 "{_quotable(self.file)}"\n{self.text}\n\n'
        return f'{before}{own}#line {next_line} "{self.frame}"\n{after}'


def _quotable(path: str) -> str:
    """For a #line, in which compilers disagree about escapes. Two ?s could start a trigraph."""
    plain = printable(Path(path).as_posix())
    return re.sub(r'["\\]|\?(?=\?)', "_", plain)


@cache
def _with_includes(file: str) -> str:
    """Join headers in: drivers' caches overlook included files, and some choke on include paths.

    Each comes only the first time that it is asked for.
    """
    joined = {file}

    def whole(name: str) -> str:
        text = _text(name)

        def included(match: re.Match[str]) -> str:
            if match[1] in joined:
                return ""
            joined.add(match[1])
            next_line = text.count("\n", 0, match.start()) + 2
            return f'{whole(match[1])}#line {next_line} "{name}"'

        return f'#line 1 "{name}"\n{_INCLUDE.sub(included, text)}'

    return whole(file)


@cache
def _text(file: str) -> str:
    return (KERNELS / file).read_text(encoding="utf-8")
