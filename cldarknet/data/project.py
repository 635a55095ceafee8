"""What a folder of labelled photos holds: its pictures, their split and the class names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cldarknet.base.errors import CldarknetError, StrPath, file_errors, logger
from cldarknet.data import layout
from cldarknet.data.dataset import Example, stop_at_errors
from cldarknet.data.folders import Contents, contents, left_out
from cldarknet.data.other_labels import other_labels
from cldarknet.data.scan import Scan
from cldarknet.data.split import ONE_IN, copies_across, pictures_per_class, split
from cldarknet.formats.classes import numbered
from cldarknet.formats.data import DataFile, is_description, read_data
from cldarknet.formats.labels import IMAGE_FOLDERS, label_files, read_boxes
from cldarknet.formats.names import read_names
from cldarknet.media.discovery import is_picture

log = logger(__name__)


@dataclass(frozen=True)
class Found:
    scan: Scan  # with the names, the set's own lists, and every problem
    train: list[Example]
    valid: list[Example]
    source: str  # of the split


@dataclass(frozen=True)
class Project:
    names: list[str]
    train: list[Example]
    valid: list[Example]
    lists: tuple[Path, Path] | None  # the set's own, if it has them
    split: str  # how it came about


def explore(folder: Path, names_file: StrPath | None, decode: bool) -> Found:
    """The set's own split and names, wherever they are. `folder` may also be a description."""
    names = read_names(names_file) if names_file else None
    with file_errors("read", folder):
        if not folder.exists():
            raise CldarknetError(f"there is no folder {folder}.")
        if folder.is_dir():
            return _explore_folder(folder, names, decode)
        if not is_description(folder):
            raise CldarknetError(f"{folder} is not a folder. If it is an archive, unpack it first.")
    data = read_data(folder)
    return _as_described(_scan(replace(data, names=names) if names else data), decode)


def make_project(found: Found, folder: Path) -> Project:
    """Stop at the set's errors, and split it if it has no split."""
    scan, train, valid = found.scan, found.train, found.valid
    if not valid:
        train, valid = split(train)
    stop_at_errors([*scan.problems, *copies_across(train, valid)], folder)
    if not (ids := pictures_per_class([*train, *valid])):
        raise CldarknetError(f"the label files of {folder} hold no boxes.")
    if len(train) + len(valid) < 2:
        raise CldarknetError("training needs more than one picture.")
    if not (names := scan.data.names):
        names = numbered(max(ids) + 1)
        log.warning("no class names were found, so classes are numbered. --names gives them.")
    _warn_of_unserved_classes(names, train, valid)
    lists, how = None, "a fifth is held back" if valid else "each is needed to train a class"
    if found.valid:
        lists, how = _own_lists(scan.data, [*train, *valid]), f"as in {found.source}"
    return Project(names=names, train=train, valid=valid, lists=lists, split=how)


def _explore_folder(folder: Path, names: list[str] | None, decode: bool) -> Found:
    below = contents(folder)
    files, roots = below.others, [folder, folder / "images"]
    if folder.absolute().name.lower() in IMAGE_FOLDERS:
        roots.append(outer := folder.absolute().parent)
        files = [*files, *filter(Path.is_file, outer.iterdir()), *outer.glob("*/classes.txt")]
    stated = layout.description(files, bool(names)) or DataFile(roots[-1] / "set.data")
    stated = replace(stated, names=names) if names else layout.with_names(stated, files)
    below = contents(folder, stated.names or ())  # a class may be called "backup"
    data = layout.with_usable_paths(stated)
    # Lists count down to the folder that holds every picture, as that of a nested export does.
    common = Path(os.path.commonpath(below.pictures or [folder]))
    lists = layout.lists_among([p for p in files if p.parent in (*roots, common, *common.parents)])
    if not data.train and lists["train"]:
        data = replace(data, train=lists["train"], valid=lists["valid"] or lists["test"])
    scan = _scan(data)
    scan.problems += below.problems
    parts = layout.parts_by_folder(folder, below.pictures, data.names or ())
    found = _as_described(scan, decode) if data.train else _by_folders(scan, folder, parts, decode)
    if stated.train and stated.valid and not data.train and not found.valid:
        scan.warn(f"the paths in {stated.path} lead nowhere, so its split is not kept.")
    tests = [picture for (part, _), own in parts.items() if part == "test" for picture in own]
    _name_the_rest(found, below, [*tests, *Scan(data, None).pictures(lists["test"])])
    return found


