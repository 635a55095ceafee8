"""Joining programs into one source, as a compiler that runs ahead of time needs."""

import re
from collections.abc import Collection, Iterable

from cldarknet.runtime.binary import suffix_of
from cldarknet.runtime.program import Program

_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*\n", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
# With the comment above it. It ends at the first brace that begins a line.
_KERNEL = re.compile(
    r"^(?://.*\n)*(?:(?:__)?kernel|VECTOR_KERNEL)\b[^{]*?\bvoid\s+(\w+)[\s\S]*?^}\n", re.MULTILINE
)


def join_programs(kernels: Iterable[tuple[Program, str]]) -> str:
    wanted: dict[Program, set[str]] = {}
    for program, name in kernels:
        wanted.setdefault(program, set()).add(name)
    return "\n".join(_section(program, names) for program, names in wanted.items())


def _section(program: Program, kernels: Collection[str]) -> str:
    """A program that leaves no name behind for the next to trip over."""
    text = re.sub(r"^#line.*\n?", "", program.source(), flags=re.MULTILINE)
    # Each kernel that stays becomes a circuit, whether it is used or not.
    text = _KERNEL.sub(lambda match: match[0] if match[1] in kernels else "", text)
    names, suffix = "|".join(_declared(text)), suffix_of(program)
    text = re.sub(rf"//.*|\b({names})\b", lambda m: m[0] + suffix if m[1] else m[0], text)
    forgetting = "".join(f"#undef {name}\n" for name in dict.fromkeys(_MACRO.findall(text)))
    return f"// {'=' * 20} {', '.join(sorted(kernels))} {'=' * 20}\n\n{text}\n{forgetting}"


def _declared(text: str) -> list[str]:
    """The functions, types and constants at the outermost level."""
    outline, count = _DIRECTIVE.sub("", _COMMENT.sub("", text)), 1
    enumerated = re.findall(r"\w+", " ".join(re.findall(r"\benum\b[^{]*{([^}]*)}", outline)))
    while count:  # from the inside out, (...) becomes @ and {...} becomes $
        outline, count = re.subn(
            r"\([^(){}]*\)|{[^(){}]*}", lambda m: "@" if m[0][0] == "(" else "$", outline
        )
    outline = re.sub(r"(\[[^;]*|=[^;]*);", ";", outline)
    names = [*enumerated, *re.findall(r"(\w+)\s*(?:@\s*\$|;)", outline)]
    return [name for name in names if not name[0].isdigit()]
