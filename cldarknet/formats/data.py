"""The files that describe a data set: Darknet's .data, and YOLO's data.yaml."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean, logger
from cldarknet.base.text import read_lines, unquoted
from cldarknet.formats.classes import one_for_each
from cldarknet.formats.lists import as_path, locate
from cldarknet.formats.names import names_in_yaml, read_names
from cldarknet.formats.yaml import Value, is_yaml, one_line, read_yaml

log = logger(__name__)

_VALID_KEYS = "valid", "val", "validation"
_DARKNET_KEYS = (
    *("classes", "train", *_VALID_KEYS, "test", "difficult", "names", "labels", "backup", "top"),
    *("eval", "results", "map", "leaves", "tree", "saveweights", "savelast"),
    *("annotations", "task", "kpt_shape"),
)
_TASKS = "detect", "segment", "pose", "obb", "classify"
_NUMBER_KEYS = "classes", "top", "saveweights"
_YAML_KEYS = "path", "train", *_VALID_KEYS, "test", "names", "nc", "task", "kpt_shape"
# Keys that change results, each with the others that can take its place.
_YAML_WEIGHTY_KEYS = ("train",), _VALID_KEYS, ("names", "labels"), ("path",), ("kpt_shape",)
_DARKNET_WEIGHTY_KEYS = (
    _VALID_KEYS,
    *((key,) for key in "train names labels classes difficult backup eval results top".split()),
    *(("annotations",), ("kpt_shape",)),
)


@dataclass(frozen=True)
class DataFile:
    path: Path
    names: list[str] | None = None
    classes: int | None = None  # as stated, or else the number of names
    # Each is a .txt list of pictures, a folder of them, a COCO file, or one picture.
    train: list[Path] = field(default_factory=list)
    valid: list[Path] = field(default_factory=list)
    test: list[Path] = field(default_factory=list)
    difficult: list[Path] = field(default_factory=list)
    annotations: list[Path] = field(default_factory=list)  # COCO files, or the set's folder
    task: str | None = None
    kpt_shape: tuple[int, int] | None = None  # keypoints of an object, and numbers of each
    backup: Path = Path("backup")
    working_directory_first: bool = False  # for paths in its lists; only .data files say so
    is_for_classifier: bool = False
    names_file: Path | None = None  # unless it lists them itself
    values: Mapping[str, str] = field(default_factory=dict)  # every key of a .data file
    is_implied: bool = False  # by a folder's files, so that there is none at `path`

    @property
    def name(self) -> Path:
        """What a message calls it."""
        return self.path.parent if self.is_implied else self.path

    def place(self, *keys: str) -> Path | None:
        """The file that the first of these keys names."""
        named = (self.values[key] for key in keys if key in self.values)
        return next((locate(entry, [self.path.parent]) for entry in named), None)

    def count(self, key: str, default: int) -> int:
        return _count(self.values[key], key, self.path) if key in self.values else default

    def with_valid(self) -> "DataFile":
        if not self.valid:
            raise CldarknetError(f"{self.path} names no `valid` pictures.")
        return self


def is_description(path: Path) -> bool:
    return is_yaml(path) or path.suffix.lower() == ".data"


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_data(path: StrPath, needs_pictures: bool = True) -> DataFile:
    path = Path(path)
    data = _read_yaml(path) if is_yaml(path) else _read_darknet(path)
    if data.names and data.classes not in (None, len(data.names)):
        raise CldarknetError(
            f"{path} says {data.classes} classes, but has {len(data.names)} names."
        )
    if needs_pictures and not data.train and not data.valid:
        raise CldarknetError(f"{path} names no `train` or `valid` pictures. Is it a .data file?")
    return replace(data, classes=len(data.names)) if data.names else data


def _read_darknet(path: Path) -> DataFile:
    values = _darknet_values(path)

    def places(*keys: str) -> list[Path]:
        return [place] if (place := DataFile(path, values=values).place(*keys)) else []

    lists = places("labels", "names")  # a classifier's labels are what its paths are searched for
    names = read_names(lists[0]) if lists else None
    classes = int(values["classes"]) if "classes" in values else None
    if names and classes and "labels" in values:
        names = one_for_each(names, classes, lists[0], path)
    annotations = values.get("annotations", "").split("\n")
    return DataFile(
        path=path,
        names=names,
        classes=classes,
        train=places("train"),
        valid=places(*_VALID_KEYS),
        test=places("test"),
        difficult=places("difficult"),
        annotations=[locate(one, [path.parent]) for one in annotations if one],
        task=_task(values, path),
        kpt_shape=_kpt_shape(values, path),
        backup=as_path(values.get("backup", "backup")),
        working_directory_first=True,
        is_for_classifier="labels" in values,
        names_file=lists[0] if lists else None,
        values=values,
    )


def _darknet_values(path: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    unknown: dict[str, str] = {}
    warnings = []
    for number, line in read_lines(path):
        where = f"{path}, line {number}"
        if line.startswith(("#", ";")):
            continue
        key, sign, rest = (part.strip() for part in line.partition("="))
        if not sign:
            advice = " A YAML file's name must end in .yaml." if ": " in line else ""
            raise CldarknetError(f"{where}: expected key = value, not {line[:40]!r}.{advice}")
        key, value = key.lower(), _without_comment(rest, key.lower() in _NUMBER_KEYS)
        if key == "classes":
            value = str(_count(value, key, where))
        if key == "tree" and value:
            raise CldarknetError(f"{where}: class trees are not supported. Remove `tree`.")
        if key not in _DARKNET_KEYS:
            unknown[key] = where
            warnings.append((f"{where}: there is no option {key[:40]!r}; it is ignored.", key))
        elif key == "annotations" and key in values:
            values[key] += f"\n{value}"
        elif value and values.setdefault(key, value) != value:
            warnings.append((f"{where}: '{key}' is already set, and the first wins.", ""))
    for key in list(unknown)[:100]:
        _refuse_misspelt(key, values, _DARKNET_WEIGHTY_KEYS, unknown[key])
    _check_one_valid(values, path)
    for warning, key in warnings[: len(_DARKNET_KEYS)]:  # more would mean another kind of file
        log.warning(warning + did_you_mean(key, _DARKNET_KEYS))
    return values


def _without_comment(value: str, is_number: bool) -> str:
    """In a path, a # starts a comment only after a space, and never within quotes."""
    if quoted := re.match(r"""(["']).*?\1(?=\s*(#|$))""", value):
        return unquoted(quoted[0])
    return re.split("[#;]" if is_number else r"(?:^|\s)#", value, maxsplit=1)[0].strip()


