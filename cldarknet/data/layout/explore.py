"""What DATA holds: its description, and the pictures of each of its splits."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cldarknet.base.errors import CldarknetError
from cldarknet.base.text import listed
from cldarknet.data.dataset import SPLITS, Split
from cldarknet.data.labels.finder import Finder
from cldarknet.data.labels.unread import other_labels
from cldarknet.data.layout import description, parts
from cldarknet.data.layout.folders import Contents, contents, left_out
from cldarknet.data.layout.leftovers import leftovers
from cldarknet.data.layout.listing import Part, list_pictures
from cldarknet.formats.annotations.shapes import Labels
from cldarknet.formats.data import DataFile, is_coco, is_description
from cldarknet.formats.labels import IMAGE_FOLDERS, Problem


@dataclass(frozen=True)
class Layout:
    data: DataFile
    finder: Finder
    parts: dict[Split, Part]  # `valid` may be `test` itself, in a set that has no other
    problems: list[Problem] = field(default_factory=list)
    files: Sequence[Path] = ()  # in a folder, those that describe the set


def as_described(data: DataFile, splits: Sequence[Split], task: str | None) -> Layout:
    folders = [place for place in data.annotations if not is_coco(place)]
    finder = Finder(folders[0] if folders else data.path.parent, task)
    for place in data.annotations:
        if not os.path.lexists(place):
            raise CldarknetError(f"{data.path} names {place}, which is not there.")
        if is_coco(place):
            finder.add_coco(place)
    return Layout(data, finder, described_parts(data, splits, finder))


def described_parts(data: DataFile, splits: Sequence[Split], finder: Finder) -> dict[Split, Part]:
    """Exports name a `test` folder that they lack, which matters only if nothing else is wanted."""
    test = data.test if len(splits) == 1 else list(filter(os.path.exists, data.test))
    places = {"train": data.train, "valid": data.valid, "test": test}
    return {name: list_pictures(data, places[name], finder) for name in splits if places[name]}


def of_coco_file(data: DataFile) -> Layout:
    finder = Finder()
    whole = Part(finder.add_coco(data.path), str(data.path))
    return Layout(data, finder, {"train": whole})


def of_folder(folder: Path, names: list[str] | None, task: str | None) -> Layout:
    """The set's own split and names, wherever they are."""
    below, top = contents(folder), folder
    files, roots = below.others, [folder, folder / "images"]
    if folder.absolute().name.lower() in IMAGE_FOLDERS:
        roots.append(top := folder.absolute().parent)
        files = [*files, *filter(Path.is_file, top.iterdir()), *top.glob("*/classes.txt")]
        files += top.glob("ImageSets/Main/*.txt")
    implied = DataFile(top / "set.data", is_implied=True)
    stated = description.description(files, bool(names)) or implied
    stated = replace(stated, names=names) if names else description.with_names(stated, files)
    if stated.names:
        below = contents(folder, stated.names)  # a class may be called "backup"
    data, finder = description.with_usable_paths(stated), Finder(top, task)
    if not data.train and below.pictures and not any(finder.find(below.pictures)):
        above = Path(os.path.normpath(top / ".."))  # as for COCO's train2017
        if any((wider := Finder(above, task)).find(below.pictures)):
            top, finder = above, wider
    # Lists count down to the folder that holds every picture, as that of a nested export does.
    common = Path(os.path.commonpath(below.pictures or [folder]))
    lists = parts.lists_among([p for p in files if p.parent in (*roots, common, *common.parents)])
    if not data.train and lists["train"]:
        data = replace(data, train=lists["train"], valid=lists["valid"] or lists["test"])
        data = replace(data, test=lists["test"] if lists["valid"] else [])
    problems = list(below.problems)
    if not data.train and not below.pictures:
        advice = "Give the folder that holds both the pictures and their labels."
        raise CldarknetError(
            "\n".join([*(p.text for p in problems), f"{folder} gives no pictures. {advice}"])
        )
    if data.train:
        own = _with_tests(described_parts(data, SPLITS, finder), folder, below, data, lists["test"])
    else:
        groups = _groups(folder, below, files, data, finder, problems)
        own = _by_groups(groups, folder, finder, problems)
    if stated.train and stated.valid and not data.train and "valid" not in own:
        text = f"the paths in {stated.path} lead nowhere, so its split is not kept."
        problems.append(Problem(text, is_error=False))
    problems += leftovers(below, own.values(), data, finder)
    data = replace(data, annotations=[top] if finder.named else [])
    return Layout(data, finder, own, problems, [*filter(_describes, files), *lists["test"]])


