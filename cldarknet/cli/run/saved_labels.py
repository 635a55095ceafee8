"""Saving predictions as labels, which must not hide true ones or change what they mean."""

import json
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from cldarknet.base.errors import CldarknetError, file_errors
from cldarknet.base.output import Kind, Output, choose_another, prepare_folder
from cldarknet.data.labels.unread import unread_labels
from cldarknet.data.layout.description import is_names_file
from cldarknet.formats.annotations.cvat_index import write_index
from cldarknet.formats.classes import meaning, numbered
from cldarknet.formats.labels import label_files, reads_labels_from
from cldarknet.formats.marks import read_mark
from cldarknet.formats.names import read_names
from cldarknet.media.discovery import is_picture
from cldarknet.media.source import Source, Still
from cldarknet.stream.recording import Destination

_NAMES, _DESCRIPTION = "classes.txt", "data.yaml"
_PICTURE_FOLDERS = "images", "JPEGImages", ""
_FRAME = "[0-9]" * 6


def prepare_labels(
    destinations: Mapping[Source, Destination], names: Sequence[str], keys: Mapping[str, object]
) -> None:
    """Refuse, before anything is written; or make the folders, with `names` and a task's `keys`."""
    places = {source: to.labels for source, to in destinations.items() if to.labels}
    force, advice = any(to.force for to in destinations.values()), choose_another("--output")
    files = {path: source.path for source, path in places.items() if isinstance(source, Still)}
    frame_folders = [path for path in places.values() if path not in files]
    for path in (*files, *(one for folder in frame_folders for one in _files_in(folder))):
        Output(path, force, advice)
    check_hides_no_labels(_pictures_served(files), "Choose another --output.")
    folders = dict.fromkeys((*(path.parent for path in files), *frame_folders))
    names_files = [one for folder in folders for one in _names_files(folder, names, files, force)]
    for folder in folders:
        prepare_folder(folder)
    for folder in frame_folders:
        _remove_frames(folder)  # only --force gets here with any
    for file in names_files:
        file.write("".join(f"{name}\n" for name in names))
    for folder in folders if keys else ():
        if not any((place / _DESCRIPTION).exists() for place in _places_of_names(folder)):
            values = {**keys, "names": list(names)}
            lines = (
                f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items()
            )
            Output(folder / _DESCRIPTION, False, advice).write("".join(lines))


def index_labels(destinations: Mapping[Source, Destination]) -> None:
    """After the run, list each folder's labelled pictures for CVAT."""
    places = ((source, to.labels) for source, to in destinations.items() if to.labels)
    for folder in {path.parent if isinstance(source, Still) else path for source, path in places}:
        files = _files_in(folder)
        pictures, present = filter(is_picture, files), set(files)
        labelled = [path for path in pictures if path.with_suffix(".txt") in present]
        lists = filter(is_names_file, files)
        if labelled and (names_file := next(lists, None)):
            write_index(folder, labelled, names_file)


def check_hides_no_labels(new_files: Mapping[Path, Path], advice: str) -> None:
    """`new_files` gives each picture's. Replacing is a matter for --force, but hiding is not."""
    unlabelled = []
    for picture, path in new_files.items():
        earlier = label_files(picture)
        unlabelled += [] if earlier else [picture]
        if other := next((one for one in earlier if one.resolve() != path.resolve()), None):
            raise CldarknetError(f"{path} would hide the labels in {other}. {advice}")
    for picture, other in unread_labels(unlabelled).items():
        raise CldarknetError(f"{new_files[picture]} would hide the labels in {other}. {advice}")


def _pictures_served(files: Mapping[Path, Path | None]) -> dict[Path, Path]:
    """The pictures for which training would read these files: their sources, or namesakes."""
    namesakes = defaultdict(list)
    for folder in {path.parent for path in files}:
        for place in _picture_folders(folder):
            for picture in filter(is_picture, _files_in(place)):
                namesakes[folder / f"{picture.stem}.txt"].append(picture)
    served = {one: path for path, one in files.items() if one and reads_labels_from(one, path)}
    for path in files:
        served |= {one: path for one in namesakes[path] if not _has_mark(one)}
    return served


def _picture_folders(folder: Path) -> list[Path]:
    """The folder itself and, if it lies in `labels`, those that take their labels from it."""
    parts = folder.parts
    depths = [depth for depth, part in enumerate(parts) if part.lower() == "labels"]
    others = (Path(*parts[:k], name, *parts[k + 1 :]) for k in depths for name in _PICTURE_FOLDERS)
    return [folder, *others]


def _names_files(
    folder: Path, names: Sequence[str], labels: Container[Path], force: bool
) -> list[Output]:
    """Those that are yet to be written."""
    found = ([p for p in _files_in(one) if _gives_names(p)] for one in _places_of_names(folder))
    earlier = next(filter(None, found), [])
    if earlier and list(names) == numbered(len(names)):  # the model does not know them
        return []
    differing = [path for path in earlier if not _holds(path, names)]
    if differing and not force:
        raise CldarknetError(
            f"{differing[0]} has other classes than the model, so the new labels would be misread. "
            "Choose another --output, or add --force."
        )
    path = folder / _NAMES
    if path in labels or any(map(is_picture, folder.glob(f"{path.stem}.*"))):
        path = path.with_suffix(".names")  # a picture has that name
    # labelImg looks beside the labels, and Label Studio beside `images`.
    has_sibling = folder.name == "labels" and (folder.parent / "images").is_dir()
    paths = [path, folder.parent / _NAMES] if has_sibling else [path]
    wanted = (path for path in paths if not (path.is_file() and _holds(path, names)))
    return [Output(path, force, choose_another("--output")) for path in wanted]


def _places_of_names(folder: Path) -> list[Path]:
    """In SET/labels/train or SET/train/labels, the names may lie at the set's top."""
    is_in_a_set = not {"labels", "images"}.isdisjoint(part.lower() for part in folder.parts[-2:])
    return [folder, *folder.parents[:2]] if is_in_a_set else [folder]


def _gives_names(path: Path) -> bool:
    return is_names_file(path) or path.name == _DESCRIPTION


def _holds(path: Path, names: Sequence[str]) -> bool:
    try:
        return list(map(meaning, read_names(path))) == list(map(meaning, names))
    except CldarknetError:
        return False


def _remove_frames(folder: Path) -> None:
    with file_errors("clear", folder):
        for label in folder.glob(f"{_FRAME}.txt"):
            label.unlink()
        for picture in folder.glob(f"{_FRAME}.jpg"):
            if (origin := read_mark(picture)) and origin.kind == Kind.FRAME:
                picture.unlink()


def _has_mark(picture: Path) -> bool:
    with file_errors("read", picture):
        return read_mark(picture) is not None


def _files_in(folder: Path) -> list[Path]:
    with file_errors("read", folder):
        return sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []
