"""XML whose elements know their line. A DOCTYPE is refused, so no entity is ever expanded."""

import re
from dataclasses import dataclass
from typing import Any

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.base.limits import LARGEST_XML
from cldarknet.base.text import decode, read_bytes

_WEB_PAGE = re.compile(r"(?i)\s*<(!doctype\s+)?html")
_COMMENT = re.compile(r"(?s)<!--.*?(-->|\Z)")
_KINDS = {"i": (int, 2**32, "a whole number"), "f": (float, 1e38, "a number")}


@dataclass(slots=True)
class Element:
    _path: StrPath
    _node: Any  # lxml's

    @property
    def tag(self) -> str:
        return str(self._node.tag)

    @property
    def text(self) -> str:
        return (self._node.text or "").strip()

    @property
    def line(self) -> int:
        return int(self._node.sourceline)

    @property
    def children(self) -> "list[Element]":
        return [Element(self._path, node) for node in self._node]

    def error(self, problem: str) -> CldarknetError:
        return CldarknetError(f"{self._path}, line {self.line}: {problem}")

    def find(self, tag: str) -> "Element | None":
        node = next(self._node.iterchildren(tag), None)
        return None if node is None else Element(self._path, node)

    def child(self, tag: str) -> "Element":
        if child := self.find(tag):
            return child
        raise self.error(f"<{self.tag}> has no <{tag}>.")

    def items(self) -> "list[Element]":
        if children := self.children:
            return children
        raise self.error(f"<{self.tag}> is empty.")

    def whole(self) -> int:
        return int(self.numbers("i")[0])

    def real(self) -> float:
        return float(self.numbers("f")[0])

    def numbers(self, kinds: str) -> list[Any]:
        """`kinds` has an i for each whole number and an f for each real one."""
        words = self.text.split()
        if len(words) != len(kinds):
            raise self.error(f"<{self.tag}> holds {len(words)} values, but needs {len(kinds)}.")
        return list(map(self._number, words, kinds))

    def rows(self, kinds: str) -> list[list[Any]]:
        """The same, once or several times."""
        size = len(kinds)
        values = self.numbers(kinds * max(len(self.text.split()) // size, 1))
        return [values[start : start + size] for start in range(0, len(values), size)]

    def _number(self, word: str, kind: str) -> Any:
        convert, limit, name = _KINDS[kind]
        try:
            if abs(value := convert(word)) < limit:
                return value
        except ValueError:
            raise self.error(f"{word[:30]!r} is not {name}.") from None
        raise self.error(f"{word[:30]} is out of range.")


def read_xml(path: StrPath) -> Element:
    from lxml import etree

    # People edit the licence at the top in any encoding, and rule lines with dashes.
    content = decode(read_bytes(path, LARGEST_XML), "replace")
    if _WEB_PAGE.match(content):
        raise CldarknetError(f"{path} is a web page. Download the raw file instead.")
    content = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), content)
    if "<!DOCTYPE" in content:  # before the parser spends any time on its entities
        raise CldarknetError(f"{path} has a DOCTYPE. Entities are not expanded: remove it.")
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, remove_pis=True)
    try:
        return Element(path, etree.fromstring(content.encode(), parser))
    except etree.XMLSyntaxError as error:
        problem = " ".join(error.msg.split())[:200]
        hint = "" if content[:1] in "<" else f" It begins {content[:40]!r}."
        raise CldarknetError(f"{path} is not whole, well-formed XML: {problem}.{hint}") from error
