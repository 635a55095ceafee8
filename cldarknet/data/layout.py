"""How a folder of labelled photos is laid out: its description, its split and its class names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.text import read_text
from cldarknet.data.folders import contents
from cldarknet.formats.data import DataFile, is_description, read_data
from cldarknet.formats.lists import read_list
from cldarknet.formats.names import read_names
from cldarknet.formats.yaml import is_yaml
from cldarknet.media.discovery import is_picture

log = logger(__name__)

_PARTS = {"train": "train(ing)?", "valid": "val(id|idation)?", "test": "test(ing)?"}


def description(files: Sequence[Path], has_names: bool) -> DataFile | None:
    """The outermost one. Of several, only the names count, and their folders give the split."""

    def rank(path: Path) -> tuple[int, bool, bool]:
        return len(path.absolute().parts), not is_yaml(path), path.stem != "data"

    ranked = defaultdict(list)
    for path in filter(_describes_a_set, files):
        try:
            ranked[rank(path)].append(read_data(path, needs_pictures=False))
        except CldarknetError as error:
            log.warning(f"{path} is passed over: {error}")
    if not ranked:
        return None
    first, *others = best = ranked[min(ranked)]
    if not others:
        return first
    choices = {tuple(data.names): data.path for data in best if data.names}
    return DataFile(first.path, None if has_names else _only(choices))


def with_usable_paths(data: DataFile) -> DataFile:
    """An export's paths may be of another machine, and its `valid` folder may be missing."""
    if not all(map(Path.exists, data.train)):
        return replace(data, train=[], valid=[])
    valid = [p for p in data.valid if (contents(p).pictures if p.is_dir() else p.is_file())]
    return replace(data, valid=valid)


def names_among(files: Sequence[Path], described: list[str] | None) -> list[str] | None:
    """Numbers are names too, but give way to words: tools write them where they have none."""
    if described and not _are_numbers(described):
        return described
    paths = (
        p for p in files if p.suffix in (".names", ".labels") or p.name.lower() == "classes.txt"
    )
    choices = {tuple(read_names(path)): path for path in paths if path.stat().st_size}
    words = {names: path for names, path in choices.items() if not _are_numbers(names)}
    if described and not words:
        return described
    if names := _only(words or choices):
        log.info(f"Taking the class names from {choices[tuple(names)]}.")
    return names


def lists_among(files: Sequence[Path]) -> dict[str, list[Path]]:
    """The lists of pictures, such as train.txt, by the part of the set that they give."""
    return {
        part: [
            path
            for path in files
            if re.fullmatch(rf"(?i){word}[_-]?\d*\.txt", path.name) and _lists_pictures(path)
        ]
        for part, word in _PARTS.items()
    }


def parts_by_folder(
    folder: Path, pictures: Sequence[Path], names: Collection[str]
) -> dict[tuple[str, Path], list[Path]]:
    """The pictures of each folder such as `train2`, however deep. The others' part is ""."""

    @cache
    def is_a_class(path: Path) -> bool:
        """As `train` is beside `bus`."""
        return path.name in names and any(
            other != path and other.name in names for other in path.parent.iterdir()
        )

    @cache
    def part_of(parent: Path) -> tuple[str, Path]:
        path = folder
        for name in parent.relative_to(folder).parts:
            path /= name
            for part, word in _PARTS.items():
                pattern = rf"(?i)(obj_|images[_-])?{word}(set|\d*)([ _-].*)?"
                if re.fullmatch(pattern, name) and not is_a_class(path):
                    return part, path
        return "", parent

    parts = defaultdict(list)
    for picture in pictures:
        parts[part_of(picture.parent)].append(picture)
    return parts


def _describes_a_set(path: Path) -> bool:
    """`init`'s own .data file does not count: pictures may have been added since."""
    if is_description(path):
        with suppress(CldarknetError):
            text = read_text(path, "replace")
            is_own = f"{path.stem}.train.txt" in text and not is_yaml(path)
            return not is_own and bool(re.search(r"""(?im)^[{"']*(train|names)["']? *[:=]""", text))
    return False


def _lists_pictures(path: Path) -> bool:
    """train1.txt may be the label file of a photo of a train."""
    return any(is_picture(Path(entry)) for _, entry in read_list(path))


def _are_numbers(names: Sequence[str]) -> bool:
    return "".join(names).isdecimal()


def _only(choices: dict[tuple[str, ...], Path]) -> list[str] | None:
    if len(choices) > 1:
        listed = ", ".join(map(str, choices.values()))
        raise CldarknetError(f"these hold different class names: {listed}. Choose with --names.")
    return next(map(list, choices), None)