def _describes(path: Path) -> bool:
    is_vocs = "ImageSets" in path.parts or path.name == "labelmap.txt"
    return is_vocs or is_description(path) or description.is_names_file(path)


def _with_tests(
    own: dict[Split, Part], folder: Path, below: Contents, data: DataFile, lists: Sequence[Path]
) -> dict[Split, Part]:
    """A description may say nothing of the `test` list or folder beside it."""
    if "test" in own or "valid" not in own:
        return own
    if lists:
        return own | {"test": own["valid"] if lists == data.valid else list_pictures(data, lists)}
    groups = parts.by_folder(folder, below.pictures, data.names or ())
    used = {picture.resolve() for part in own.values() for picture in part.pictures}
    tests = _part(groups, "test")
    pictures = [picture for picture in tests.pictures if picture.resolve() not in used]
    return own | {"test": replace(tests, pictures=pictures)} if pictures else own


def _groups(
    folder: Path,
    below: Contents,
    files: Sequence[Path],
    data: DataFile,
    finder: Finder,
    problems: list[Problem],
) -> parts.Groups:
    """By VOC's lists, by the names of the COCO files, or by the folders."""
    pictures, found = below.pictures, finder.find(below.pictures)
    if groups := parts.by_image_sets(files, pictures, problems):
        return groups
    firsts = [own[0] for own in found if own]
    if not firsts or not all(
        isinstance(one, Labels) and one.image_id is not None for one in firsts
    ):
        return parts.by_folder(folder, pictures, data.names or ())
    if unlisted := [picture for picture, own in zip(pictures, found, strict=True) if not own]:
        text = left_out(unlisted, "pictures that no COCO file lists")
        problems += _without_labels(unlisted, text, finder)
    groups, rest = {}, []
    for picture, own in zip(pictures, found, strict=True):
        sources = [one.objects.file for one in own if isinstance(one, Labels)]
        keys = [(part, file) for file in sources if file and (part := parts.part_in(file.stem))]
        both = [("train", file) for file in sources if file and "trainval" in file.stem.lower()]
        for key in (keys := keys or both):
            groups.setdefault(key, []).append(picture)
        rest += [picture] if own and not keys else []
    return groups | parts.by_folder(folder, rest, data.names or ())


def _by_groups(
    groups: parts.Groups, folder: Path, finder: Finder, problems: list[Problem]
) -> dict[Split, Part]:
    """Whatever is labelled, and is not there to validate or test, trains."""
    labelled = {key: own for key, own in groups.items() if any(finder.find(own))}
    kinds = {part for part, _ in labelled}
    if kinds & {"train", "valid"}:
        # In a set with such folders, one without any labels is no part of it.
        unused = (own for key, own in groups.items() if key not in labelled and key[0] != "test")
        if bare := [picture for own in unused for picture in own]:
            text = f"{left_out(bare, 'pictures without labels')} Background goes in `train`."
            problems += _without_labels(bare, text, finder)
        groups = labelled
    elif kinds == {""}:
        groups = {key: own for key, own in groups.items() if key[0] != "test"}
    if len(kinds) < 2 or kinds == {"", "train"}:
        return {"train": Part([p for own in groups.values() for p in own], str(folder))}
    own = {name: _part(groups, name, *([""] if name == "train" else [])) for name in SPLITS}
    own["valid"] = own["valid" if "valid" in kinds else "test"]
    return {name: part for name, part in own.items() if part.pictures}


def _without_labels(pictures: Sequence[Path], text: str, finder: Finder) -> list[Problem]:
    if finder.has_broken_file:
        return []
    return [other_labels(pictures) or Problem(text, is_error=False)]


def _part(groups: parts.Groups, *kinds: str) -> Part:
    keys = [key for key in groups if key[0] in kinds]
    pictures = dict.fromkeys(picture for key in keys for picture in groups[key])
    return Part(list(pictures), listed([source for _, source in keys]))
