"""Class names: one to a line in class order, or the `names` of a data.yaml."""

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.base.text import read_lines
from cldarknet.formats.yaml import Value, is_yaml, one_line, read_yaml


def read_names(path: StrPath) -> list[str]:
    if is_yaml(path):
        names = names_in_yaml(read_yaml(path).get("names", []), path)
    else:
        names = [name for _, name in read_lines(path)]
        _check_one_to_a_line(names, path)
    if not names:
        raise CldarknetError(f"{path} holds no class names.")
    return names


def names_in_yaml(names: Value, path: StrPath) -> list[str]:
    if isinstance(names, dict) and names.keys() == set(map(str, range(len(names)))):
        names = [names[str(number)] for number in range(len(names))]
    if not isinstance(names, list):
        raise CldarknetError(f"{path}: names is a list, or is numbered from 0 without gaps.")
    return [one_line(name, "names", path) for name in names]


def _check_one_to_a_line(names: list[str], path: StrPath) -> None:
    """A list pasted from code may have the right number of lines, and would pass for names."""
    if names and names[0].startswith(("[", "{", "item {")) and names[-1].endswith(("]", "}")):
        is_bracketed_name = names[0].endswith("]") and "," not in names[0]
        if not is_bracketed_name and max(map(len, names)) > 1:  # or they are letters to be read
            raise CldarknetError(f"{path} is JSON or code. Write one bare class name to a line.")