def _scan(data: DataFile) -> Scan:
    return Scan(data, len(data.names) if data.names else None)


def _as_described(scan: Scan, decode: bool) -> Found:
    data = scan.data
    train = scan.examples(data.train or data.valid, decode)
    valid = scan.examples(data.valid, decode) if data.train and data.valid else []
    return Found(scan, train, valid, source=_listed(scan.sources([*data.train, *data.valid])))


def _by_folders(
    scan: Scan, folder: Path, parts: dict[tuple[str, Path], list[Path]], decode: bool
) -> Found:
    """Whatever is labelled, and is not there to validate or test, trains."""
    labelled = {key: own for key, own in parts.items() if any(map(label_files, own))}
    kinds = {part for part, _ in labelled}
    if kinds & {"train", "valid"}:
        # In a set with such folders, one without any labels is no part of it.
        bare = [p for key in parts if key not in labelled and key[0] != "test" for p in parts[key]]
        if problem := other_labels(bare):
            scan.problems.append(problem)
        elif bare:
            scan.warn(f"{left_out(bare, 'pictures without labels')} Background goes in `train`.")
        parts = labelled
    held = "valid" if "valid" in kinds else "test"
    if held not in kinds or kinds.isdisjoint(("train", "") if held == "valid" else ("train",)):
        everything = [picture for own in parts.values() for picture in own]
        return Found(scan, scan.of_pictures(everything, decode, str(folder)), [], "")
    sides = [[key for key in parts if key[0] in own] for own in (("train", ""), (held,))]
    sources = [_listed([place for _, place in keys]) for keys in sides]
    train, valid = (
        scan.of_pictures([picture for key in keys for picture in parts[key]], decode, source)
        for keys, source in zip(sides, sources, strict=True)
    )
    return Found(scan, train, valid, ", with ".join(sources) + " to validate")


def _name_the_rest(found: Found, below: Contents, tests: Sequence[Path]) -> None:
    """Labelled pictures and label files that neither train nor validate."""
    scan, examples = found.scan, (*found.train, *found.valid)
    used, for_tests = {e.image.resolve() for e in examples}, set(map(Path.resolve, tests))
    rest = [path for path in below.pictures if path.resolve() not in used]
    if kept := [path for path in rest if path.resolve() in for_tests]:
        log.info(left_out(kept, "The test pictures"))
    if lost := [path for path in rest if path.resolve() not in for_tests and label_files(path)]:
        advice = f"To use them, add them to `train` in {scan.data.path}."
        if not scan.data.path.exists():
            advice = f"To use them, add them to {scan.data.train[0]}."
        scan.warn(f"{left_out(lost, 'labelled pictures')} {advice}")
    stems = {path.stem for path in (*below.pictures, *(example.image for example in examples))}
    texts = (p for p in below.others if p.suffix.lower() == ".txt" and p.stem not in stems)
    if orphans := [path for path in texts if len(read_boxes(path, None)[0])]:
        what = left_out(orphans, "label files without a picture of a known kind")
        scan.warn(f"{what} The first is {orphans[0].name}.")


def _warn_of_unserved_classes(
    names: Sequence[str], train: Sequence[Example], valid: Sequence[Example]
) -> None:
    trained, validated = pictures_per_class(train), pictures_per_class(valid)
    lacks: dict[str, Callable[[int], object]] = {
        "no box": lambda k: not trained[k] and not validated[k],
        "no picture to train on": lambda k: not trained[k] and validated[k],
        "no picture to validate": lambda k: trained[k] >= ONE_IN and not validated[k],
    }
    for lack, applies in lacks.items():
        if some := [repr(name) for k, name in enumerate(names) if applies(k)]:
            log.warning(f"{len(some)} of {len(names)} classes have {lack}: {_listed(some, 20)}.")


def _own_lists(data: DataFile, examples: Sequence[Example]) -> tuple[Path, Path] | None:
    """The new .data file will look in the working directory first, which must give the same."""
    lists = *data.train, *data.valid
    if not len(data.train) == len(data.valid) == 1 or any(
        p.is_dir() or is_picture(p) for p in lists
    ):
        return None
    again = Scan(DataFile(Path("new.data"), working_directory_first=True), None).pictures(lists)
    is_same = [path.resolve() for path in again] == [e.image.resolve() for e in examples]
    return (lists[0], lists[1]) if is_same else None


def _listed(things: Sequence[object], most: int = 4) -> str:
    words = list(map(str, things))
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]
