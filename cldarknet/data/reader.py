"""The one way in which a labelled set is read."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cldarknet.base.errors import CldarknetError, StrPath, file_errors, logger
from cldarknet.base.text import listed
from cldarknet.data.dataset import SPLITS, Dataset, Example, Split
from cldarknet.data.labels import names as naming
from cldarknet.data.labels.long_lines import ambiguous_lines
from cldarknet.data.layout import explore
from cldarknet.data.layout.explore import Layout
from cldarknet.data.layout.listing import Part, list_pictures
from cldarknet.data.scan import Scan
from cldarknet.formats.annotations.yolo import LongLines
from cldarknet.formats.data import DataFile, is_coco, read_data
from cldarknet.formats.labels import Problem
from cldarknet.formats.names import read_names
from cldarknet.media.discovery import is_picture

log = logger(__name__)

_ARCHIVES = ".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"


def read_dataset(
    source: StrPath,
    splits: Sequence[Split] = SPLITS,
    *,
    decode: bool = False,
    names: StrPath | None = None,
    task: str | None = None,
    keypoints: int = 0,
    classes: int | None = None,
    model_names: StrPath | None = None,
    cfg: StrPath | None = None,
) -> Dataset:
    """Read a .data file, a data.yaml, a COCO file or a folder. Then call `stop_at_errors`.

    Only `splits` are read. A set without splits of its own comes whole, as the first of them
    unless that is `test`. If just one is asked for, a set that lacks it is refused.
    `decode` checks every picture, and `names` is a file of class names to replace the set's.

    The rest tells of the model, where there is one: its `Model.task`, how many `keypoints` it
    gives each object, its number of `classes`, the file that lists its names, and its `cfg`.
    Labels that only name their classes take their order from the .names file beside that cfg.
    """
    path = Path(source)
    layout, is_described = _layout(path, splits, names, task)
    parts = _chosen(layout, splits, path, is_described)
    problems = list(layout.problems)
    data = layout.data if task == "classify" else _named(layout, parts, cfg, problems)
    scan = Scan(
        data=data,
        finder=layout.finder,
        classes=len(data.names) if data.names else data.classes or classes,
        long_lines=_long_lines(data, task, keypoints),
        name_lists=naming.NameLists(data, model_names),
        decode=decode,
    )
    read: dict[Split, list[Example]] = {}
    for name, part in parts.items():
        twins = _twins(data, part, problems) if name == "valid" else ()
        read[name] = scan.classified(part) if task == "classify" else scan.examples(part, twins)
        is_spare = name == "test" and len(parts) > 1  # which never keeps a set from training
        problems += [replace(p, is_error=False) if is_spare else p for p in scan.problems]
        scan.problems.clear()
    if not scan.long_lines.is_known:
        problems += ambiguous_lines(scan.polygons)
    first = next((own[0].objects.file for own in read.values() if own), None)
    sources = dict.fromkeys(part.source for name, part in layout.parts.items() if name != "test")
    places = [place for place in data.annotations if not is_coco(place)]
    is_split = is_described or len(layout.parts) > 1
    return Dataset(
        path=path,
        description=replace(data, annotations=[*places, *layout.finder.given_files]),
        train=read.get("train", []),
        valid=read.get("valid", []),
        test=read.get("test", []),
        problems=[*layout.finder.problems, *problems],
        split_source=(" and ".join(sources) or str(path)) if is_split else "",
        category_ids=naming.category_ids(layout.finder, data.names or (), first),
        valid_is_test=_is_borrowed(layout.parts),
        files=_files(path, layout),
    )


def read_for_anchors(source: StrPath) -> Dataset:
    """Only `train`, or `valid` if a description names no other. It stops at the set's errors."""
    data = describe(source)
    dataset = read_dataset(source, ["valid" if data.valid and not data.train else "train"])
    dataset.stop_at_errors()
    return dataset


def describe(source: StrPath) -> DataFile:
    """What is known without reading any labels. A folder or a COCO file has only the defaults."""
    path = Path(source)
    if os.path.isdir(path) or is_coco(path):  # noqa: PTH112
        return DataFile(path)
    if not (suffix := path.suffix.lower()) and not os.path.lexists(path):
        raise CldarknetError(f"there is no folder {path}.")
    if suffix in _ARCHIVES:
        raise CldarknetError(f"{path} is not a folder. If it is an archive, unpack it first.")
    if suffix == ".xml":
        raise CldarknetError(f"{path} may hold one picture's labels. Give the set's folder.")
    if suffix == ".weights" or is_picture(path):
        raise CldarknetError(f"{path} is not a folder, a COCO file, a .data file or a data.yaml.")
    return read_data(path)


