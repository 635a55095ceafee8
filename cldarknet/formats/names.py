"""Class names: one to a line, in class order."""

from cldarknet.errors import StrPath
from cldarknet.formats.files import read_lines


def read_names(path: StrPath) -> list[str]:
    return [name for _, name in read_lines(path)]
