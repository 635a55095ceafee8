"""YAML files as keys and text, so that a class called "no" or "007" keeps its name."""

import re
from pathlib import Path
from typing import Any, cast

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.base.text import read_text

Value = str | list["Value"] | dict[str, "Value"]

_DEEPEST = 20
_BACKSLASHES = "Write paths with /, or without double quotes."


def is_yaml(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_yaml(path: StrPath) -> dict[str, Value]:
    """A data.yaml. The outermost keys are in lower case, and those without a value are left out."""
    content = load_yaml(path)
    if not isinstance(content, dict):
        raise CldarknetError(f"{path} must hold `train: ...`, `val: ...` and `names: ...`.")
    pairs = ((key.lower(), value) for key, value in content.items())
    return {key: value for key, value in pairs if value and value not in ("null", "~")}


def load_yaml(path: StrPath) -> Value | None:
    from ruamel import yaml  # slow to import, and seldom needed

    class Constructor(yaml.constructor.BaseConstructor):
        def check_mapping_key(
            self, node: Any, key_node: Any, mapping: Any, key: Any, value: Any
        ) -> bool:
            """The library's own message spells out both values, which aliases can make vast."""
            if not isinstance(key, str):
                raise yaml.error.MarkedYAMLError(
                    None, None, "found unhashable key", key_node.start_mark
                )
            if key in mapping:
                where = f"{path}, line {key_node.start_mark.line + 1}"
                raise CldarknetError(f"{where}: {key[:60]!r} is there twice.")
            return True

    text, reader = read_text(path), yaml.YAML(typ="base", pure=True)
    reader.Constructor, reader.max_depth = Constructor, _DEEPEST + 1  # a value is a level too
    reader.composer.warn_double_anchors = False
    try:
        content = reader.load(text)
    except yaml.composer.MaxDepthExceededError:
        raise CldarknetError(f"{path} nests too deeply: the limit is {_DEEPEST} levels.") from None
    except AssertionError:
        raise CldarknetError(f"{path} names an unknown version of YAML.") from None
    except yaml.error.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        number = mark.line if mark else 0
        advice = _advice(text.split("\n")[max(number - 1, 0) : number + 1])
        raise CldarknetError(
            f"{path}, line {number + 1}: this is not valid YAML: {error.problem}.{advice}"
        ) from None
    except (yaml.error.YAMLError, ValueError, OverflowError):  # also a \U that is no letter
        raise CldarknetError(f"{path} is not valid YAML: it has a control character.") from None
    return cast("Value | None", content)


def one_line(value: Value, key: str, path: StrPath) -> str:
    """A name or a path."""
    if not isinstance(value, str) or not (text := value.strip()):
        raise CldarknetError(f"{path}: an entry of {key} is empty, or is not plain text.")
    if re.search("[\0-\x1f\ud800-\udfff]", text):  # as "C:\new\train" has
        problem = f"{text[:60]!r} in {key} has a control character"
        raise CldarknetError(f"{path}: {problem}. {_BACKSLASHES}")
    return text


def _advice(lines: list[str]) -> str:
    causes = {
        "\t": "Use spaces, not tabs.",
        "\xa0": "It has a no-break space, as text from a web page does: type the spaces again.",
        "\\": _BACKSLASHES,
        "```": "Remove the ``` lines.",
    }
    return next((f" {words}" for sign, words in causes.items() if sign in "".join(lines)), "")