def _layout(
    path: Path, splits: Sequence[Split], names_file: StrPath | None, task: str | None
) -> tuple[Layout, bool]:
    """With whether DATA is a description."""
    data, names = describe(path), read_names(names_file) if names_file else None
    is_described = bool(data.train or data.valid)
    with file_errors("read", path):
        if is_described:
            layout = explore.as_described(data, splits, task)
        elif path.is_dir():
            layout = explore.of_folder(path, names, task)
        else:
            layout = explore.of_coco_file(data)
    if names and names_file:
        data = replace(layout.data, names=names, classes=len(names), names_file=Path(names_file))
        layout = replace(layout, data=data)
    return layout, is_described


def _chosen(
    layout: Layout, splits: Sequence[Split], path: Path, is_described: bool
) -> dict[Split, Part]:
    own = dict(layout.parts)
    if len(own) == 1 and not is_described and splits[0] != "test":
        return {splits[0]: own.popitem()[1]}
    if len(splits) == 1 and splits[0] not in own:
        raise CldarknetError(f"{path} names no `{splits[0]}` pictures.")
    if "test" in own and len(splits) > 1:
        is_borrowed = "valid" in splits and _is_borrowed(own)
        if is_borrowed or not any(layout.finder.find(own["test"].pictures)):
            del own["test"]
    return {name: own[name] for name in splits if name in own}


def _is_borrowed(parts: dict[Split, Part]) -> bool:
    return parts.keys() >= {"valid", "test"} and parts["test"].pictures == parts["valid"].pictures


def _files(path: Path, layout: Layout) -> list[Path]:
    data = layout.data
    named = *data.train, *data.valid, *data.test, *data.difficult, *data.annotations
    return [path, data.path, data.names_file or path, *named, *layout.files, *layout.finder.files]


def _named(
    layout: Layout, parts: dict[Split, Part], cfg: StrPath | None, problems: list[Problem]
) -> DataFile:
    """The description, with names from the labels if it has none."""
    data, finder = layout.data, layout.finder
    for part in parts.values():
        finder.find(part.pictures)
    if data.names or not any(labels.classes for labels in finder.named):
        return data
    # The order must not depend on which splits are read.
    for part in explore.described_parts(data, SPLITS, finder).values():
        finder.find(part.pictures)
    texts = (own[0] for own in finder.found.values() if own and isinstance(own[0], Path))
    if text := next((path for path in texts if path.stat().st_size), None):
        named = next(labels.objects.file for labels in finder.named if labels.classes)
        mixed = f"{text} numbers its classes, but {named} names them"
        problems.append(Problem(f"{mixed}. List the names in their order in a classes.txt."))
    names, file = naming.names_in_labels(finder), naming.names_beside(cfg) if cfg else None
    if file and file.is_file():
        trained = read_names(file)
        if len(naming.class_numbers(trained, names)) == len(names):
            return replace(data, names=trained, classes=len(trained), names_file=file)
    if file and len(names) > 1:
        order = f"The classes are numbered in this order: {listed(names, 10)}."
        log.info(f"{order} If the network has another, list it in {file}.")
    problems += naming.near_namesakes(names)
    return replace(data, names=names, classes=len(names))


def _long_lines(data: DataFile, task: str | None, keypoints: int) -> LongLines:
    """What the set says of itself counts before what the model suggests."""
    if data.kpt_shape:
        return LongLines("pose", data.kpt_shape[0], data.kpt_shape[1:])
    if data.task in ("segment", "obb"):
        return LongLines(data.task)
    return LongLines(task, keypoints)


def _twins(data: DataFile, valid: Part, problems: list[Problem]) -> list[Path]:
    twins = list_pictures(data, data.difficult, must_exist=False).pictures
    if data.difficult and len(twins) != len(valid.pictures):
        counts = f"{len(twins)} pictures, but the valid list has {len(valid.pictures)}"
        problems.append(Problem(f"{data.difficult[0]} has {counts}."))
        return []
    return twins