def _read_yaml(path: Path) -> DataFile:
    values, folders = read_yaml(path), [path.parent]
    for key in list(values)[:100]:
        if key not in _YAML_KEYS:
            _refuse_misspelt(key, values, _YAML_WEIGHTY_KEYS, path)
            if hint := did_you_mean(key, _YAML_KEYS, nearness=0.75):
                log.warning(f"{path}: there is no option {key!r}; it is ignored.{hint}")
    _check_one_valid(values, path)
    if "path" in values:
        folders.insert(0, locate(one_line(values["path"], "path", path), folders, False))

    def places(*keys: str) -> list[Path]:
        value: Value = next((values[key] for key in keys if key in values), [])
        entries = value if isinstance(value, list) else [value]
        return [locate(one_line(entry, keys[0], path), folders, False) for entry in entries]

    names = names_in_yaml(values["names"], path) if "names" in values else None
    classes = _count(one_line(values["nc"], "nc", path), "nc", path) if "nc" in values else None
    valid, test = places("val", *_VALID_KEYS), places("test")
    data = DataFile(path, names, classes, train=places("train"), valid=valid, test=test)
    return replace(data, task=_task(values, path), kpt_shape=_kpt_shape(values, path))


def _task(values: Mapping[str, Value], path: Path) -> str | None:
    task = one_line(values["task"], "task", path).lower() if "task" in values else None
    if task and task not in _TASKS:
        raise CldarknetError(f"{path}: task is one of {', '.join(_TASKS)}, not {task[:40]!r}.")
    return task


def _kpt_shape(values: Mapping[str, Value], path: Path) -> tuple[int, int] | None:
    if (value := values.get("kpt_shape")) is None:
        return None
    parts = value if isinstance(value, list) else [value]
    text = ",".join(one_line(part, "kpt_shape", path) for part in parts)
    if not (match := re.fullmatch(r"[\[(]? *([1-9]\d{0,3})[ ,]+([23]) *[\])]?", text)):
        raise CldarknetError(
            f"{path}: kpt_shape is the number of keypoints and then 2 or 3, not {text[:40]!r}."
        )
    return int(match[1]), int(match[2])


def _refuse_misspelt(
    key: str, values: Mapping[str, Value], weighty: Sequence[Sequence[str]], where: StrPath
) -> None:
    """Beside the real key, one such as `train2` is a spare that was put out of use."""
    missing = [one for keys in weighty if values.keys().isdisjoint(keys) for one in keys]
    jumbled = [one for one in missing if sorted(one) == sorted(key)]  # short ones, such as `vla`
    if hint := did_you_mean(key, missing, nearness=0.75) or did_you_mean(key, jumbled, nearness=0):
        raise CldarknetError(f"{where}: there is no option {key[:40]!r}.{hint}")


def _check_one_valid(values: Mapping[str, Value], path: Path) -> None:
    first, *others = [key for key in _VALID_KEYS if key in values] or [""]
    for other in others:
        if values[other] != values[first]:
            raise CldarknetError(
                f"{path}: '{first}' and '{other}' name different pictures. Keep one."
            )


def _count(text: str, key: str, where: StrPath) -> int:
    digits = 6 if key in ("classes", "nc") else 9
    if not (text.isdecimal() and len(text) <= digits and int(text)):
        raise CldarknetError(f"{where}: {key} is a number above 0, not {text[:40]!r}.")
    return int(text)
